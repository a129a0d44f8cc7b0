package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/builtin"
	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/node/control"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// fencer is the sessions with one node's devices.
type fencer struct {
	*agents.Fencer
	ctx    context.Context // ends when the controller drops the sessions
	cancel context.CancelFunc
	halted atomic.Bool // the pass under way may only read
	// basis changes with whatever the sessions were set up from.
	basis  string
	levels [][]config.Device
}

// target describes a node to the agents, as the ledger has it now.
func (n *node) target(m *plan.Model, name string) agents.Target {
	s := n.member.State()
	member := s.Member(name)
	t := agents.Target{Node: name, Identity: agents.Identity(member.Identity)}
	// Boards that share a UUID have none.
	if slices.ContainsFunc(s.Members, func(o *ledger.Member) bool { return o != member && o.Identity.SystemUUID == t.Identity.SystemUUID }) {
		t.Identity.SystemUUID = ""
	}
	levels, _ := m.Devices(name)
	for _, level := range levels {
		var devices []agents.Configured
		for _, d := range level {
			agent, _ := builtin.Lookup(d.Agent) // the configuration was checked
			devices = append(devices, agents.Configured{Agent: agent, Values: d.Values, Distrust: member.Distrust(d.Digest)})
		}
		t.Levels = append(t.Levels, devices)
	}
	return t
}

func (n *node) fencerFor(name string) *fencer {
	model := n.model.Load()
	t := n.target(model, name)
	levels, _ := model.Devices(name)
	basis := fmt.Sprint(t.Identity)
	for i, level := range levels {
		for j, d := range level {
			basis += fmt.Sprint(i, d.Digest, t.Levels[i][j].Distrust)
		}
	}
	if f := n.fencers[name]; f != nil && f.basis == basis {
		return f
	}
	n.dropFencer(name)
	f := &fencer{Fencer: agents.NewFencer(t), basis: basis, levels: levels}
	f.ctx, f.cancel = context.WithCancel(n.ctx)
	n.fencers[name] = f
	return f
}

func (n *node) dropFencer(name string) {
	if f := n.fencers[name]; f != nil {
		delete(n.fencers, name)
		f.cancel()
		go f.Close()
	}
}

func (n *node) switchPower(order control.PowerOrder) {
	if order.Action == control.Drop {
		n.dropFencer(order.Target)
		return
	}
	if order.Action == control.Halt {
		if f := n.fencers[order.Target]; f != nil {
			f.halted.Store(true)
		}
		return
	}
	f := n.fencerFor(order.Target)
	if order.Action == control.Prepare {
		f.Prepare(f.ctx)
		return
	}
	// The controller halts the pass when the verdict ends, and the lease ends by itself.
	f.halted.Store(false)
	allowed := func() error {
		if clock.Now() >= n.leaseUntil() {
			return errors.New(n.name + " has lost its lease")
		}
		if f.halted.Load() {
			return errors.New("the fence was called off")
		}
		return f.ctx.Err()
	}
	n.helpers.Go(func() {
		result := f.pass(order, allowed)
		n.loop.Do(func(now clock.Instant) { n.control.PowerEnded(now, result) })
	})
}

func (f *fencer) pass(order control.PowerOrder, allowed func() error) control.PowerResult {
	result := control.PowerResult{Target: order.Target}
	var answers []agents.Answer
	var err error
	beforeCommand := func() error {
		refusal := allowed()
		result.Sent = result.Sent || refusal == nil
		return refusal
	}
	if order.Action == control.On {
		answers, err = f.PowerOn(f.ctx, beforeCommand)
		result.Done = err == nil
	} else {
		var proof agents.ConfirmedOff
		proof, answers, err = f.PowerOff(f.ctx, beforeCommand)
		if result.Done = proof.Covers(order.Target); result.Done {
			for _, d := range f.levels[answers[len(answers)-1].Level-1] {
				result.Devices = append(result.Devices, d.Digest)
			}
		}
	}
	var said []string
	for _, a := range answers {
		text := a.Device + ": " + a.Text
		if result.Done { // a failure must read the same each time
			text += fmt.Sprintf(" (%v)", a.Took.Round(time.Millisecond))
		}
		said = append(said, text)
	}
	switch {
	case len(f.levels) == 0:
		result.Answer = "it has no fence device that another node can switch"
	case len(said) == 0 && err != nil:
		result.Answer = err.Error()
	default:
		result.Answer = strings.Join(said, "; ")
	}
	return result
}

// checkDevices looks at each of a node's devices, and changes nothing.
func (n *node) checkDevices(name string) {
	model := n.model.Load()
	t := n.target(model, name)
	levels, _ := model.Devices(name)
	configured := slices.Concat(levels...)
	n.helpers.Go(func() {
		results := make([]control.CheckResult, len(configured))
		var all sync.WaitGroup
		for i, device := range slices.Concat(t.Levels...) {
			all.Go(func() {
				h := agents.Check(n.ctx, device, t.Identity)
				if h.Problem != "" && !h.Denied && !h.Mismatch {
					h = agents.Check(n.ctx, device, t.Identity) // a pause of this node fails a check, too
				}
				results[i] = control.CheckResult{
					Device: configured[i].Digest, Label: device.Label(), Problem: h.Problem,
					On: h.Power == agents.On, Off: h.Power == agents.Off, Mismatch: h.Mismatch,
				}
			})
		}
		all.Wait()
		n.loop.Do(func(now clock.Instant) { n.control.Checked(now, name, results) })
	})
}
