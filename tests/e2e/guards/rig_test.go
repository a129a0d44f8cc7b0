package guards

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

const tolerance = time.Second

// roles are what this test binary does when it is started on a host.
var roles = map[string]func(args []string) error{"request": request, "propose": propose, "welcome": welcome}

const roleVariable = "GUARDS_ROLE"

func TestMain(m *testing.M) {
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		if err := role(os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	labtest.Main(m)
}

// playing runs this binary, which every host has as its EchoProgram, in a role.
func playing(role string, args ...string) lab.Program {
	return lab.Program{Argv: append([]string{lab.EchoProgram}, args...), Env: []string{roleVariable + "=" + role, "GORACE=atexit_sleep_ms=0"}}
}

// rig is a cluster that can be compared with how it stood at the last mark.
type rig struct {
	*clustertest.Rig
	history []cluster.Event
}

// newRig returns a cluster that is yet to start.
func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	c := labtest.NewCluster(t, lab.Options{}, cluster.Options{Tolerance: tolerance})
	return &rig{Rig: clustertest.New(t, c, lab.LAN.ServiceAddr(0))}
}

func (r *rig) start() *rig {
	r.Helper()
	r.Must(r.Start(r.Ctx()))
	r.mark()
	return r
}

// mark waits for a healthy cluster, and notes how things stand.
func (r *rig) mark() {
	r.Helper()
	r.AwaitHealthy()
	r.First = r.AwaitAnswer()
	var err error
	r.history, err = r.A.History(r.Ctx())
	r.Must(err)
}

// expectUnchanged gives the cluster the time to do something wrong, and then
// compares it with the last mark.
func (r *rig) expectUnchanged() {
	r.Helper()
	r.OutlastTolerance()
	r.ExpectUndisturbed()
	known := len(r.history)
	if r.mark(); len(r.history) != known {
		r.Errorf("the cluster recorded %+v", r.history[known:])
	}
}
