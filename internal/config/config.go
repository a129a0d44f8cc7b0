// Package config reads and checks Picket's configuration and key files. It
// links no agent or resource code: a Catalog speaks for those.
package config

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// Config is a checked configuration, with defaults filled in.
type Config struct {
	Text     string // the file as written
	Digest   string // the same for files that mean the same
	Cluster  Cluster
	Nodes    []Node // sorted by name, as are the next two
	Witness  []Witness
	Services []Service
	Alerts   []Alert
}

// Cluster is the [cluster] table.
type Cluster struct {
	Name      string
	KeyFile   string
	Tolerance time.Duration
	HTTP      string // where each node's read-only listener binds; empty for none
	// A node fenced MaxFences times within FenceWindow stays off.
	MaxFences     int
	FenceWindow   time.Duration
	CheckInterval time.Duration // between checks of a fence device
}

// Node is a host that votes and may run services.
type Node struct {
	Name      string
	Addresses []string   // host:port, one per link
	Levels    [][]Device // in the order they are tried
	StayOff   bool       // after_fence = "off"
}

// Device is one [[node.NAME.fence]] entry.
type Device struct {
	Agent  string
	Values param.Values
	Digest string // changes with the agent or any value
	Entry  int    `json:"-"` // among the node's entries in the file, from 1; in no digest
}

// Witness is a host that only votes.
type Witness struct {
	Name      string
	Addresses []string
}

// Service is a [service.NAME] table.
type Service struct {
	Name       string
	Resources  []Resource
	Digest     string   // changes with the resources, and with nothing else
	Nodes      []string // where it may run, sorted; all nodes unless limited
	Prefer     []string // where it starts, best first
	With       []string // services on the same node
	Apart      []string // services never on the same node
	After      []string // services that start first
	Everywhere bool     // one instance on each of Nodes

	TokenOnly   bool // protection = "token"
	KeepRunning bool // on_quorum_loss = "keep"
	Replication Replication

	Restarts      int           // in place, before it moves
	FailureExpiry time.Duration // how long it avoids a node where it failed
	// It stays put after MaxFailovers automatic moves within FailoverWindow.
	MaxFailovers   int
	FailoverWindow time.Duration
}

// Resource is one [[service.NAME.resource]] entry.
type Resource struct {
	Name   string // `name`, else the kind, numbered from the second of that kind
	Kind   string
	Values param.Values
}

// Replication says how the copies of a service's data relate.
type Replication int

// The kinds of replication, as in package resources.
const (
	NotReplicated Replication = iota
	Scored
	Asynchronous
	Synchronous
	Strict
)

// Alert is an [[alert]] entry: a command, or a webhook given by URL or by a
// file that holds one.
type Alert struct {
	Command      []string
	URL, URLFile string
	Timeout      time.Duration
}

// Traits are what the cluster must know of a configured resource.
type Traits struct {
	Replication Replication
	NeedsFence  bool   // a token cannot protect it
	Exclusive   string // no two resources may share it
	Local       string // like Exclusive, but every node has its own
}

// Catalog checks the tables that belong to agents and resources. It does no
// I/O, so every host reaches the same result. Keys in problems are relative to
// the table.
type Catalog interface {
	Device(agent string, table map[string]any) (param.Values, []param.Problem)
	Resource(kind string, table map[string]any) (param.Values, Traits, []param.Problem)
}

// Node returns the node of that name, or nil.
func (c *Config) Node(name string) *Node {
	return find(c.Nodes, name, func(n *Node) string { return n.Name })
}

// Service returns the service of that name, or nil.
func (c *Config) Service(name string) *Service {
	return find(c.Services, name, func(s *Service) string { return s.Name })
}

// Addresses returns the addresses of every node and witness, by name.
func (c *Config) Addresses() map[string][]string {
	all := make(map[string][]string, len(c.Nodes)+len(c.Witness))
	for _, n := range c.Nodes {
		all[n.Name] = slices.Clone(n.Addresses)
	}
	for _, w := range c.Witness {
		all[w.Name] = slices.Clone(w.Addresses)
	}
	return all
}

func find[T any](sorted []T, name string, nameOf func(*T) string) *T {
	i, found := sort.Find(len(sorted), func(i int) int { return strings.Compare(name, nameOf(&sorted[i])) })
	if !found {
		return nil
	}
	return &sorted[i]
}
