package fencing

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// rig is a cluster whose service "web" starts on a. Each node has its IPMI BMC
// until the test gives it other devices.
type rig struct {
	*clustertest.Rig
	devices int // counts the fakes
}

// newRig makes the test parallel, and returns a cluster that is yet to start.
func newRig(t *testing.T, opts cluster.Options) *rig {
	t.Helper()
	t.Parallel()
	opts.Tolerance, opts.Disks = cmp.Or(opts.Tolerance, time.Second), []string{lab.FirmwareDisk}
	return &rig{Rig: clustertest.New(t, labtest.NewCluster(t, lab.Options{}, opts), lab.LAN.ServiceAddr(0))}
}

// launch starts the daemons at debug level, and returns once a serves the client.
func (r *rig) launch() {
	r.Helper()
	r.Must(r.Install(r.Ctx()))
	r.Must(r.Witness.Enable(lab.Program{Argv: []string{cluster.WitnessDaemon, "--verbose", "--state-dir", cluster.StateDir}}))
	for _, n := range r.Nodes {
		r.Must(n.Enable(lab.Program{Argv: []string{cluster.Daemon, "--verbose"}, Env: ec2test.Environment}))
	}
	r.First = r.AwaitAnswer(r.A.Host)
}

// start is launch, for a cluster with nothing wrong.
func (r *rig) start() {
	r.Helper()
	r.launch()
	r.AwaitHealthy()
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	r.Wait(func() error {
		if !done() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	})
}

// awaitWarning waits until the status that an operator reads on b has the text.
func (r *rig) awaitWarning(text string) {
	r.Helper()
	r.AwaitText(text, func() string {
		out, _ := r.B.Picket(r.Context(), "status") // the exit status reflects health
		return strings.Join(strings.Fields(out), " ")
	})
}

func (r *rig) awaitBlocked(cause string) {
	r.Helper()
	r.AwaitStatus(r.B, func(s cluster.Status) bool {
		return s.Services["web"].State == "blocked" && strings.Contains(s.Services["web"].Reason, cause)
	})
}

// expectTakeoverAfter is ExpectFencedTakeover for any device, and returns the answer of b.
func (r *rig) expectTakeoverAfter(device clustertest.Device) lab.Answer {
	r.Helper()
	answer := r.ExpectMoved()
	r.ExpectHeldOnlyAfter(device)
	return answer
}

// expectRecovery heals the network, and waits until a has power and is a member again.
func (r *rig) expectRecovery() {
	r.Helper()
	r.await("a to be powered on", r.A.Powered)
	r.Lab.Heal()
	r.AwaitHealthy()
}
