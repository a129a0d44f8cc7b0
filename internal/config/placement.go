package config

import (
	"fmt"
	"slices"
	"strings"
)

// nodeSet has one bit for each node, in the order of their names.
type nodeSet uint32

// group is the services that `with` ties to one node.
type group struct {
	services []string
	nodes    nodeSet  // where all of them may run
	apart    []*group // each once
}

// checkPlacement refuses rules that cannot all be met, and makes Apart symmetric.
func (p *parser) checkPlacement() {
	p.dropBadReferences()
	p.checkOrder()
	if len(p.nodeNames) == 0 {
		return
	}
	groups, groupOf := p.groups()
	separate := map[[2]*group]bool{}
	mirrored := map[string][]string{}
	for _, s := range p.config.Services {
		for _, name := range s.Apart {
			mirrored[name] = append(mirrored[name], s.Name)
			own, other := groupOf[s.Name], groupOf[name]
			switch at := (place{"service", s.Name, "apart"}); {
			case own == nil: // refused already
			case other == nil:
				p.refuse(at, name+" runs everywhere, so nothing can keep away from it", "give the two services different nodes instead")
			case own == other:
				p.refuse(at, fmt.Sprintf("%s must be apart from %s, but with ties %s to one node", s.Name, name, list(own.services)), "remove one of the two rules")
			case !separate[[2]*group{own, other}] && own.nodes != 0 && other.nodes != 0:
				separate[[2]*group{own, other}], separate[[2]*group{other, own}] = true, true
				own.apart, other.apart = append(own.apart, other), append(other.apart, own)
			}
		}
	}
	for name, others := range mirrored {
		s := p.config.Service(name)
		s.Apart = slices.Compact(slices.Sorted(slices.Values(append(others, s.Apart...))))
	}
	for _, crowd := range crowds(groups, separate) {
		p.refuseCrowd(crowd)
	}
}

func (p *parser) refuseCrowd(crowd []*group) {
	var names, nodes []string
	var all nodeSet
	for _, g := range crowd {
		names, all = append(names, g.services...), all|g.nodes
	}
	slices.Sort(names)
	for i, node := range p.nodeNames {
		if all&(1<<i) != 0 {
			nodes = append(nodes, node)
		}
	}
	p.refuse(place{"service", names[0], "apart"},
		fmt.Sprintf("%s cannot all keep their apart rules on nodes %s", list(names), list(nodes)), "allow more nodes, or remove an apart rule")
}

func (p *parser) dropBadReferences() {
	var names []string
	for _, s := range p.config.Services {
		names = append(names, s.Name)
	}
	for i := range p.config.Services {
		s := &p.config.Services[i]
		known := func(key string, references []string) []string {
			return slices.DeleteFunc(references, func(name string) bool {
				switch at := (place{"service", s.Name, key}); {
				case name == s.Name:
					p.refuse(at, "names the service itself", "remove it")
				case p.config.Service(name) == nil:
					p.refuseReference(at, "service", name, names)
				default:
					return false
				}
				return true
			})
		}
		s.With, s.Apart, s.After = known("with", s.With), known("apart", s.Apart), known("after", s.After)
	}
}

// checkOrder refuses cycles of `after`.
func (p *parser) checkOrder() {
	const finished = -1
	depth := map[string]int{} // counted from 1 while a service is on the trail
	var trail []string
	var visit func(name string)
	visit = func(name string) {
		trail = append(trail, name)
		depth[name] = len(trail)
		for _, first := range p.config.Service(name).After {
			if depth[first] == 0 {
				visit(first)
			} else if depth[first] != finished && p.explaining() {
				cycle := strings.Join(trail[depth[first]-1:], " after ")
				p.refuse(place{"service", name, "after"}, fmt.Sprintf("makes a cycle, so none could start: %.400s after %s", cycle, first), "remove one of these rules")
			}
		}
		trail, depth[name] = trail[:len(trail)-1], finished
	}
	for _, s := range p.config.Services {
		if depth[s.Name] == 0 {
			visit(s.Name)
		}
	}
}

// groups finds what `with` ties together. A service that runs everywhere is in
// no group: it only limits the nodes of those that name it.
func (p *parser) groups() ([]*group, map[string]*group) {
	tied := map[string][]string{}
	for _, s := range p.config.Services {
		for _, name := range s.With {
			if !s.Everywhere && !p.config.Service(name).Everywhere {
				tied[s.Name], tied[name] = append(tied[s.Name], name), append(tied[name], s.Name)
			}
		}
	}
	var groups []*group
	groupOf := map[string]*group{}
	for _, s := range p.config.Services {
		for _, name := range s.After {
			if first := p.config.Service(name); first.Everywhere && p.nodeSet(first)&p.nodeSet(&s) == 0 {
				p.refuse(place{"service", s.Name, "after"}, name+" has no instance on any of this service's nodes", "give the two a node in common")
			}
		}
		if s.Everywhere || groupOf[s.Name] != nil {
			continue
		}
		g := &group{services: []string{s.Name}}
		groupOf[s.Name] = g
		for i := 0; i < len(g.services); i++ {
			for _, name := range tied[g.services[i]] {
				if groupOf[name] == nil {
					groupOf[name], g.services = g, append(g.services, name)
				}
			}
		}
		p.checkGroup(g)
		groups = append(groups, g)
	}
	return groups, groupOf
}

func (p *parser) checkGroup(g *group) {
	slices.Sort(g.services)
	g.nodes = ^nodeSet(0)
	var at place
	var replicated, involved []string
	for _, name := range g.services {
		s := p.config.Service(name)
		g.nodes &= p.nodeSet(s)
		for _, other := range s.With {
			g.nodes &= p.nodeSet(p.config.Service(other))
			at, involved = place{"service", name, "with"}, append(involved, name, other)
		}
		if s.Replication != NotReplicated {
			replicated = append(replicated, name)
		}
	}
	if g.nodes == 0 {
		slices.Sort(involved)
		p.refuse(at, list(slices.Compact(involved))+" must share a node, but their nodes have none in common", "allow them a common node, or remove a with rule")
	}
	if len(replicated) > 1 {
		p.refuse(at, list(replicated)+" are replicated, and their newest copies might be on different nodes", "tie at most one replicated service to the others")
	}
}

func (p *parser) nodeSet(s *Service) (set nodeSet) {
	for _, node := range s.Nodes {
		i, _ := slices.BinarySearch(p.nodeNames, node)
		set |= 1 << i
	}
	return set
}
