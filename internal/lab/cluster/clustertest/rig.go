// Package clustertest runs one service on real daemons for a test, and judges
// it from outside: by a client, each host's kernel, and the BMCs.
package clustertest

import (
	"cmp"
	"context"
	"errors"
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

// Rig is a cluster whose service "web" starts on A, under a client's eyes.
type Rig struct {
	*testing.T
	*cluster.Cluster
	A, B  *cluster.Node
	VIP   netip.Addr
	Probe *lab.Probe
	First lab.Answer // what the expectations compare with
}

// Start makes the test parallel and returns its rig once that is healthy.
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

// New returns the rig of a cluster that is yet to start. It sets Services to
// "web" at address, which the test may replace. However the test goes on, it
// fails if two hosts ever hold the address.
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

// Wait polls until ready returns nil.
func (r *Rig) Wait(ready func() error) {
	r.Helper()
	r.Must(r.Lab.Wait(r.Ctx(), ready))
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
	r.Wait(func() error {
		if got := read(); !strings.Contains(got, want) {
			return fmt.Errorf("%q is not in:\n%s", want, got)
		}
		return nil
	})
}

// AwaitSaying waits until a command prints the text, whatever its exit status.
func (r *Rig) AwaitSaying(want string, n *cluster.Node, args ...string) {
	r.Helper()
	r.AwaitText(want, func() string { return fmt.Sprint(n.Picket(r.Ctx(), args...)) })
}

// AwaitEvent returns the first event in the history on asked that is of the
// kind, is about that node, and holds the text.
func (r *Rig) AwaitEvent(asked *cluster.Node, kind, node, text string) (event cluster.Event) {
	r.Helper()
	r.Wait(func() error {
		events, err := asked.History(r.Context())
		i := slices.IndexFunc(events, func(e cluster.Event) bool {
			return e.Kind == kind && e.Node == node && strings.Contains(e.Text, text)
		})
		if i < 0 {
			return errors.Join(err, fmt.Errorf("no %s event of %s with %q in %+v", kind, node, text, events))
		}
		event = events[i]
		return nil
	})
	return event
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
// status also reports, and returns that answer.
func (r *Rig) ExpectMoved() lab.Answer {
	r.Helper()
	answer := r.AwaitAnswer(r.B.Host)
	if answer.Token <= r.First.Token {
		r.Errorf("the token went from %d to %d", r.First.Token, answer.Token)
	}
	r.AwaitStatus(r.B, func(s cluster.Status) bool {
		web := s.Services["web"]
		return web.Node == r.B.Name && web.State == "running" && web.Token == answer.Token
	})
	return answer
}

// ExpectFencedTakeover is ExpectMoved, and ExpectHeldOnlyAfter the BMC of a.
func (r *Rig) ExpectFencedTakeover() {
	r.Helper()
	r.ExpectMoved()
	r.ExpectHeldOnlyAfter(r.A.BMC)
}

// Device is a fence device's own record of when it left its node without power.
type Device interface {
	PoweredOff(since time.Time) (time.Time, bool)
}

// ExpectHeldOnlyAfter checks that b had the address only after the device had
// cut the power of a, and that b was not fenced.
func (r *Rig) ExpectHeldOnlyAfter(device Device) {
	r.Helper()
	off, cut := device.PoweredOff(r.First.At)
	if !cut {
		r.Fatal("b took over, and the power of a was never cut")
	}
	for _, hold := range r.Lab.Holds(r.VIP) {
		if hold.Host == r.B.Host && !hold.From.After(off) {
			r.Errorf("the address was on %v, but the power of a went off only at %v", hold, off)
		}
	}
	r.ExpectNotFenced(r.B)
}

// ExpectNoTakeover ends the test if the address ever had a second holder.
func (r *Rig) ExpectNoTakeover() {
	r.Helper()
	if holds := r.Lab.Holds(r.VIP); len(holds) != 1 {
		r.Fatalf("the address was taken over: %v", holds)
	}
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

// ExpectSteadySince checks that the process that gave an answer has answered
// every question since.
func (r *Rig) ExpectSteadySince(answer lab.Answer) {
	r.Helper()
	r.AwaitAnswer()
	answers := r.Probe.Since(answer.At)
	if servers := answers.Servers(); len(servers) != 1 || answers.Lost() > 0 {
		r.Errorf("the client lost %d questions, and was answered by %+v", answers.Lost(), servers)
	}
}

// ExpectUndisturbed checks that all is steady since First, and that nobody was
// ever fenced.
func (r *Rig) ExpectUndisturbed() {
	r.Helper()
	r.ExpectSteadySince(r.First)
	if holds := r.Lab.Holds(r.VIP); !holds[len(holds)-1].From.Before(r.First.At) || !holds[len(holds)-1].Until.IsZero() {
		r.Errorf("the address did not stay put: %v", holds)
	}
	r.ExpectNotFenced(r.Nodes...)
}
