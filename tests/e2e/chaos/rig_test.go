package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// serviceScript holds a lock that all hosts share, and that only its death
// frees. Its stop takes a moment, so that a fault can land inside one.
const serviceScript = `note() { echo "${EPOCHREALTIME/./} $1 $PICKET_NODE $PICKET_TOKEN" >>"$shared/journal"; }
shared=$1
exec 9>>"$shared/lock"
flock --nonblock --conflict-exit-code 99 9
if [ $? = 99 ]; then note overlap; fi
trap 'rm -f /run/echo.pid; sleep 0.03' EXIT
note start
` + lab.EchoProgram + ` &
echo $! >/run/echo.pid
wait
`

// rig is a cluster with one service, "web", under an observer's eyes.
type rig struct {
	*clustertest.Rig
	observer
	started time.Time
}

// newRig returns a cluster that has yet to start. The settings are the service's.
func newRig(t *testing.T, links int, opts cluster.Options, settings string) *rig {
	t.Helper()
	address := lab.LAN.ServiceAddr(0)
	r := &rig{Rig: clustertest.New(t, labtest.NewCluster(t, lab.Options{Links: links}, opts), address)}
	shared, err := os.MkdirTemp(sandbox.Scratch, "shared")
	r.Must(err)
	r.journal = filepath.Join(shared, "journal")
	r.Must(os.WriteFile(r.journal, nil, 0o644))
	script := filepath.Join(shared, "service")
	r.Must(os.WriteFile(script, []byte(serviceScript), 0o644))
	r.Services = strings.Replace(cluster.EchoService("web", address, "prefer = [\"a\"]\n"+settings),
		fmt.Sprintf("%q", lab.EchoProgram), fmt.Sprintf(`"/bin/bash", %q, %q`, script, shared), 1)
	return r
}

// start returns once the service runs. However the test goes on, it is judged at its end.
func (r *rig) start() *rig {
	r.Helper()
	r.Must(r.Start(r.Ctx()))
	return r.watch()
}

// watch is start for daemons that run already.
func (r *rig) watch() *rig {
	r.Helper()
	r.Cleanup(func() {
		if _, err := r.judge(); err != nil {
			r.Error(err)
		}
	})
	var err error
	r.Probe, err = r.Client.Probe(r.VIP, 50*time.Millisecond)
	r.Must(err)
	r.AwaitHealthy()
	r.First = r.AwaitAnswer()
	r.started = time.Now()
	return r
}

// awaitRecovery waits until every member is up and a client is served, and
// returns the node that serves.
func (r *rig) awaitRecovery() *cluster.Node {
	r.Helper()
	r.AwaitHealthy()
	return r.Node(r.AwaitAnswer().Host)
}

// daemonOf names the program that makes h a member.
func daemonOf(c *cluster.Cluster, h *lab.Host) string {
	if h == c.Witness {
		return cluster.WitnessDaemon
	}
	return cluster.Daemon
}

// expectNothingMoved fails if, since r.started, the process or the address came
// or went, or a BMC was given a command.
func (r *rig) expectNothingMoved() {
	r.Helper()
	entries, err := r.entries()
	r.Must(err)
	if last := entries[len(entries)-1]; last.at.After(r.started) {
		r.Errorf("the service was disturbed: %v", last)
	}
	holds := r.Lab.Holds(r.VIP)
	if last := holds[len(holds)-1]; last.From.After(r.started) || !last.Until.IsZero() {
		r.Errorf("the address did not stay put: %v", holds)
	}
	for _, n := range r.Nodes {
		for _, c := range n.BMC.Commands() {
			if c.At.After(r.started) {
				r.Errorf("the BMC of %s was sent %+v", n.Name, c)
			}
		}
	}
}
