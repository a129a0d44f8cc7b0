package control

import (
	"fmt"

	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// stuckAfter is how many tolerances a holder may take to learn of its own step.
const stuckAfter = 5

// upkeep returns what time has brought about: expiries, and expulsions of stuck
// holders. Every node keeps the time, and the first one speaks.
func (c *Controller) upkeep() []ledger.Op {
	var ops []ledger.Op
	first := c.firstNode("") == c.name
	add := func(due bool, op ledger.Op) {
		if due && first {
			ops = append(ops, op)
		}
	}
	for _, m := range c.state.Members {
		for _, verdict := range m.Fences {
			add(c.lasted(c.model.Config.Cluster.FenceWindow, "fence", m.Name, uint64(verdict)), ledger.ForgetFence{Target: m.Name, Verdict: verdict})
		}
		if m.Stray != 0 {
			add(c.lasted(c.model.Config.Cluster.FenceWindow, "stray", m.Name, uint64(m.Stray)), ledger.EndStray{Target: m.Name, Stray: m.Stray})
		}
	}
	for i, v := range c.state.Services {
		d, u := &c.plan[i], c.model.Unit(v.Name)
		if op, stuck := c.stuckHolder(v, d); stuck {
			ops = append(ops, op)
		}
		if u == nil {
			continue
		}
		if d.Withdraw != "" {
			add(true, ledger.Withdraw{Service: v.Name, Orders: c.state.Orders, Reason: d.Withdraw})
		}
		for _, token := range v.Failovers {
			add(c.lasted(u.Service.FailoverWindow, "failover", v.Name, uint64(token)), ledger.ForgetFailover{Service: v.Name, Token: token})
		}
		if v.Streak > 0 && v.Hold.Running {
			add(c.lasted(u.Service.FailureExpiry, "steady", v.Name, uint64(v.Hold.Token)), ledger.Steady{Service: v.Name, Token: v.Hold.Token})
		}
		if len(v.Failures) == 0 {
			continue
		}
		expiry := u.Service.FailureExpiry
		if !v.Held() {
			// It is down, so an old failure must not veto the only way up.
			expiry = doubling(c.tolerance()/2, v.Streak, expiry)
		}
		for _, m := range c.state.Members {
			if f, failed := v.Failures[m.Name]; failed {
				add(c.lasted(expiry, "failure", v.Name, uint64(f.Token)), ledger.ForgetFailure{Service: v.Name, Node: m.Name, Token: f.Token})
			}
		}
	}
	return ops
}

// stuckHolder finds a holder that answers heartbeats but whose ledger has stalled
// short of its next step. One that does learn of a step keeps its deadlines itself.
func (c *Controller) stuckHolder(v *ledger.Service, d *plan.Decision) (ledger.Op, bool) {
	l := c.services[v.Name]
	if d.Action != plan.Start && d.Action != plan.Stop || d.Node == c.name || !c.majority || !c.target(d.Node).reachable {
		l.step = 0
		return nil, false
	}
	if l.step == 0 {
		l.step = c.state.Index
	}
	if !c.lasted(stuckAfter*c.tolerance(), "step", v.Name, uint64(l.step)) {
		return nil, false
	}
	if c.Member.Applied(d.Node) >= l.step {
		// It may yet stall with this step done and its next unseen.
		l.step = c.state.Index
		c.reached(c.now.Add(c.tolerance()))
		return nil, false
	}
	return ledger.Expel{
		Target: d.Node, Incarnation: c.state.Member(d.Node).Incarnation, Service: v.Name, Token: v.Hold.Token,
		Reason: fmt.Sprintf("it was to %s %s, but its ledger has not moved for %v; its disk may be full or stalled", d.Action, v.Name, stuckAfter*c.tolerance()),
	}, true
}
