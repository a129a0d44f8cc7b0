package control

import (
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/resources"
)

const (
	progressEvery = time.Second
	notesKept     = 256
)

// releases returns the holds that are given up and verified to be stopped.
func (c *Controller) releases() []ledger.Op {
	if c.self.AwaitsForcedFence(c.self.Boot) {
		return nil
	}
	var ops []ledger.Op
	for _, v := range c.state.Services {
		l := c.services[v.Name]
		if v.Hold.Node != c.name || !l.inactive() {
			continue
		}
		// A node on its way to rejoin hands back what it can, not to wait for the rest.
		if c.joined && !c.leave.alone && c.Memory.GivenUp[v.Name] != v.Hold.Token {
			continue
		}
		if l.release.Token != v.Hold.Token {
			if !c.joined && !c.self.Expelled() {
				continue // its Join says it all
			}
			c.Memory.GivenUp[v.Name], c.unsaved = v.Hold.Token, true
			l.release = ledger.Release{Service: v.Name, Token: v.Hold.Token, Reason: c.name + " has stopped it"}
		}
		ops = append(ops, l.release)
	}
	return ops
}

// claims returns the grants to propose after the ops. They are for the node that
// gains the first, or whose ops make them possible, and for the next if overdue.
func (c *Controller) claims(ops []ledger.Op) []ledger.Op {
	if slices.ContainsFunc(ops, endsHold) {
		if next, err := c.state.Try(c.Member.ID(), ops...); err == nil {
			if claim, due := plan.Next(c.model, next).Claim(next); due {
				return []ledger.Op{claim}
			}
		}
		return nil
	}
	claim, due := c.plan.Claim(c.state)
	if !due || c.awaitsArming(claim) {
		return nil
	}
	turn := slices.Index(c.state.Members, c.self) + 1
	if claim.Grants[0].Node == c.name || c.lasted(time.Duration(turn)*c.Member.Timing().Interval(false), "claim", "", uint64(claim.LastToken)) {
		return []ledger.Op{claim}
	}
	return nil
}

// awaitsArming gives a node that has just joined the time to arm its watchdog, so
// that placement is not left to a race. A takeover does not wait.
func (c *Controller) awaitsArming(claim ledger.Claim) bool {
	arming := func(m *ledger.Member) bool {
		_, watchdog := c.model.Devices(m.Name)
		return m.Up() && watchdog != nil && m.Watchdog == 0 && !c.lasted(c.tolerance(), "arming", m.Name, uint64(m.Incarnation))
	}
	lost := func(g ledger.Grant) bool { return c.state.Service(g.Service).Lost }
	return !slices.ContainsFunc(claim.Grants, lost) && slices.ContainsFunc(c.state.Members, arming)
}

func endsHold(op ledger.Op) bool {
	switch op.(type) {
	case ledger.Release, ledger.Confirm:
		return true
	}
	return false
}

// serviceOps returns what the ledger has yet to learn of this node's services.
func (c *Controller) serviceOps() []ledger.Op {
	var ops []ledger.Op
	add := func(op ledger.Op) {
		if op != nil {
			ops = append(ops, op)
		}
	}
	for _, v := range c.state.Services {
		l := c.services[v.Name]
		if l.goal.Role == resources.RoleActive {
			if l.reached && !v.Hold.Running {
				add(ledger.Started{Service: v.Name, Token: v.Hold.Token, Lineage: l.replica.Lineage})
			}
			add(c.syncOp(v, l))
		}
		if l.goal.Role == resources.RoleStandby {
			add(c.copiedOp(v, l))
		}
	}
	c.notes = slices.DeleteFunc(c.notes, func(n ledger.Note) bool { return n.Number != 0 && n.Number <= c.self.Notes })
	for i := range c.notes {
		c.notes[i].Number = c.self.Notes + uint64(i) + 1
		add(c.notes[i])
	}
	return ops
}

func (c *Controller) syncOp(v *ledger.Service, l *service) ledger.Op {
	op := ledger.Sync{Service: v.Name, Token: v.Hold.Token, Version: v.SyncVersion, Standbys: v.Standbys()}
	switch {
	case !v.Guarded:
		return nil
	case v.SyncVersion <= l.doubt:
		return op
	case l.synced == nil || l.synced.SyncVersion != v.SyncVersion:
		return nil
	}
	op.Standbys = l.synced.Standbys
	if len(op.Standbys) > 0 || c.model.Unit(v.Name).Service.Replication != config.Strict {
		return op
	}
	// A strict holder commits nothing alone, so its last standby stays current
	// while it is away. It is let go once one is there to be rebuilt or waited for.
	back := slices.ContainsFunc(l.goal.Sync.Wanted, func(node string) bool { return c.target(node).reachable })
	if back && c.lasted(c.tolerance(), "strict", v.Name, v.SyncVersion) {
		return op
	}
	return nil
}

func (c *Controller) copiedOp(v *ledger.Service, l *service) ledger.Op {
	recorded, known := v.Replicas[c.name]
	if l.progress != "" && c.reached(l.told.Add(progressEvery)) {
		// A copy that is being worked on can be neither compared nor promoted.
		l.replica = &ledger.Replica{Empty: recorded.Empty, Lineage: recorded.Lineage, Detail: l.progress}
		l.progress, l.told = "", c.now
	}
	if l.replica == nil || known && recorded == *l.replica {
		return nil
	}
	return ledger.Copied{Service: v.Name, Incarnation: c.self.Incarnation, Digest: v.Digest, Replica: *l.replica}
}

func (c *Controller) note(service, text string) {
	if len(c.notes) < notesKept {
		c.notes = append(c.notes, ledger.Note{Service: service, Text: text})
	}
}
