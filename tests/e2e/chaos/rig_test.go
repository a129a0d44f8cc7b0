package chaos

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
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
	*testing.T
	*cluster.Cluster
	observer
	a, b    *cluster.Node
	vip     netip.Addr
	probe   *lab.Probe
	started time.Time
}

// newRig returns a cluster that has yet to start. The settings are the service's.
func newRig(t *testing.T, links int, opts cluster.Options, settings string) *rig {
	t.Helper()
	address := lab.LAN.ServiceAddr(0)
	r := &rig{T: t, Cluster: labtest.NewCluster(t, lab.Options{Links: links}, opts), vip: address.Addr()}
	r.a, r.b = r.Nodes[0], r.Nodes[1]
	shared, err := os.MkdirTemp(sandbox.Scratch, "shared")
	r.must(err)
	r.journal = filepath.Join(shared, "journal")
	r.must(os.WriteFile(r.journal, nil, 0o644))
	script := filepath.Join(shared, "service")
	r.must(os.WriteFile(script, []byte(serviceScript), 0o644))
	r.Services = strings.Replace(cluster.EchoService("web", address, "prefer = [\"a\"]\n"+settings),
		fmt.Sprintf("%q", lab.EchoProgram), fmt.Sprintf(`"/bin/bash", %q, %q`, script, shared), 1)
	return r
}

// start returns once the service runs. However the test goes on, it is judged at its end.
func (r *rig) start() *rig {
	r.Helper()
	r.must(r.Start(r.ctx()))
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
	r.probe, err = r.Client.Probe(r.vip, 50*time.Millisecond)
	r.must(err)
	r.awaitRecovery()
	r.started = time.Now()
	return r
}

func (r *rig) ctx() context.Context { return labtest.Context(r.T) }

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r.T, err)
}

// awaitRecovery waits until every member is up and a client is served, and
// returns the node that serves.
func (r *rig) awaitRecovery() *cluster.Node {
	r.Helper()
	ctx := r.ctx()
	r.must(r.AwaitHealthy(ctx))
	answer, err := r.probe.Await(ctx)
	r.must(err)
	return r.Node(answer.Host)
}

func (r *rig) awaitStatus(n *cluster.Node, want func(cluster.Status) bool) cluster.Status {
	r.Helper()
	s, err := r.Await(r.ctx(), n, want)
	r.must(err)
	return s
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

// daemonOf names the program that makes h a member.
func (r *rig) daemonOf(h *lab.Host) string {
	if h == r.Witness {
		return cluster.WitnessDaemon
	}
	return cluster.Daemon
}

// expectUndisturbed fails if, since r.started, the process or the address came
// or went, or a BMC was given a command.
func (r *rig) expectUndisturbed() {
	r.Helper()
	entries, err := r.entries()
	r.must(err)
	if last := entries[len(entries)-1]; last.at.After(r.started) {
		r.Errorf("the service was disturbed: %v", last)
	}
	holds := r.Lab.Holds(r.vip)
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
