package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/picket-ha/picket/quorum/ledger"
)

// placement is where a group belongs.
type placement struct {
	node     string
	reason   string
	leave    string    // why its held units must stop, so that it can move
	obstacle *Obstacle // why its free units cannot be granted
	withdraw string    // why the operator's move is off
}

func (p *planner) place(g *group) placement {
	at, done := p.placed[g]
	if !done {
		at = p.placeAnew(g)
		p.placed[g] = at
	}
	return at
}

func (p *planner) placeAnew(g *group) placement {
	var anchor *Unit
	moveTo, pinned := "", false
	for _, u := range g.units {
		v := p.service(u)
		// Data is the hardest to move, so the rest follows it.
		if v.Held() && (anchor == nil || u.Replicated()) {
			anchor = u
		}
		pinned = pinned || v.Held() && p.state.Unmanaged(v)
		if p.wanted(u) {
			moveTo = cmp.Or(moveTo, v.MoveTo)
		}
	}
	withdraw := ""
	if moveTo != "" {
		if o := p.bars(g, moveTo, byOperator); o != nil {
			withdraw, moveTo = moveTo+": "+o.Reason, ""
		}
	}

	var at placement
	if anchor == nil {
		at = p.choose(g, moveTo)
	} else {
		at = placement{node: p.service(anchor).Hold.Node, reason: "it runs with " + anchor.Name}
		if !pinned {
			at.leave = p.reasonToLeave(g, at.node, moveTo)
		}
		if at.leave != "" || !p.state.Member(at.node).Up() {
			at.obstacle = obstacle(CauseDependency, "it runs with %s, which has yet to leave %s", anchor.Name, at.node).run("why %s", anchor.Name)
		}
	}
	at.withdraw = withdraw
	return at
}

// reasonToLeave returns why a held group should move. Short of an order, it
// moves only if there is somewhere to go.
func (p *planner) reasonToLeave(g *group, node, moveTo string) string {
	if moveTo != "" && moveTo != node {
		return "an operator moves it to " + moveTo
	}
	reason := ""
	if p.state.Member(node).Drained {
		reason = node + " is drained"
	}
	for _, u := range g.units {
		if !p.wanted(u) {
			continue
		}
		if !p.service(u).Held() {
			if o := p.barsUnit(u, node, resident); o != nil && o.Cause != CauseAbsent && o.Cause != CauseWatchdog {
				reason = fmt.Sprintf("it runs with %s, which cannot run on %s: %s", u.Name, node, o.Reason)
			}
		} else if o := p.conflict(u, node, true); o != nil {
			reason = o.Reason
		}
	}
	if reason != "" && (g.units[0].Service.Everywhere && p.state.Member(node).Drained || len(p.candidates(g, node)) > 0) {
		return reason
	}
	return ""
}

func (p *planner) candidates(g *group, except string) []string {
	var nodes []string
	for _, node := range g.units[0].Nodes {
		if node != except && p.bars(g, node, automatic) == nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// choose finds the node for a group of which nothing is held.
func (p *planner) choose(g *group, moveTo string) placement {
	nodes := p.candidates(g, "")
	if moveTo != "" && !slices.Contains(nodes, moveTo) {
		nodes = append(nodes, moveTo)
	}
	if len(nodes) == 0 {
		return placement{obstacle: p.noNode(g)}
	}
	wishes := make(map[string]wish, len(nodes))
	for _, node := range nodes {
		wishes[node] = p.wish(g, node, moveTo)
	}
	slices.SortStableFunc(nodes, func(a, b string) int { return slices.Compare(wishes[a].rank(), wishes[b].rank()) })

	at := placement{node: nodes[0], reason: wishes[nodes[0]].reason(len(nodes))}
	for _, u := range g.units {
		if u.Replicated() && p.wanted(u) {
			return p.chooseCopy(u, nodes, at)
		}
	}
	return at
}

// wish is how much a group wants a node.
type wish struct {
	node                      string
	ordered, accused, resumes bool
	preferred                 int // its place in `prefer`, or unpreferred
	last                      bool
	load                      int
}

const unpreferred = 1 << 10

func (p *planner) wish(g *group, node, moveTo string) wish {
	w := wish{node: node, ordered: node == moveTo, preferred: unpreferred, load: p.load[node]}
	for _, a := range p.state.Member(node).Accusations {
		w.accused = w.accused || a.Standing
	}
	for _, u := range g.units {
		if i := slices.Index(u.Service.Prefer, node); i >= 0 {
			w.preferred = min(w.preferred, i)
		}
		if v := p.service(u); v.Last == node {
			w.last, w.resumes = true, w.resumes || !v.Lost
		}
	}
	return w
}

// rank sorts the best node first.
func (w wish) rank() []int {
	first := func(b bool) int {
		if b {
			return 0
		}
		return 1
	}
	return []int{first(w.ordered), first(!w.accused), first(w.resumes), w.preferred, first(w.last), w.load}
}

func (w wish) reason(choices int) string {
	switch {
	case w.ordered:
		return "an operator moved it to " + w.node
	case choices == 1:
		return w.node + " was the only node that could take it"
	case w.resumes, w.last && w.preferred == unpreferred:
		return "it last ran on " + w.node
	case w.preferred != unpreferred:
		return w.node + " was the most preferred node that could take it"
	}
	return w.node + " ran the fewest services"
}

// noNode explains every node, and offers the remedy that costs least.
func (p *planner) noNode(g *group) *Obstacle {
	cheapest := []Cause{CauseDrained, CauseLimit, CauseFailed, CauseDependency, CauseWatchdog, CauseUnready, CauseApart, CauseStale, CauseAbsent, CauseNotAllowed}
	var best *Obstacle
	var reasons []string
	for _, node := range g.units[0].Nodes {
		o := p.bars(g, node, automatic)
		reasons = append(reasons, node+": "+o.Reason)
		if best == nil || slices.Index(cheapest, o.Cause) < slices.Index(cheapest, best.Cause) {
			best = o
		}
	}
	best.Reason = "no node can take it: " + strings.Join(reasons, "; ")
	return best
}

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
	if err := p.state.MayHold(m); err != nil {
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
		return obstacle(CauseLimit, "%s has failed over %d times within %v, which is its limit", u.Name, len(v.Failovers), u.Service.FailoverWindow).
			run("clear %s", u.Service.Name).advise("find the cause with `picket history`")
	}
	return nil
}

// conflict applies the rules that concern other services on the node. Of two
// that are there already and must part, the later by name yields.
func (p *planner) conflict(u *Unit, node string, held bool) *Obstacle {
	for _, other := range u.apart {
		d := p.decisions[other.Name]
		there := p.service(other).Hold.Node == node || d.Action == Grant && d.Node == node
		if other.Service.Everywhere && other.Nodes[0] == node && p.wanted(other) ||
			there && (!held || other.Name < u.Name) {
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
