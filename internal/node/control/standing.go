package control

import (
	"maps"
	"slices"

	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/resources"
)

// leave is a clean shutdown.
type leave struct {
	asked bool
	alone bool // nobody answers, so it stops everything unbidden
	done  bool
}

// Leave begins a clean shutdown: services are handed over, and then Left holds.
func (c *Controller) Leave() { c.leave.asked, c.dirty = true, true }

// Left reports whether the daemon may exit.
func (c *Controller) Left() bool {
	return c.leave.asked && (c.leave.done || (c.model == nil || c.self == nil) && c.allStopped())
}

// judgeStanding decides whether this boot may act under the ledger's incarnation.
// Once it may not, only a Join mends that, so that none is overtaken by a start.
func (c *Controller) judgeStanding() {
	m := c.self
	c.joined = m.Boot == c.Memory.Boot && m.Incarnation > c.Memory.Void && !m.Condemned() &&
		// Nobody takes over before an operator's fence is done, so it serves out its lease.
		(!m.Expelled() || m.AwaitsForcedFence(m.Boot)) &&
		(m.Presence == ledger.Present || c.joined && c.leave.asked)
	if !c.joined && c.Memory.Void < m.Incarnation {
		c.Memory.Void, c.unsaved = m.Incarnation, true
	}
	if c.leave.asked && !c.leave.alone {
		unheard := !c.majority || m.Presence == ledger.Present || c.lagging
		c.leave.alone = unheard && (!c.leased || c.lasted(2*c.tolerance(), "unheard", "", 0))
	}
}

// allStopped reports whether everything that Picket manages is verified stopped.
func (c *Controller) allStopped() bool {
	for _, l := range c.services {
		if l.goal.Role != resources.RoleUnmanaged && (l.goal.Role != resources.RoleOff || !l.reached) {
			return false
		}
	}
	return true
}

// standingOps returns what the ledger has yet to learn of this node itself.
func (c *Controller) standingOps() []ledger.Op {
	m := c.self
	var ops []ledger.Op
	if op, stuck := c.stuckOp(); stuck {
		ops = append(ops, op)
	}
	if c.leave.asked {
		return append(ops, c.leaveOps()...)
	}
	if !c.joined {
		if c.allStopped() && !m.AwaitsForcedFence(c.Memory.Boot) {
			ops = append(ops, c.joinOp())
		}
		return ops
	}
	if timeout, due := c.timeoutToRecord(); due {
		ops = append(ops, ledger.Armed{Incarnation: m.Incarnation, Revision: c.revision, Timeout: timeout})
	}
	if since, clean := c.probed(); clean && since > m.Probed {
		ops = append(ops, ledger.Probed{Incarnation: m.Incarnation, Index: since})
	}
	return ops
}

func (c *Controller) joinOp() ledger.Join {
	op := ledger.Join{After: c.self.Incarnation, Boot: c.Memory.Boot, Identity: c.Identity}
	if since, clean := c.probed(); clean {
		op.Probed = since
	}
	for _, v := range c.state.Services {
		if v.Hold.Node == c.name && c.state.Unmanaged(v) {
			op.Kept = append(op.Kept, v.Name)
		}
	}
	return op
}

// probed returns the entry that services wait for nodes to have probed, and
// whether this node runs only what it holds, as now defined.
func (c *Controller) probed() (since ledger.Index, clean bool) {
	for _, v := range c.state.Services {
		since = max(since, v.Since)
		l := c.services[v.Name]
		switch mine := v.Hold.Node == c.name; {
		case l.inactive():
		case mine && (v.Retired || v.Hold.Digest != v.Digest):
			return 0, false
		case !mine && !c.state.Unmanaged(v) && (!v.TokenOnly || l.stopFailed == ""):
			return 0, false
		}
	}
	return since, len(c.services) == len(c.state.Services)
}

// stuckOp asks to be fenced over a stop that failed.
func (c *Controller) stuckOp() (ledger.Op, bool) {
	if c.self.Expelled() {
		return nil, false
	}
	for _, v := range c.state.Services {
		l := c.services[v.Name]
		if l.stopFailed == "" || l.goal.Role == resources.RoleUnmanaged {
			continue
		}
		op := ledger.Expel{Target: c.name, Incarnation: c.self.Incarnation, Service: v.Name, Reason: "it could not stop " + v.Name + ": " + l.stopFailed}
		if v.Hold.Node == c.name {
			op.Token = v.Hold.Token
		} else if v.TokenOnly {
			continue // its storage refuses a copy without the token
		}
		return op, true
	}
	return nil, false
}

func (c *Controller) leaveOps() []ledger.Op {
	m := c.self
	step := func(to ledger.Presence) []ledger.Op {
		return []ledger.Op{ledger.Leave{Incarnation: m.Incarnation, To: to}}
	}
	if c.joined && m.Presence == ledger.Present {
		c.leave.done = c.leave.alone && c.allStopped() && (!c.majority || c.lasted(c.tolerance(), "stopped", "", 0))
		return step(ledger.Leaving)
	}
	if !c.allStopped() {
		return nil
	}
	// Its vote may be needed until the others have taken over.
	settled := !slices.ContainsFunc(c.plan, func(d plan.Decision) bool {
		return d.Action == plan.Start || d.Action == plan.Grant || d.Node == c.name && d.Action != plan.Unmanaged ||
			d.Obstacle != nil && d.Obstacle.Cause == plan.CauseComparing
	})
	if !c.joined || !c.majority || c.lasted(2*c.tolerance(), "stopped", "", 1) {
		c.leave.done = true
	}
	if !c.joined || !settled && !c.lasted(c.tolerance(), "stopped", "", 2) {
		return nil
	}
	if m.Presence == ledger.Left {
		c.leave.done = true
		return nil
	}
	return step(ledger.Left)
}

// bowOut lets the others go on without a voter that cannot use the configuration.
func (c *Controller) bowOut() []ledger.Op {
	m := c.self
	if m == nil || m.Incarnation == 0 {
		return nil
	}
	c.Memory.Void, c.unsaved = m.Incarnation, c.unsaved || c.Memory.Void != m.Incarnation
	reason := c.name + " cannot use the configuration"
	// Only the daemons of the boot that joined know what to stop.
	known := m.Boot == c.Memory.Boot
	stopped := known && c.allStopped()
	var ops []ledger.Op
	if stopped && m.Presence != ledger.Left {
		ops = append(ops, ledger.Leave{Incarnation: m.Incarnation, To: ledger.Left})
	}
	for _, v := range c.state.Services {
		switch l := c.services[v.Name]; {
		case v.Hold.Node != c.name:
		case stopped:
			ops = append(ops, ledger.Release{Service: v.Name, Token: v.Hold.Token, Reason: reason})
		case !m.Expelled() && (!known || l != nil && l.stopFailed != ""):
			return []ledger.Op{ledger.Expel{Target: c.name, Incarnation: m.Incarnation, Service: v.Name, Token: v.Hold.Token, Reason: reason}}
		}
	}
	return ops
}

// Troubles returns this node's failed stops, which the ledger may not know of.
func (c *Controller) Troubles() []string {
	var troubles []string
	for _, name := range slices.Sorted(maps.Keys(c.services)) {
		if l := c.services[name]; l.stopFailed != "" {
			troubles = append(troubles, "cannot stop "+name+": "+l.stopFailed+"; Picket keeps trying; stop it by hand, or this node is fenced")
		}
	}
	return troubles
}
