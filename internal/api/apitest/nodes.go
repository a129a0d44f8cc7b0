package apitest

import (
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// The time that each entry takes, and the silence that an accusation reports.
const (
	Tick    = 10 * time.Millisecond
	Silence = 3 * time.Second
)

func (c *Cluster) heard(m *ledger.Member) bool {
	return !c.faults.Silent[m.Name] && !c.faults.Empty[m.Name]
}

func (c *Cluster) live() []*ledger.Member {
	return slices.DeleteFunc(slices.Clone(c.state.Members), func(m *ledger.Member) bool { return !c.heard(m) })
}

func (c *Cluster) quorate() bool { return len(c.live()) >= c.state.Majority() }

func (c *Cluster) commit(by *ledger.Member, order uint64, ops ...ledger.Op) error {
	c.now = c.now.Add(Tick)
	return c.state.Apply(c.state.Index+1, ledger.Command{By: by.ID, Time: c.now.UnixNano(), Order: order, Ops: ops})
}

func (c *Cluster) propose(by *ledger.Member, ops ...ledger.Op) bool {
	if c.faults.Withhold != nil {
		ops = slices.DeleteFunc(ops, func(op ledger.Op) bool { return c.faults.Withhold(by.Name, op) })
	}
	return len(ops) > 0 && c.commit(by, 0, ops...) == nil
}

func (c *Cluster) settle() {
	for acted := !c.faults.Frozen; acted && c.quorate(); {
		acted = false
		for _, m := range c.live() {
			acted = c.propose(m, c.memberOps(m)...) || acted
		}
		acted = acted || c.perform() || c.welcome()
	}
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Cluster) join(m *ledger.Member) ledger.Op {
	return ledger.Join{After: m.Incarnation, Probed: c.state.Index, Boot: m.Boot + 1}
}

// welcome lets one member in. It comes last, since a boot takes longer than a failover.
func (c *Cluster) welcome() bool {
	for _, m := range c.live() {
		if m.Condemned() && !m.AwaitsForcedFence(m.Boot) && c.propose(m, c.join(m)) {
			return true
		}
	}
	for name := range c.faults.Empty {
		seat := ledger.Seat{Name: name, ID: ledger.ID(c.state.Index + 100), Version: ledger.Version}
		if c.state.Member(name) == nil && c.propose(c.state.Member(c.self), ledger.Admit{Epoch: c.state.Epoch, Seat: seat}) {
			delete(c.faults.Empty, name)
			return true
		}
	}
	return false
}

// memberOps returns what the member has to say of itself and of the others.
func (c *Cluster) memberOps(m *ledger.Member) (ops []ledger.Op) {
	s := c.state
	if m.Condemned() && !m.AwaitsForcedFence(m.Boot) {
		return nil
	}
	if !m.Witness && m.Incarnation == 0 {
		return []ledger.Op{c.join(m)}
	}
	if m.Recorded < s.Epoch {
		ops = append(ops, ledger.Record{Epoch: s.Epoch})
	}
	if m.Up() && slices.ContainsFunc(s.Services, func(v *ledger.Service) bool { return v.Since > m.Probed }) {
		ops = append(ops, ledger.Probed{Incarnation: m.Incarnation, Index: s.Index})
	}
	if _, watchdog := c.model.Devices(m.Name); watchdog != nil && m.Up() && m.Watchdog == 0 {
		ops = append(ops, ledger.Armed{Incarnation: m.Incarnation, Revision: s.Config.Revision, Timeout: watchdog.Values.Duration("timeout")})
	}
	for _, other := range s.Members {
		if other != m && !other.Witness {
			ops = append(ops, c.opsAbout(m, other)...)
		}
	}
	return ops
}

func (c *Cluster) opsAbout(m, other *ledger.Member) (ops []ledger.Op) {
	if word := other.Accusations[m.Name]; (!c.heard(other) || other.Expelled()) && !word.Standing && !other.Condemned() {
		ops = append(ops, ledger.Accuse{Target: other.Name, Incarnation: other.Incarnation, Number: word.Number + 1, Silence: Silence})
	}
	levels, _ := c.model.Devices(other.Name)
	if m.Witness || len(levels) == 0 {
		return ops
	}
	answer := c.faults.Device[other.Name]
	check := ledger.Check{By: m.Name, Device: levels[0][0].Digest, Label: "ipmi " + levels[0][0].Values.String("ip"), Problem: answer}
	if known, _ := other.CheckOf(m.Name, check.Device); known != check {
		ops = append(ops, ledger.Checked{Target: other.Name, Checks: []ledger.Check{check}})
	}
	switch {
	case other.Power.Executor != m.Name:
	case !c.state.NeedsFence(other):
		ops = append(ops, ledger.EndTurn{Target: other.Name, Power: other.Power, Done: true, Answer: `reads "on"`})
	case answer == "":
		ops = append(ops, ledger.Confirm{Target: other.Name, Verdict: other.Verdict.Number, Evidence: check.Label + ` reads "off"`})
	case answer != other.Verdict.Failure:
		ops = append(ops, ledger.EndTurn{Target: other.Name, Power: other.Power, Answer: answer})
	}
	return ops
}

func (c *Cluster) perform() bool {
	p, ops := plan.Next(c.model, c.state), map[string][]ledger.Op{}
	for i, d := range p {
		v := c.state.Services[i]
		switch failure := c.faults.Start[v.Name]; {
		case d.Withdraw != "":
			ops[c.self] = append(ops[c.self], ledger.Withdraw{Service: v.Name, Orders: c.state.Orders, Reason: d.Withdraw})
		case d.Action == plan.Stop:
			ops[d.Node] = append(ops[d.Node], ledger.Release{Service: v.Name, Token: v.Hold.Token, Reason: d.Reason})
		case failure != "" && (d.Action == plan.Start || d.Action == plan.Keep):
			ops[d.Node] = append(ops[d.Node], ledger.Release{Service: v.Name, Token: v.Hold.Token, Reason: failure, Failed: true})
		case d.Action == plan.Start:
			ops[d.Node] = append(ops[d.Node], ledger.Started{Service: v.Name, Token: v.Hold.Token, Lineage: "data"})
		case d.Action == plan.Keep && v.Guarded && !slices.Equal(v.Standbys(), d.Standbys):
			ops[d.Node] = append(ops[d.Node], ledger.Sync{Service: v.Name, Token: v.Hold.Token, Version: v.SyncVersion, Standbys: d.Standbys})
		}
		for _, node := range d.Standbys {
			r := ledger.Replica{Final: !v.Held(), After: v.Token, Empty: v.Lineage == "", Promotable: true, Following: v.Held(), Lineage: v.Lineage, Epoch: 1, Offset: 0x3000060}
			if c.faults.Copy != nil {
				c.faults.Copy(node, &r)
			}
			if v.Replicas[node] != r {
				ops[node] = append(ops[node], ledger.Copied{Service: v.Name, Incarnation: c.state.Member(node).Incarnation, Digest: v.Digest, Replica: r})
			}
		}
	}
	claim, grants := p.Claim(c.state)
	acted := grants && c.propose(c.state.Member(c.self), claim)
	for _, m := range c.live() {
		acted = c.propose(m, ops[m.Name]...) || acted
	}
	return acted
}
