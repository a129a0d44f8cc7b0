package plan

import (
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Model is a configuration, arranged for planning.
type Model struct {
	Config *config.Config
	units  map[string]*Unit
	of     map[string][]*Unit // by configured name
	order  []*Unit            // each after those that it comes after
}

// Unit is what the ledger grants: a service, or one node's instance of a service
// that runs everywhere, which is named SERVICE@NODE.
type Unit struct {
	Name    string
	Service *config.Service
	Nodes   []string // where it may run

	slot   int // numbers the units of a model from zero
	group  *group
	after  []*config.Service
	beside []*config.Service // run everywhere, and must run on its node
	apart  []*Unit
}

// group is the units that share a node.
type group struct {
	units []*Unit
}

// NewModel arranges a checked configuration.
func NewModel(c *config.Config) *Model {
	m := &Model{Config: c, units: map[string]*Unit{}, of: map[string][]*Unit{}}
	for i := range c.Services {
		s := &c.Services[i]
		if !s.Everywhere {
			m.add(&Unit{Name: s.Name, Service: s, Nodes: s.Nodes})
			continue
		}
		for _, node := range s.Nodes {
			m.add(&Unit{Name: s.Name + "@" + node, Service: s, Nodes: []string{node}})
		}
	}
	ordered := map[string]bool{}
	for i := range c.Services {
		m.link(&c.Services[i], ordered)
	}
	return m
}

func (m *Model) add(u *Unit) {
	u.slot, u.group = len(m.units), &group{units: []*Unit{u}}
	m.units[u.Name] = u
	m.of[u.Service.Name] = append(m.of[u.Service.Name], u)
}

// link resolves a service's rules, and puts it in order.
func (m *Model) link(s *config.Service, ordered map[string]bool) {
	if ordered[s.Name] {
		return
	}
	ordered[s.Name] = true
	for _, name := range s.After {
		m.link(m.Config.Service(name), ordered)
	}
	for _, u := range m.of[s.Name] {
		for _, name := range s.After {
			u.after = append(u.after, m.Config.Service(name))
		}
		for _, name := range s.With {
			if other := m.Config.Service(name); other.Everywhere {
				u.beside = append(u.beside, other)
			} else {
				u.group.merge(m.units[name].group)
			}
		}
		for _, name := range s.Apart {
			for _, other := range m.of[name] {
				u.apart, other.apart = append(u.apart, other), append(other.apart, u)
			}
		}
		m.order = append(m.order, u)
	}
}

func (g *group) merge(other *group) {
	if g == other {
		return
	}
	for _, u := range other.units {
		u.group = g
	}
	g.units = append(g.units, other.units...)
}

// Unit returns the unit with the ledger's name, or nil.
func (m *Model) Unit(name string) *Unit { return m.units[name] }

// Units returns the ledger's names for a configured service, or for one unit.
func (m *Model) Units(service string) []string {
	if m.units[service] != nil {
		return []string{service}
	}
	return names(m.of[service])
}

// Together returns the names of the units that move with this one, itself included.
func (u *Unit) Together() []string { return names(u.group.units) }

func names(units []*Unit) []string {
	var list []string
	for _, u := range units {
		list = append(list, u.Name)
	}
	slices.Sort(list)
	return list
}

// Replicated reports whether the unit runs as a standby where it is not active.
func (u *Unit) Replicated() bool { return u.Service.Replication != config.NotReplicated }

// Devices returns the node's levels of devices that another node switches, and
// its watchdog level, if it has one.
func (m *Model) Devices(node string) (levels [][]config.Device, watchdog *config.Device) {
	n := m.Config.Node(node)
	if n == nil {
		return nil, nil
	}
	if last := len(n.Levels) - 1; last >= 0 && n.Levels[last][0].Agent == config.WatchdogAgent {
		return n.Levels[:last], &n.Levels[last][0]
	}
	return n.Levels, nil
}

// LedgerConfig returns the configuration as the ledger keeps it, unsigned.
func (m *Model) LedgerConfig(revision uint64, keyID string) ledger.Config {
	c := ledger.Config{
		Revision: revision, Needs: ledger.BaseVersion, Document: m.Config.Text, KeyID: keyID,
		Tolerance: m.Config.Cluster.Tolerance,
	}
	for _, n := range m.Config.Nodes {
		c.Members = append(c.Members, ledger.MemberSpec{Name: n.Name, Addresses: n.Addresses})
	}
	for _, w := range m.Config.Witness {
		c.Members = append(c.Members, ledger.MemberSpec{Name: w.Name, Addresses: w.Addresses, Witness: true})
	}
	for _, u := range m.order {
		s := u.Service
		c.Services = append(c.Services, ledger.ServiceSpec{
			Name: u.Name, Digest: s.Digest, TokenOnly: s.TokenOnly,
			Guarded: s.Replication >= config.Asynchronous, Lossy: s.Replication == config.Asynchronous,
		})
	}
	slices.SortFunc(c.Members, func(a, b ledger.MemberSpec) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(c.Services, func(a, b ledger.ServiceSpec) int { return strings.Compare(a.Name, b.Name) })
	return c
}
