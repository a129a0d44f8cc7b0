package config

import (
	"math/bits"
	"slices"
)

// searchBudget bounds the search for a placement, which is graph colouring.
// Rules too tangled to decide within it are accepted.
const searchBudget = 1_000_000

func (s nodeSet) size() int { return bits.OnesCount32(uint32(s)) }

// crowds returns sets of groups that cannot all keep apart on their nodes.
func crowds(groups []*group, separate map[[2]*group]bool) [][]*group {
	var found [][]*group
	search := placer{chosen: map[*group]nodeSet{}, budget: searchBudget}
	for _, tangle := range tangles(groups) {
		if clique := outnumbering(tangle, separate); clique != nil {
			found = append(found, clique)
		} else if !search.place(tangle) {
			found = append(found, tangle)
		}
	}
	return found
}

// tangles sets aside each group with more nodes than rivals, which can always be
// placed last, and returns the connected parts of what is left.
func tangles(groups []*group) [][]*group {
	done, gone := map[*group]bool{}, map[*group]int{}
	for queue := slices.Clone(groups); len(queue) > 0; queue = queue[1:] {
		g := queue[0]
		if done[g] || len(g.apart) > 0 && len(g.apart)-gone[g] >= g.nodes.size() {
			continue
		}
		done[g] = true
		for _, rival := range g.apart {
			gone[rival]++
		}
		queue = append(queue, g.apart...)
	}
	var all [][]*group
	for _, g := range groups {
		if done[g] {
			continue
		}
		done[g] = true
		tangle := []*group{g}
		for i := 0; i < len(tangle); i++ {
			for _, rival := range tangle[i].apart {
				if !done[rival] {
					done[rival], tangle = true, append(tangle, rival)
				}
			}
		}
		all = append(all, tangle)
	}
	return all
}

// outnumbering looks for mutually apart groups with fewer nodes than groups: the
// usual mistake, and the slowest for a search to prove.
func outnumbering(tangle []*group, separate map[[2]*group]bool) []*group {
	for _, g := range tangle {
		clique, nodes := []*group{g}, g.nodes
		for _, rival := range g.apart {
			if slices.ContainsFunc(clique, func(member *group) bool { return !separate[[2]*group{member, rival}] }) {
				continue
			}
			if clique, nodes = append(clique, rival), nodes|rival.nodes; len(clique) > nodes.size() {
				return clique
			}
		}
	}
	return nil
}

type placer struct {
	chosen map[*group]nodeSet
	budget int
}

// place is false only if it has tried everything.
func (p *placer) place(groups []*group) bool {
	if len(groups) == 0 || p.budget <= 0 {
		return true
	}
	g := groups[0]
	p.budget -= len(g.apart)
	free := g.nodes
	for _, rival := range g.apart {
		free &^= p.chosen[rival]
	}
	for ; free != 0; free &= free - 1 {
		if p.chosen[g] = free & -free; p.place(groups[1:]) {
			return true
		}
	}
	delete(p.chosen, g)
	return false
}
