package control

import (
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Alerts that a node raises although the ledger has no such event.
const (
	Blocked    ledger.EventKind = "blocked"
	NoMajority ledger.EventKind = "no-majority"
)

// raiseAlerts passes news on. The first node speaks for the cluster, and each for
// its own isolation.
func (c *Controller) raiseAlerts() {
	first := c.firstNode("") == c.name
	if first && c.majority && !c.lagging && c.joined {
		c.out.Alerts = append(c.out.Alerts, c.state.Since(c.alerted)...)
	}
	c.alerted = c.state.Index

	was := c.blocked
	c.blocked = nil
	raise := func(speaks bool, e ledger.Event) {
		if c.blocked == nil {
			c.blocked = map[string]bool{}
		}
		if c.blocked[e.Service] = true; speaks && !was[e.Service] {
			c.out.Alerts = append(c.out.Alerts, e)
		}
	}
	if !c.majority {
		if c.lasted(2*c.tolerance(), "minority", "", 0) {
			raise(true, ledger.Event{Kind: NoMajority, Node: c.name, Text: c.name + " does not hear a majority of the voters"})
		}
		return
	}
	for _, d := range c.plan {
		if d.Action == plan.Wait && c.lasted(2*c.tolerance(), "blocked", d.Service, 0) {
			text := d.Reason + "; see `picket why " + d.Service + "`"
			if d.Obstacle.Cause == plan.CauseLimit {
				text += ", and release it with `" + d.Obstacle.Command + "`"
			}
			raise(first, ledger.Event{Kind: Blocked, Service: d.Service, Text: text})
		}
	}
}
