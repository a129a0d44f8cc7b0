package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/config"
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
	var shared []string
	if len(g.units) > 1 {
		shared = g.sharedNodes()
	}
	moveTo, pinned := "", false
	for _, u := range g.units {
		v := p.service(u)
		if v.Held() && (anchor == nil || p.weight(u, shared) > p.weight(anchor, shared)) {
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
		if m := p.state.Member(at.node); at.leave != "" || !m.Up() || m.Presence != ledger.Present {
			at.obstacle = obstacle(CauseDependency, "it runs with %s, which has yet to leave %s", anchor.Name, at.node).run("why %s", anchor.Name)
		}
	}
	at.withdraw = withdraw
	return at
}

// sharedNodes returns the nodes that allow the whole group.
func (g *group) sharedNodes() []string {
	nodes := slices.Clone(g.units[0].Nodes)
	for _, u := range g.units[1:] {
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return !slices.Contains(u.Nodes, node) })
	}
	return nodes
}

// weight says which held unit the rest of its group should join: one that may
// not be touched, else the data, which is the hardest to move, else one on a
// node that allows them all.
func (p *planner) weight(u *Unit, shared []string) int {
	v := p.service(u)
	switch {
	case p.state.Unmanaged(v):
		return 3
	case u.Replicated():
		return 2
	case slices.Contains(shared, v.Hold.Node):
		return 1
	}
	return 0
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
		} else if other := p.shutOut(u, node); other != nil {
			reason = fmt.Sprintf("it makes room for %s, which it is kept apart from and which can run nowhere else", other.Name)
		}
	}
	if s := g.units[0].Service; s.Everywhere && p.state.Member(node).Drained && !p.reliedOn(s, node) ||
		reason != "" && p.canLeave(g, node) {
		return reason
	}
	return ""
}

// shutOut returns a unit that is down only because u's group has the node, or nil.
func (p *planner) shutOut(u *Unit, node string) *Unit {
	held := func(u *Unit) bool { return p.service(u).Held() }
	for _, other := range u.apart {
		if held(other) || !p.wanted(other) || p.state.Unmanaged(p.service(other)) ||
			slices.ContainsFunc(other.group.units, held) || len(p.candidates(other.group)) > 0 {
			continue
		}
		p.gone = u.group
		o := p.bars(other.group, node, automatic)
		if p.gone = nil; o == nil {
			return other
		}
	}
	return nil
}

// reliedOn reports whether the node holds anything that runs with or after its
// instance of the service.
func (p *planner) reliedOn(s *config.Service, node string) bool {
	return slices.ContainsFunc(p.order, func(u *Unit) bool {
		return (slices.Contains(u.beside, s) || slices.Contains(u.after, s)) && p.service(u).Hold.Node == node
	})
}

// canLeave reports whether some other node could take the group.
func (p *planner) canLeave(g *group, node string) bool {
	return slices.ContainsFunc(p.candidates(g), func(other string) bool { return other != node })
}

// candidates returns the nodes that could take the group. A service that many
// are kept apart from is asked about often, so the answer is remembered.
func (p *planner) candidates(g *group) []string {
	nodes, known := p.room[g]
	if known {
		return nodes
	}
	for _, node := range g.units[0].Nodes {
		if p.bars(g, node, automatic) == nil {
			nodes = append(nodes, node)
		}
	}
	p.room[g] = nodes
	return nodes
}

// occupy takes the node, just granted to the group, from the remembered
// candidates of all that are kept apart from it.
func (p *planner) occupy(g *group, node string) {
	for _, u := range g.units {
		for _, other := range u.apart {
			if nodes, known := p.room[other.group]; known && p.wanted(u) && p.wanted(other) {
				p.room[other.group] = slices.DeleteFunc(nodes, func(n string) bool { return n == node })
			}
		}
	}
}

// choose finds the node for a group of which nothing is held.
func (p *planner) choose(g *group, moveTo string) placement {
	nodes := slices.Clone(p.candidates(g))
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

	best := wishes[nodes[0]]
	at := placement{node: best.node, reason: best.reason(len(nodes))}
	if i := slices.IndexFunc(nodes, func(n string) bool { return wishes[n].crowds }); i > 0 && !best.ordered {
		at.reason = fmt.Sprintf("%s was left for a service that it is kept apart from", nodes[i])
	}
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
	crowds                    bool // a service that is kept apart from the group can run nowhere else
	preferred                 int  // its place in `prefer`, or unpreferred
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
		w.crowds = w.crowds || p.wanted(u) && slices.ContainsFunc(u.apart, func(other *Unit) bool {
			return !p.service(other).Held() && p.confined(other, node) && slices.Contains(p.candidates(other.group), node)
		})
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
	return []int{first(w.ordered), first(!w.accused), first(!w.crowds), first(w.resumes), w.preferred, first(w.last), w.load}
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
