package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// setup is how a rig differs from the usual one.
type setup struct {
	tolerance time.Duration // 1 s unless given
	links     int
	ipv6      bool
	fence     string // more keys for each node's fence device
}

// rig is a healthy cluster whose service "web" runs on a, under a client's eyes.
type rig struct {
	*testing.T
	*cluster.Cluster
	a, b      *cluster.Node
	tolerance time.Duration
	vip       netip.Addr
	probe     *lab.Probe
	first     lab.Answer
}

// start makes the test parallel and returns its rig. However the test goes on,
// it fails if two hosts ever hold the address.
func start(t *testing.T, s setup) *rig {
	t.Helper()
	t.Parallel()
	address := lab.LAN.ServiceAddr(0)
	if s.ipv6 {
		address = lab.LAN.ServiceAddr6(0)
	}
	r := &rig{T: t, tolerance: cmp.Or(s.tolerance, time.Second), vip: address.Addr()}
	r.Cluster = labtest.NewCluster(t, lab.Options{Links: s.links, IPv6: s.ipv6}, cluster.Options{Tolerance: r.tolerance, IPv6: s.ipv6})
	r.a, r.b = r.Nodes[0], r.Nodes[1]
	r.a.Fence += s.fence
	r.b.Fence += s.fence
	r.Services = cluster.EchoService("web", address, `prefer = ["a"]`)
	t.Cleanup(func() {
		if err := r.Lab.OneHolder(r.vip); err != nil {
			t.Error(err)
		}
	})
	r.must(r.Start(r.ctx()))
	r.awaitHealthy()
	var err error
	r.probe, err = r.Client.Probe(r.vip, 10*time.Millisecond)
	r.must(err)
	r.first = r.awaitAnswer(r.a.Host)
	return r
}

func (r *rig) ctx() context.Context { return labtest.Context(r.T) }

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r.T, err)
}

func (r *rig) picket(n *cluster.Node, args ...string) string {
	r.Helper()
	out, err := n.Picket(r.ctx(), args...)
	r.must(err)
	return out
}

func (r *rig) awaitHealthy() {
	r.Helper()
	r.must(r.AwaitHealthy(r.ctx()))
}

func (r *rig) awaitStatus(n *cluster.Node, want func(cluster.Status) bool) cluster.Status {
	r.Helper()
	s, err := r.Await(r.ctx(), n, want)
	r.must(err)
	return s
}

func (r *rig) awaitAnswer(from ...*lab.Host) lab.Answer {
	r.Helper()
	answer, err := r.probe.Await(r.ctx(), from...)
	r.must(err)
	return answer
}

// awaitStopped waits until the node has neither the address nor the process.
func (r *rig) awaitStopped(n *cluster.Node) {
	r.Helper()
	ctx := r.ctx()
	r.must(r.Lab.Wait(ctx, func() error {
		names, err := n.Run(ctx, "sh", "-c", "cat /proc/[0-9]*/comm || true")
		hasProcess, hasAddress := strings.Contains(names, "lab-echo"), slices.Contains(r.Lab.Holders(r.vip), n.Host)
		if hasProcess || hasAddress {
			return fmt.Errorf("on %s: process = %v, address = %v", n.Name, hasProcess, hasAddress)
		}
		return err
	}))
}

// outlastTolerance gives the cluster the time to do something wrong. No
// condition can be awaited for that.
func (r *rig) outlastTolerance() { time.Sleep(r.tolerance + time.Second) }

// expectMoved waits until b serves the client, under a larger token that its
// status also reports.
func (r *rig) expectMoved() {
	r.Helper()
	answer := r.awaitAnswer(r.b.Host)
	if answer.Token <= r.first.Token {
		r.Errorf("the token went from %d to %d", r.first.Token, answer.Token)
	}
	r.awaitStatus(r.b, func(s cluster.Status) bool {
		web := s.Services["web"]
		return web.Node == "b" && web.State == "running" && web.Token == answer.Token
	})
}

// expectFencedTakeover is expectMoved, with a's power off before b had the address.
func (r *rig) expectFencedTakeover() {
	r.Helper()
	r.expectMoved()
	off, ok := r.a.BMC.PoweredOff(r.first.At)
	if !ok {
		r.Fatalf("b took over, but the BMC of a recorded only %+v", r.a.BMC.Commands())
	}
	for _, hold := range r.Lab.Holds(r.vip) {
		if hold.Host == r.b.Host && !hold.From.After(off) {
			r.Errorf("the address was on %v, but the power of a went off only at %v", hold, off)
		}
	}
	r.expectNotFenced(r.b)
}

func (r *rig) expectNotFenced(nodes ...*cluster.Node) {
	r.Helper()
	for _, n := range nodes {
		if commands := n.BMC.Commands(); len(commands) > 0 {
			r.Errorf("the BMC of %s was sent %+v", n.Name, commands)
		}
	}
}

// expectUndisturbed checks that the first process has answered every question.
func (r *rig) expectUndisturbed() {
	r.Helper()
	r.awaitAnswer()
	answers := r.probe.Since(r.first.At)
	if servers := answers.Servers(); len(servers) != 1 || answers.Lost() > 0 {
		r.Errorf("the client lost %d questions, and was answered by %+v", answers.Lost(), servers)
	}
	if holds := r.Lab.Holds(r.vip); len(holds) != 1 || !holds[0].Until.IsZero() {
		r.Errorf("the address did not stay put: %v", holds)
	}
	r.expectNotFenced(r.Nodes...)
}
