// Package clustertest runs one service on real daemons for a test, and judges
// it from outside: by a client, each host's kernel, and the BMCs.
package clustertest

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

// Setup is how a Rig differs from the usual one.
type Setup struct {
	Tolerance time.Duration // 1 s unless given
	Links     int
	IPv6      bool
	Fence     string // more keys for each node's fence device
}

// Rig is a healthy cluster whose service "web" runs on A, under a client's eyes.
type Rig struct {
	*testing.T
	*cluster.Cluster
	A, B  *cluster.Node
	VIP   netip.Addr
	Probe *lab.Probe
	First lab.Answer // what the expectations compare with
}

// Start makes the test parallel and returns its rig. However the test goes on,
// it fails if two hosts ever hold the address.
func Start(t *testing.T, s Setup) *Rig {
	t.Helper()
	t.Parallel()
	address := lab.LAN.ServiceAddr(0)
	if s.IPv6 {
		address = lab.LAN.ServiceAddr6(0)
	}
	c := labtest.NewCluster(t, lab.Options{Links: s.Links, IPv6: s.IPv6}, cluster.Options{Tolerance: cmp.Or(s.Tolerance, time.Second), IPv6: s.IPv6})
	for _, n := range c.Nodes {
		n.Fence += s.Fence
	}
	r := New(t, c, address)
	r.Must(r.Start(r.Ctx()))
	r.AwaitHealthy()
	r.First = r.AwaitAnswer(r.A.Host)
	return r
}

// New gives a cluster that is yet to start the service, at address, and its client.
func New(t *testing.T, c *cluster.Cluster, address netip.Prefix) *Rig {
	t.Helper()
	r := &Rig{T: t, Cluster: c, A: c.Nodes[0], B: c.Nodes[1], VIP: address.Addr()}
	r.Services = cluster.EchoService("web", address, fmt.Sprintf("prefer = [%q]", r.A.Name))
	t.Cleanup(func() {
		if err := r.Lab.OneHolder(r.VIP); err != nil {
			t.Error(err)
		}
	})
	return r
}

// Ctx bounds one wait.
func (r *Rig) Ctx() context.Context { return labtest.Context(r.T) }

// Must ends the test if err is not nil.
func (r *Rig) Must(err error) {
	r.Helper()
	labtest.Must(r.T, err)
}

// Picket runs a command that must succeed, and returns its output.
func (r *Rig) Picket(n *cluster.Node, args ...string) string {
	r.Helper()
	out, err := n.Picket(r.Ctx(), args...)
	r.Must(err)
	return out
}

// AwaitHealthy waits until every node reports a healthy cluster.
func (r *Rig) AwaitHealthy() {
	r.Helper()
	r.Must(r.Cluster.AwaitHealthy(r.Ctx()))
}

// AwaitStatus waits until the node's status satisfies want, and returns it.
func (r *Rig) AwaitStatus(n *cluster.Node, want func(cluster.Status) bool) cluster.Status {
	r.Helper()
	s, err := r.Await(r.Ctx(), n, want)
	r.Must(err)
	return s
}

// AwaitText waits until what read returns holds the text.
func (r *Rig) AwaitText(want string, read func() string) {
	r.Helper()
	r.Must(r.Lab.Wait(r.Ctx(), func() error {
		if got := read(); !strings.Contains(got, want) {
			return fmt.Errorf("%q is not in:\n%s", want, got)
		}
		return nil
	}))
}

// AwaitSaying waits until a command prints the text, whatever its exit status.
func (r *Rig) AwaitSaying(want string, n *cluster.Node, args ...string) {
	r.Helper()
	r.AwaitText(want, func() string { return fmt.Sprint(n.Picket(r.Ctx(), args...)) })
}

// AwaitAnswer waits until one of the hosts, or any, answers the client.
func (r *Rig) AwaitAnswer(from ...*lab.Host) lab.Answer {
	r.Helper()
	var err error
	if r.Probe == nil {
		r.Probe, err = r.Client.Probe(r.VIP, 10*time.Millisecond)
		r.Must(err)
	}
	answer, err := r.Probe.Await(r.Ctx(), from...)
	r.Must(err)
	return answer
}

// AwaitStopped waits until the node has neither the address nor the process.
func (r *Rig) AwaitStopped(n *cluster.Node) {
	r.Helper()
	ctx := r.Ctx()
	r.Must(r.Lab.Wait(ctx, func() error {
		names, err := n.Run(ctx, "sh", "-c", "cat /proc/[0-9]*/comm || true")
		hasProcess, hasAddress := strings.Contains(names, "lab-echo"), slices.Contains(r.Lab.Holders(r.VIP), n.Host)
		if hasProcess || hasAddress {
			return fmt.Errorf("on %s: process = %v, address = %v", n.Name, hasProcess, hasAddress)
		}
		return err
	}))
}

// OutlastTolerance gives the cluster the time to do something wrong. No
// condition can be awaited for that.
func (r *Rig) OutlastTolerance() { time.Sleep(r.Tolerance + time.Second) }

// ExpectMoved waits until b serves the client, under a larger token that its
// status also reports.
func (r *Rig) ExpectMoved() {
	r.Helper()
	answer := r.AwaitAnswer(r.B.Host)
	if answer.Token <= r.First.Token {
		r.Errorf("the token went from %d to %d", r.First.Token, answer.Token)
	}
	r.AwaitStatus(r.B, func(s cluster.Status) bool {
		web := s.Services["web"]
		return web.Node == r.B.Name && web.State == "running" && web.Token == answer.Token
	})
}

// ExpectFencedTakeover is ExpectMoved, with a's power off before b had the address.
func (r *Rig) ExpectFencedTakeover() {
	r.Helper()
	r.ExpectMoved()
	off, ok := r.A.BMC.PoweredOff(r.First.At)
	if !ok {
		r.Fatalf("b took over, but the BMC of a recorded only %+v", r.A.BMC.Commands())
	}
	for _, hold := range r.Lab.Holds(r.VIP) {
		if hold.Host == r.B.Host && !hold.From.After(off) {
			r.Errorf("the address was on %v, but the power of a went off only at %v", hold, off)
		}
	}
	r.ExpectNotFenced(r.B)
}

// ExpectNotFenced checks that the BMCs of the nodes were sent no command.
func (r *Rig) ExpectNotFenced(nodes ...*cluster.Node) {
	r.Helper()
	for _, n := range nodes {
		if commands := n.BMC.Commands(); len(commands) > 0 {
			r.Errorf("the BMC of %s was sent %+v", n.Name, commands)
		}
	}
}

// ExpectUndisturbed checks that the process that gave First has answered every
// question since, and that nobody was ever fenced.
func (r *Rig) ExpectUndisturbed() {
	r.Helper()
	r.AwaitAnswer()
	answers := r.Probe.Since(r.First.At)
	if servers := answers.Servers(); len(servers) != 1 || answers.Lost() > 0 {
		r.Errorf("the client lost %d questions, and was answered by %+v", answers.Lost(), servers)
	}
	if holds := r.Lab.Holds(r.VIP); !holds[len(holds)-1].From.Before(r.First.At) || !holds[len(holds)-1].Until.IsZero() {
		r.Errorf("the address did not stay put: %v", holds)
	}
	r.ExpectNotFenced(r.Nodes...)
}
