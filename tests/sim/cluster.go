package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
)

// Cluster returns a configuration with a BMC on each node, and no services.
func Cluster(tolerance time.Duration, nodes, witnesses []string) *config.Config {
	c := &config.Config{Cluster: config.Cluster{
		Name: "sim", Tolerance: tolerance, MaxFences: 4, FenceWindow: 20 * tolerance, CheckInterval: 5 * tolerance,
	}}
	for _, name := range nodes {
		c.Nodes = append(c.Nodes, node(name))
	}
	for _, name := range witnesses {
		c.Witness = append(c.Witness, config.Witness{Name: name, Addresses: []string{name}})
	}
	return c
}

func node(name string) config.Node {
	return config.Node{Name: name, Addresses: []string{name}, Levels: [][]config.Device{{{Agent: "ipmi", Digest: "bmc of " + name}}}}
}

func watchdogLevel(timeout time.Duration) []config.Device {
	return []config.Device{{Agent: config.WatchdogAgent, Values: param.Values{"timeout": timeout}}}
}

// AddService adds a service that may run on every node, and returns it for
// changes until the next is added.
func AddService(c *config.Config, name string) *config.Service {
	t := c.Cluster.Tolerance
	s := config.Service{Name: name, Digest: name, Nodes: nodeNames(c), FailureExpiry: 8 * t, MaxFailovers: 5, FailoverWindow: 10 * t}
	i, _ := slices.BinarySearchFunc(c.Services, name, func(s config.Service, name string) int { return slices.Compare([]string{s.Name}, []string{name}) })
	c.Services = slices.Insert(c.Services, i, s)
	return &c.Services[i]
}

func nodeNames(c *config.Config) []string {
	var names []string
	for _, n := range c.Nodes {
		names = append(names, n.Name)
	}
	return names
}

func names(prefix string, n int) []string {
	var list []string
	for i := range n {
		list = append(list, fmt.Sprint(prefix, i+1))
	}
	return list
}

// randomCluster has 3 to 9 voters, mostly 3, and a mix of every kind of service.
func randomCluster(w *World) *config.Config {
	shape := pick(w, [][2]int{{2, 1}, {2, 1}, {3, 0}})
	if w.chance(0.12) {
		shape = pick(w, [][2]int{{3, 1}, {3, 1}, {3, 2}, {4, 1}})
	} else if w.chance(0.01) {
		shape = [2]int{5 + w.rng.IntN(3), 1 + w.rng.IntN(2)}
	}
	// The shortest leaves the least margin, and has the fewest heartbeats to simulate.
	tolerance := 100 * time.Millisecond
	if w.chance(0.05) {
		tolerance = pick(w, []time.Duration{200 * time.Millisecond, 500 * time.Millisecond, 3 * time.Second})
	}
	c := Cluster(tolerance, names("n", shape[0]), names("w", shape[1]))
	watchdogs, outlets := w.chance(0.1), w.chance(0.2)
	for i := range c.Nodes {
		n := &c.Nodes[i]
		if outlets {
			n.Levels = append(n.Levels, []config.Device{{Agent: "pdu", Digest: "outlet of " + n.Name}})
		}
		if watchdogs {
			n.Levels = append(n.Levels[:w.rng.IntN(len(n.Levels)+1)], watchdogLevel(3*tolerance))
		}
	}
	AddService(c, "web").Prefer = []string{"n1"}
	if w.chance(0.6) {
		AddService(c, "db").Replication = pick(w, []config.Replication{config.Synchronous, config.Synchronous, config.Strict, config.Asynchronous})
		if w.chance(0.3) {
			c.Service("web").After = []string{"db"}
		}
		if w.chance(0.3) {
			c.Service("web").With = []string{"db"}
		}
	}
	if w.chance(0.2) {
		AddService(c, "jobs").TokenOnly = true
	}
	if !watchdogs && w.chance(0.15) {
		AddService(c, "kept").KeepRunning = true
	}
	if w.chance(0.1) {
		AddService(c, "agent").Everywhere = true
	}
	if w.chance(0.1) {
		AddService(c, "other").Apart = []string{"web"}
		c.Service("web").Apart = []string{"other"}
	}
	return c
}

// edited returns a copy of the configuration that shares nothing that is edited.
func edited(c *config.Config) *config.Config {
	next := *c
	next.Nodes, next.Witness, next.Services = slices.Clone(c.Nodes), slices.Clone(c.Witness), slices.Clone(c.Services)
	return &next
}
