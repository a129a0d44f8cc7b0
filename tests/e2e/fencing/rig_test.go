package fencing

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// rig is a cluster whose service "web" starts on a. Each node has its IPMI BMC
// until the test gives it other devices.
type rig struct {
	*testing.T
	*cluster.Cluster
	a, b      *cluster.Node
	tolerance time.Duration
	vip       netip.Addr
	devices   int // counts the fakes
	probe     *lab.Probe
	first     lab.Answer
}

// newRig makes the test parallel. However it goes on, it fails if two hosts
// ever hold the address.
func newRig(t *testing.T, opts cluster.Options) *rig {
	t.Helper()
	t.Parallel()
	address := lab.LAN.ServiceAddr(0)
	opts.Tolerance, opts.Disks = cmp.Or(opts.Tolerance, time.Second), []string{lab.FirmwareDisk}
	r := &rig{T: t, Cluster: labtest.NewCluster(t, lab.Options{}, opts), tolerance: opts.Tolerance, vip: address.Addr()}
	r.a, r.b = r.Nodes[0], r.Nodes[1]
	r.Services = cluster.EchoService("web", address, `prefer = ["a"]`)
	t.Cleanup(func() {
		if err := r.Lab.OneHolder(r.vip); err != nil {
			t.Error(err)
		}
	})
	return r
}

// enable starts the daemons of the witness and the given nodes, at debug level.
func (r *rig) enable(nodes ...*cluster.Node) {
	r.Helper()
	r.must(r.Witness.Enable(lab.Program{Argv: []string{cluster.WitnessDaemon, "--verbose", "--state-dir", cluster.StateDir}}))
	for _, n := range nodes {
		r.must(n.Enable(lab.Program{Argv: []string{cluster.Daemon, "--verbose"}, Env: ec2test.Environment}))
	}
}

// launch starts the cluster, and returns once a serves the client.
func (r *rig) launch() {
	r.Helper()
	r.must(r.Install(r.ctx()))
	r.enable(r.Nodes...)
	r.watch()
}

func (r *rig) watch() {
	r.Helper()
	var err error
	r.probe, err = r.Client.Probe(r.vip, 10*time.Millisecond)
	r.must(err)
	r.first = r.awaitAnswer(r.a)
}

// start is launch, for a cluster with nothing wrong.
func (r *rig) start() {
	r.Helper()
	r.launch()
	r.awaitHealthy()
}

func (r *rig) ctx() context.Context { return labtest.Context(r.T) }

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r.T, err)
}

func (r *rig) picket(args ...string) string {
	r.Helper()
	out, err := r.b.Picket(r.ctx(), args...)
	r.must(err)
	return out
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	r.must(r.Lab.Wait(r.ctx(), func() error {
		if !done() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	}))
}

func (r *rig) awaitHealthy() {
	r.Helper()
	r.must(r.AwaitHealthy(r.ctx()))
}

func (r *rig) awaitAnswer(from *cluster.Node) lab.Answer {
	r.Helper()
	answer, err := r.probe.Await(r.ctx(), from.Host)
	r.must(err)
	return answer
}

// awaitStatus asks b.
func (r *rig) awaitStatus(want func(cluster.Status) bool) cluster.Status {
	r.Helper()
	s, err := r.Await(r.ctx(), r.b, want)
	r.must(err)
	return s
}

// awaitWarning waits until the status that an operator reads on b has the text.
func (r *rig) awaitWarning(text string) {
	r.Helper()
	ctx := r.ctx()
	r.must(r.Lab.Wait(ctx, func() error {
		out, _ := r.b.Picket(r.Context(), "status") // the exit status reflects health
		if !strings.Contains(strings.Join(strings.Fields(out), " "), text) {
			return fmt.Errorf("status lacks %q:\n%s", text, out)
		}
		return nil
	}))
}

func (r *rig) awaitBlocked(cause string) {
	r.Helper()
	r.awaitStatus(func(s cluster.Status) bool {
		return s.Services["web"].State == "blocked" && strings.Contains(s.Services["web"].Reason, cause)
	})
}

// awaitEvent returns the first event of a kind about a, in b's history.
func (r *rig) awaitEvent(kind string) (event cluster.Event) {
	r.Helper()
	r.await("the event "+kind, func() bool {
		events, err := r.b.History(r.ctx())
		r.must(err)
		i := slices.IndexFunc(events, func(e cluster.Event) bool { return e.Kind == kind && e.Node == "a" })
		if i >= 0 {
			event = events[i]
		}
		return i >= 0
	})
	return event
}

// outlastTolerance gives the cluster the time to do something wrong. No
// condition can be awaited for that.
func (r *rig) outlastTolerance() { time.Sleep(r.tolerance + r.tolerance/2) }

func (r *rig) expectNoTakeover() {
	r.Helper()
	if holds := r.Lab.Holds(r.vip); len(holds) != 1 {
		r.Fatalf("the address was taken over: %v", holds)
	}
}

// record says when a device first left its node without power.
type record interface {
	PoweredOff(since time.Time) (time.Time, bool)
}

// expectTakeoverAfter waits until b serves under a larger token, and only after
// the device's fence.
func (r *rig) expectTakeoverAfter(device record) lab.Answer {
	r.Helper()
	answer := r.awaitAnswer(r.b)
	if answer.Token <= r.first.Token {
		r.Errorf("the token went from %d to %d", r.first.Token, answer.Token)
	}
	r.expectHeldOnlyAfter(device)
	return answer
}

// expectHeldOnlyAfter checks that b had the address only after the power of a was off.
func (r *rig) expectHeldOnlyAfter(device record) {
	r.Helper()
	off, cut := device.PoweredOff(r.first.At)
	if !cut {
		r.Fatal("b took over, and the power of a was never cut")
	}
	for _, hold := range r.Lab.Holds(r.vip) {
		if hold.Host == r.b.Host && !hold.From.After(off) {
			r.Errorf("the address was on %v, but the power of a went off only at %v", hold, off)
		}
	}
	r.expectUntouched(r.b)
}

// expectRecovery heals the network, and waits until a has power and is a member again.
func (r *rig) expectRecovery() {
	r.Helper()
	r.await("a to be powered on", r.a.Powered)
	r.Lab.Heal()
	r.awaitHealthy()
}

func (r *rig) expectUntouched(nodes ...*cluster.Node) {
	r.Helper()
	for _, n := range nodes {
		if commands := n.BMC.Commands(); len(commands) > 0 {
			r.Errorf("the BMC of %s was sent %+v", n.Name, commands)
		}
	}
}

// expectSteadySince checks that the process that gave an answer has answered
// every question since.
func (r *rig) expectSteadySince(answer lab.Answer) {
	r.Helper()
	r.awaitAnswer(r.Node(answer.Host))
	answers := r.probe.Since(answer.At)
	if servers := answers.Servers(); len(servers) != 1 || answers.Lost() > 0 {
		r.Errorf("the client lost %d questions, and was answered by %+v", answers.Lost(), servers)
	}
}
