package plan

import (
	"cmp"
	"slices"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

// purpose is why a node is being considered.
type purpose int

const (
	automatic  purpose = iota
	byOperator         // past failures do not count
	resident           // the group is there already, drained or not
)

// bars returns why the group cannot be given to the node, or nil.
func (p *planner) bars(g *group, node string, why purpose) *Obstacle {
	for _, u := range g.units {
		if p.wanted(u) {
			if o := p.barsUnit(u, node, why); o != nil {
				return o
			}
		}
	}
	return nil
}

func (p *planner) barsUnit(u *Unit, node string, why purpose) *Obstacle {
	v, m := p.service(u), p.state.Member(node)
	if !slices.Contains(u.Nodes, node) {
		return obstacle(CauseNotAllowed, "%s is not allowed there", u.Name).advise("add %s to the service's `nodes`, and apply the file", node)
	}
	if m == nil {
		return obstacle(CauseAbsent, "it has no vote yet").advise("start picketd on %s", node)
	}
	if err := p.state.MayHold(m); err != nil && m.Up() && m.Presence == ledger.Present {
		return obstacle(CauseAbsent, "%v", err).advise("wait; this passes by itself")
	} else if err != nil {
		return obstacle(CauseAbsent, "%v", err).advise("bring %s back, with picketd running", node)
	}
	if err := v.MayServe(node); err != nil {
		return staleObstacle(v, node, err)
	}
	if m.Drained && why != resident {
		return obstacle(CauseDrained, "it is drained").run("undrain %s", node)
	}
	if _, watchdog := p.Devices(node); watchdog != nil && m.Watchdog == 0 {
		return obstacle(CauseWatchdog, "its watchdog is not armed").advise("run `picket doctor` on %s", node)
	}
	if o := cmp.Or(p.conflict(u, node, false), unready(u, v, node)); o != nil {
		return o
	}
	if why == byOperator || node == v.MoveTo {
		return nil
	}
	if f, failed := v.Failures[node]; failed {
		return obstacle(CauseFailed, "%s failed there: %s", u.Name, f.Reason).run("clear %s", u.Service.Name).
			advise("mend the cause; Picket tries again by itself, ever more slowly")
	}
	if v.Lost && node != v.Last && len(v.Failovers) >= u.Service.MaxFailovers {
		return obstacle(CauseLimit, "%s has reached its limit of failovers (%d within %s)", u.Name, len(v.Failovers), config.Short(u.Service.FailoverWindow)).
			run("clear %s", u.Service.Name).advise("find the cause with `picket history`")
	}
	return nil
}

// conflict applies the rules that concern other services on the node. Of two
// that are there already and must part, the later by name yields if it can.
func (p *planner) conflict(u *Unit, node string, held bool) *Obstacle {
	for _, other := range u.apart {
		if other.group == p.gone {
			continue
		}
		there := p.service(other).Hold.Node == node || p.wanted(other) && p.granted(other.group, node)
		if other.Service.Everywhere && other.Nodes[0] == node && p.wanted(other) ||
			there && (!held || other.Name < u.Name || p.confined(other, node)) {
			return obstacle(CauseApart, "%s is kept apart from %s, which runs there", u.Name, other.Service.Name).
				run("stop %s", other.Service.Name).advise("bring another node back, or give up the other service")
		}
	}
	for _, s := range u.beside {
		other := p.units[s.Name+"@"+node]
		if other == nil || !p.wanted(other) || p.service(other).Failures[node] != (ledger.Failure{}) {
			return obstacle(CauseDependency, "%s runs with %s, which does not run there", u.Name, s.Name).run("why %s", s.Name)
		}
	}
	return nil
}

// granted reports whether this plan gives any of the group to the node.
func (p *planner) granted(g *group, node string) bool {
	return slices.ContainsFunc(g.units, func(u *Unit) bool {
		d := p.decisions[u.Name]
		return d.Action == Grant && d.Node == node
	})
}

// confined reports whether the unit should run, and can only do so on the node.
func (p *planner) confined(u *Unit, node string) bool {
	v := p.service(u)
	if p.state.Unmanaged(v) {
		return v.Hold.Node == node
	}
	return p.wanted(u) && slices.Contains(u.Nodes, node) && !p.canLeave(u.group, node)
}
