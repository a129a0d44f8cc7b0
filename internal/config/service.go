package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/param"
)

// addressKinds are the kinds of resource whose `address` moves between nodes.
var addressKinds = []string{"ip", "aws-ip"}

func (p *parser) service(at place, name string, table map[string]any) {
	v := p.values(at, table, ServiceKeys, "resource")
	s := Service{
		Name:           name,
		Nodes:          p.allowedNodes(at.in("nodes"), v),
		With:           p.set(at.in("with"), v.List("with")),
		Apart:          p.set(at.in("apart"), v.List("apart")),
		After:          p.set(at.in("after"), v.List("after")),
		Everywhere:     v.Bool("everywhere"),
		TokenOnly:      v.String("protection") == "token",
		KeepRunning:    v.String("on_quorum_loss") == "keep",
		Restarts:       p.count(at, v, "restarts", 0),
		FailureExpiry:  p.period(at, v, "failure_expiry"),
		MaxFailovers:   p.count(at, v, "max_failovers", 1),
		FailoverWindow: p.period(at, v, "failover_window"),
	}
	s.Prefer = append(s.Prefer, v.List("prefer")...)
	for _, node := range p.knownNodes(at.in("prefer"), s.Prefer) {
		if !slices.Contains(s.Nodes, node) {
			p.refuse(at.in("prefer"), node+" is not among the service's nodes", "add it to nodes, or remove it here")
		}
	}
	for _, key := range []string{"prefer", "with", "apart"} {
		if s.Everywhere && len(v.List(key)) > 0 {
			p.refuse(at.in(key), "has no meaning for a service that runs everywhere", "remove it; nodes limits where the instances run")
		}
	}
	for i, entry := range p.entries(at.in("resource"), table["resource"], MaxResources) {
		p.resource(at.in("resource", i), &s, entry)
	}
	s.Digest = p.digest(at, s.Resources)
	if s.KeepRunning {
		p.checkKeep(at.in("on_quorum_loss"), &s)
	}
	p.config.Services = append(p.config.Services, s)
}

// set sorts names and refuses repeats.
func (p *parser) set(at place, names []string) []string {
	sorted := slices.Sorted(slices.Values(names))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			p.refuse(at, fmt.Sprintf("%.80q is listed twice", sorted[i]), "list each name once")
			break
		}
	}
	return slices.Compact(sorted)
}

func (p *parser) allowedNodes(at place, v param.Values) []string {
	if v.Has("nodes") && len(v.List("nodes")) == 0 {
		p.refuse(at, "is empty, so the service could run nowhere", "list its nodes, or remove the key to allow all")
	}
	if nodes := p.knownNodes(at, v.List("nodes")); len(nodes) > 0 {
		return nodes
	}
	return slices.Clone(p.nodeNames)
}

// knownNodes returns, sorted, those of names that are nodes, and refuses the rest.
func (p *parser) knownNodes(at place, names []string) []string {
	return slices.DeleteFunc(p.set(at, names), func(name string) bool {
		switch {
		case p.config.Node(name) != nil:
			return false
		case slices.ContainsFunc(p.config.Witness, func(w Witness) bool { return w.Name == name }):
			p.refuse(at, name+" is a witness, which runs no services", "name only nodes")
		default:
			p.refuseReference(at, "node", name, p.nodeNames)
		}
		return true
	})
}

func (p *parser) refuseReference(at place, section, name string, known []string) {
	remedy := fmt.Sprintf("remove it, or add that %s", section)
	if p.explaining() {
		if suggestion := param.DidYouMean(name, known); suggestion != "" {
			remedy = suggestion
		}
	}
	p.refuse(at, fmt.Sprintf("there is no %s %.80q", section, name), remedy)
}

func (p *parser) checkKeep(at place, s *Service) {
	const why = `"keep" is safe only if every takeover waits for a confirmed power-off, but `
	if s.TokenOnly {
		p.refuse(at, why+`protection = "token" does not`, `use "stop", or protection = "fence"`)
	}
	for _, node := range s.Nodes {
		if slices.ContainsFunc(p.config.Node(node).Levels, hasWatchdog) {
			p.refuse(at, why+"node "+node+" has a watchdog level", `use "stop", remove that level, or leave the node out of nodes`)
		}
	}
}

func (p *parser) resource(at place, s *Service, table map[string]any) {
	v, rest := p.split(at, table, ResourceKeys)
	r := Resource{Name: p.name(at, v, "name"), Kind: v.String("kind")}
	if r.Kind == "" {
		return
	}
	if r.Name == "" {
		r.Name = defaultName(r.Kind, s.Resources)
	}
	if slices.ContainsFunc(s.Resources, func(other Resource) bool { return other.Name == r.Name }) {
		p.refuse(at.in("name"), "the service already has a resource named "+r.Name, "give this one another name")
	}
	values, traits, problems := p.catalog.Resource(r.Kind, rest)
	p.adopt(at, problems)
	r.Values = values
	s.Resources = append(s.Resources, r)
	p.checkTraits(at, s, r, traits)

	if slices.Contains(addressKinds, r.Kind) {
		host, _, _ := strings.Cut(values.String("address"), "/")
		if ip, err := netip.ParseAddr(host); err == nil && p.hosts[ip.Unmap().String()] != "" {
			p.refuse(at.in("address"), fmt.Sprintf("%s is member %s's own address, which must never move", ip, p.hosts[ip.Unmap().String()]), "use an address that no host has")
		}
	}
}

// defaultName gives "ip", then "ip-2".
func defaultName(kind string, earlier []Resource) string {
	number := 1
	for _, r := range earlier {
		if r.Kind == kind {
			number++
		}
	}
	if number == 1 {
		return kind
	}
	return fmt.Sprintf("%s-%d", kind, number)
}

func (p *parser) checkTraits(at place, s *Service, r Resource, t Traits) {
	replicated := t.Replication != NotReplicated
	if s.TokenOnly && (t.NeedsFence || replicated) {
		p.refuse(place{"service", s.Name, "protection"}, fmt.Sprintf("a token cannot stop an old copy of resource %s from doing harm", r.Name), `use protection = "fence"`)
	}
	if s.Everywhere && (t.Exclusive != "" || replicated) {
		p.refuse(place{"service", s.Name, "everywhere"}, fmt.Sprintf("resource %s can be active on only one node", r.Name), "move it to a service of its own, without everywhere")
	}
	if replicated {
		if s.Replication != NotReplicated {
			p.refuse(at, "is the service's second replicated resource, and the two might need different nodes", "move it to a service of its own")
		}
		s.Replication = t.Replication
	}
	for _, thing := range []string{t.Exclusive, t.Local} {
		if other, taken := p.exclusive[thing]; taken {
			p.refuse(at, fmt.Sprintf("%s is already used by %s", thing, other), "give each resource its own")
		} else if thing != "" {
			p.exclusive[thing] = at
		}
	}
}
