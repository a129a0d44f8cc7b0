// Package plan decides what should happen to each service next. It is a pure
// function of the configuration and the ledger, so every node reaches the same
// plan without a coordinator, and an operator can ask it "what if?".
package plan

import (
	"slices"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

// planner is the scratch state of one plan.
type planner struct {
	*Model
	state     *ledger.State
	services  []*ledger.Service // by slot
	plan      Plan
	decisions map[string]*Decision
	placed    map[*group]placement
	room      map[*group][]string // the answers of candidates
	stopped   map[*Unit]string    // the stopped service that keeps each unit down
	load      map[string]int      // holds and grants, by node
	gone      *group              // is supposed to have left its node, for one question
}

func newPlanner(m *Model, s *ledger.State) *planner {
	p := &planner{
		Model: m, state: s, plan: make(Plan, len(s.Services)),
		decisions: make(map[string]*Decision, len(s.Services)),
		services:  make([]*ledger.Service, len(m.units)),
		placed:    make(map[*group]placement, len(m.units)), room: map[*group][]string{},
		stopped: map[*Unit]string{}, load: map[string]int{},
	}
	for i, v := range s.Services {
		p.plan[i].Service = v.Name
		p.decisions[v.Name] = &p.plan[i]
		p.load[v.Hold.Node]++
		if u := m.units[v.Name]; u != nil {
			p.services[u.slot] = v
		}
	}
	for _, u := range m.order {
		p.findStopped(u)
	}
	return p
}

// Next returns the plan. The model must be of the state's configuration.
func Next(m *Model, s *ledger.State) Plan {
	p := newPlanner(m, s)
	for _, v := range s.Services {
		if v.Retired && !p.settledByLedger(v) {
			p.decide(v, Stop, v.Hold.Node, "it is no longer configured")
		}
	}
	for _, u := range m.order {
		p.planUnit(u)
	}
	p.orderStops()
	return p.plan
}

// Refusal returns why the unit cannot be handed to the node now, or nil.
func Refusal(m *Model, s *ledger.State, u *Unit, node string) *Obstacle {
	return newPlanner(m, s).bars(u.group, node, byOperator)
}

func (p *planner) service(u *Unit) *ledger.Service { return p.services[u.slot] }

func (p *planner) decide(v *ledger.Service, action Action, node, reason string) {
	d := p.decisions[v.Name]
	d.Action, d.Node, d.Reason = action, node, reason
}

func (p *planner) block(v *ledger.Service, action Action, o *Obstacle) {
	p.decide(v, action, v.Hold.Node, o.Reason)
	p.decisions[v.Name].Obstacle = o
}

// needs returns the units of a service that a unit on the node depends on: the
// one on the same node if there is one, else all.
func (p *planner) needs(s *config.Service, node string) []*Unit {
	if u := p.units[s.Name+"@"+node]; s.Everywhere && u != nil {
		return []*Unit{u}
	}
	return p.of[s.Name]
}

func (p *planner) findStopped(u *Unit) {
	if p.service(u).Stopped {
		p.stopped[u] = u.Name
		return
	}
	for _, s := range u.after {
		if units := p.of[s.Name]; !slices.ContainsFunc(units, p.wanted) {
			p.stopped[u] = p.stopped[units[0]]
		}
	}
}

func (p *planner) wanted(u *Unit) bool { return p.stopped[u] == "" }

// settledByLedger decides for a service that no rule of placement may touch.
func (p *planner) settledByLedger(v *ledger.Service) bool {
	holder := p.state.Member(v.Hold.Node)
	switch {
	case p.state.Maintenance:
		p.block(v, Unmanaged, obstacle(CauseMaintenance, "the cluster is in maintenance").run("maintenance off"))
	case v.Maintenance:
		p.block(v, Unmanaged, obstacle(CauseMaintenance, "it is in maintenance").run("maintenance off %s", v.Name))
	case holder != nil && !holder.Up():
		p.block(v, Wait, fenceObstacle(holder))
	default:
		return false
	}
	return true
}

func fenceObstacle(m *ledger.Member) *Obstacle {
	attest := func(o *Obstacle) *Obstacle {
		return o.run("attest-off %s", m.Name).advise("repair the fence device (Picket keeps trying), or power %s off yourself and then attest it", m.Name)
	}
	switch {
	case m.Verdict.Failure != "":
		return attest(obstacle(CauseFenceFailed, "%s may still be running it, and cannot be fenced: %s", m.Name, m.Verdict.Failure))
	case m.Expelled() && !m.Condemned():
		return obstacle(CauseFencing, "%s is expelled (%s), and is fenced once its lease is over", m.Name, m.Expulsion.Reason)
	case m.Condemned() && !m.Switching():
		return attest(obstacle(CauseFenceFailed, "%s may still be running it, and no other node is up to fence it", m.Name))
	}
	return obstacle(CauseFencing, "%s may still be running it, and is being fenced", m.Name)
}

func (p *planner) planUnit(u *Unit) {
	v, d := p.service(u), p.decisions[u.Name]
	// Standbys stay up while the holder is fenced, ready to be promoted.
	if u.Replicated() && p.wanted(u) && !p.state.Unmanaged(v) {
		d.Standbys = slices.DeleteFunc(slices.Clone(u.Nodes), func(node string) bool {
			m := p.state.Member(node)
			return m == nil || !m.Up() || m.Drained || m.Presence != ledger.Present || node == v.Hold.Node
		})
	}
	if p.settledByLedger(v) {
		return
	}
	switch cause := p.stopped[u]; {
	case cause != "":
		o := obstacle(CauseStopped, "an operator stopped it").run("start %s", cause)
		if cause != u.Name {
			o.Reason = "it comes after " + cause + ", which an operator stopped"
		}
		if p.block(v, Rest, o); v.Held() {
			p.decide(v, Stop, v.Hold.Node, o.Reason)
		}
		return
	case v.Held():
		p.planHeld(u, v)
	default:
		p.planFree(u, v)
	}
	if v.MoveTo != "" {
		d.Withdraw = p.place(u.group).withdraw
	}
}

func (p *planner) planHeld(u *Unit, v *ledger.Service) {
	node, at := v.Hold.Node, p.place(u.group)
	stop := func(reason string) { p.decide(v, Stop, node, reason) }
	switch {
	case v.Hold.Digest != v.Digest:
		stop("its resources were changed")
	case v.Hold.Yield:
		stop("an operator restarts it")
	case p.state.Member(node).Presence != ledger.Present:
		stop("the daemon on " + node + " is shutting down")
	case !slices.Contains(u.Nodes, node):
		stop("it is no longer allowed on " + node)
	case at.leave != "":
		stop(at.leave)
	case at.node != node:
		stop("it runs with services on " + at.node)
	case v.Hold.Running:
		p.decide(v, Keep, node, v.Hold.Reason)
	default:
		if o := p.awaited(u, node, Keep); o != nil {
			p.block(v, Wait, o)
		} else {
			p.decide(v, Start, node, v.Hold.Reason)
		}
	}
}

func (p *planner) planFree(u *Unit, v *ledger.Service) {
	if m := p.state.Unprobed(v); m != nil {
		o := obstacle(CauseUnprobed, "%s has yet to confirm that it is not running it", m.Name)
		if m.Condemned() || m.Expelled() {
			o = fenceObstacle(m)
		}
		p.block(v, Wait, o)
		return
	}
	at := p.place(u.group)
	o := at.obstacle
	if o == nil {
		if o = p.barsUnit(u, at.node, resident); o != nil {
			o.Reason = at.node + " cannot take it: " + o.Reason
		}
	}
	if o == nil {
		o = p.awaited(u, at.node, Keep, Start, Grant, Wait)
	}
	if o != nil {
		p.block(v, Wait, o)
		return
	}
	p.decide(v, Grant, at.node, at.reason)
	p.occupy(u.group, at.node)
	p.load[at.node]++
}

// awaited returns an obstacle unless each service that the unit comes after has
// a unit on some node with one of the given actions, or runs in maintenance.
func (p *planner) awaited(u *Unit, node string, fine ...Action) *Obstacle {
	for _, s := range u.after {
		ready := slices.ContainsFunc(p.needs(s, node), func(other *Unit) bool {
			d, hold := p.decisions[other.Name], p.service(other).Hold
			if d.Action == Wait {
				return slices.Contains(fine, Wait) && d.Node != "" && d.Obstacle.Cause == CauseDependency
			}
			return slices.Contains(fine, d.Action) || d.Action == Unmanaged && hold.Running
		})
		if !ready {
			return obstacle(CauseDependency, "it comes after %s, which is not running", s.Name).run("why %s", s.Name)
		}
	}
	return nil
}

// orderStops holds a stop back until what comes after the service has stopped.
func (p *planner) orderStops() {
	stopping := map[*Unit]bool{}
	for _, u := range slices.Backward(p.order) {
		d := p.decisions[u.Name]
		if d.Action != Stop && !stopping[u] {
			continue
		}
		for _, s := range u.after {
			for _, other := range p.needs(s, d.Node) {
				if first := p.decisions[other.Name]; first.Action == Stop && p.service(other).Hold.Running {
					first.Action, first.Reason = Keep, first.Reason+"; "+u.Name+" stops first"
					stopping[other] = true
				}
			}
		}
	}
}
