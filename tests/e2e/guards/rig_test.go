package guards

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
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

var address = lab.LAN.ServiceAddr(0)

// rig is a cluster whose service "web" runs on a.
type rig struct {
	*testing.T
	*cluster.Cluster
	a, b  *cluster.Node
	probe *lab.Probe

	// How things stood at the last mark.
	history []cluster.Event
	holds   []lab.Hold
	server  lab.Server
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, Cluster: labtest.NewCluster(t, lab.Options{}, cluster.Options{Tolerance: tolerance})}
	r.a, r.b = r.Nodes[0], r.Nodes[1]
	r.Services = cluster.EchoService("web", address, `prefer = ["a"]`)
	return r
}

func (r *rig) start() *rig {
	r.Helper()
	r.must(r.Start(r.ctx()))
	var err error
	r.probe, err = r.Client.Probe(address.Addr(), 20*time.Millisecond)
	r.must(err)
	r.mark()
	return r
}

func (r *rig) ctx() context.Context { return labtest.Context(r.T) }

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r.T, err)
}

func (r *rig) picket(args ...string) string {
	r.Helper()
	out, err := r.a.Picket(r.ctx(), args...)
	r.must(err)
	return out
}

func (r *rig) awaitLog(h *lab.Host, text string) {
	r.Helper()
	r.must(r.Lab.Wait(r.ctx(), func() error {
		if !strings.Contains(h.Log(), text) {
			return fmt.Errorf("the log of %s lacks %q", h.Name, text)
		}
		return nil
	}))
}

// mark waits for a healthy cluster, and notes how things stand.
func (r *rig) mark() {
	r.Helper()
	r.must(r.AwaitHealthy(r.ctx()))
	answer, err := r.probe.Await(r.ctx())
	r.must(err)
	r.server, r.holds = answer.Server, r.Lab.Holds(address.Addr())
	r.history, err = r.a.History(r.ctx())
	r.must(err)
}

// expectUnchanged gives the cluster the time to do something wrong, and then
// compares it with the last mark.
func (r *rig) expectUnchanged() {
	r.Helper()
	time.Sleep(2 * tolerance)
	before := *r
	r.mark()
	if r.server != before.server || !reflect.DeepEqual(r.holds, before.holds) {
		r.Errorf("the service went from %+v to %+v; its address: %v", before.server, r.server, r.holds)
	}
	if len(r.history) != len(before.history) {
		r.Errorf("the cluster recorded %+v", r.history[len(before.history):])
	}
	for _, n := range r.Nodes {
		if commands := n.BMC.Commands(); len(commands) > 0 {
			r.Errorf("the BMC of %s was sent %+v", n.Name, commands)
		}
	}
}
