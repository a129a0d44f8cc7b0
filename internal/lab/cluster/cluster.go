// Package cluster runs the real Picket daemons in a lab, set up as an operator
// would: with the picket command, at the default paths.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// Where things are on every member.
const (
	ConfigDir    = "/etc/picket"
	ConfigFile   = ConfigDir + "/picket.toml"
	KeyFile      = ConfigDir + "/cluster.key"
	PasswordFile = ConfigDir + "/bmc.password"
	StateDir     = "/var/lib/picket"
	WitnessDir   = ConfigDir + "/witness"
)

var memberDisks = []string{ConfigDir, StateDir}

// The programs that must be among the lab's Options.Programs.
const (
	Command       = "picket"
	Daemon        = "picketd"
	WitnessDaemon = "picket-witness"
)

// Options describe a cluster. The zero value is nodes a and b and witness w,
// with ipmi_sim and the default tolerance.
type Options struct {
	Nodes     []string
	NoWitness bool
	Tolerance time.Duration
	Firmware  bmc.Firmware
	IPv6      bool     // members talk over IPv6, which the lab must have
	Disks     []string // for each node, besides ConfigDir and StateDir
}

// Cluster is a set of lab hosts and the configuration they will get. Change its
// text, and that of its nodes, between New and Start.
type Cluster struct {
	Lab     *lab.Lab
	Nodes   []*Node
	Witness *lab.Host // nil with NoWitness
	Client  *lab.Host // on the LAN only; no member

	Name      string        // "lab" at first
	Tolerance time.Duration // zero for the default
	Settings  string        // more keys for [cluster]
	Services  string        // the end of the file; see EchoService

	opts Options
}

// Node is a host that may run services.
type Node struct {
	*lab.Host
	BMC *bmc.BMC

	Settings string // more keys for [node.NAME]
	Fence    string // its [[node.NAME.fence]] tables; at first, the one for BMC
}

// New adds the cluster's hosts to l. They run nothing until Start.
func New(ctx context.Context, l *lab.Lab, opts Options) (_ *Cluster, err error) {
	if len(opts.Nodes) == 0 {
		opts.Nodes = []string{"a", "b"}
	}
	c := &Cluster{Lab: l, Name: "lab", Tolerance: opts.Tolerance, opts: opts}
	for _, name := range opts.Nodes {
		if _, err := c.AddNode(ctx, name); err != nil {
			return nil, err
		}
	}
	if !opts.NoWitness {
		if err := c.NewWitness("w"); err != nil {
			return nil, err
		}
	}
	if c.Client, err = l.AddHost(lab.HostSpec{Name: "client", Networks: []lab.Network{lab.LAN}}); err != nil {
		return nil, err
	}
	return c, nil
}

// Sibling returns another cluster in the same lab, with its own nodes and the
// same witness and client.
func (c *Cluster) Sibling(ctx context.Context, name string, nodes ...string) (*Cluster, error) {
	s := &Cluster{Lab: c.Lab, Witness: c.Witness, Client: c.Client, Name: name, Tolerance: c.Tolerance, opts: c.opts}
	for _, node := range nodes {
		if _, err := s.AddNode(ctx, node); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// AddNode adds a host with a BMC to the lab and to Config. It has no files yet.
func (c *Cluster) AddNode(ctx context.Context, name string) (_ *Node, err error) {
	n := &Node{}
	if n.Host, err = c.Lab.AddHost(lab.HostSpec{Name: name, Disks: slices.Concat(memberDisks, c.opts.Disks)}); err != nil {
		return nil, err
	}
	if n.BMC, err = bmc.Attach(ctx, c.Lab, n.Host, c.opts.Firmware); err != nil {
		return nil, err
	}
	n.Fence = IPMIFence(n)
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

// NewWitness adds a host to the lab, which takes the witness's place in Config.
func (c *Cluster) NewWitness(name string) (err error) {
	c.Witness, err = c.Lab.AddHost(lab.HostSpec{Name: name, Networks: c.Lab.Links(), Disks: memberDisks})
	return err
}

// Members lists the hosts that vote: the nodes, then the witness.
func (c *Cluster) Members() []*lab.Host {
	var hosts []*lab.Host
	for _, n := range c.Nodes {
		hosts = append(hosts, n.Host)
	}
	if c.Witness != nil {
		hosts = append(hosts, c.Witness)
	}
	return hosts
}

// Node returns the node with that name, or nil.
func (c *Cluster) Node(name string) *Node {
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// WriteFile writes the same file on a disk of every node.
func (c *Cluster) WriteFile(path, content string, perm fs.FileMode) error {
	for _, n := range c.Nodes {
		if err := n.WriteFile(path, content, perm); err != nil {
			return err
		}
	}
	return nil
}

// Start is Install, then Enable.
func (c *Cluster) Start(ctx context.Context) error {
	if err := c.Install(ctx); err != nil {
		return err
	}
	return c.Enable()
}

// Install makes a key, and gives each member its files.
func (c *Cluster) Install(ctx context.Context) error {
	if _, err := c.Nodes[0].Picket(ctx, "key", "new", KeyFile); err != nil {
		return err
	}
	return c.Distribute(ctx, c.Nodes[0])
}

// Distribute gives every node Config and the key file that from has, and the
// witness the file that follows from them.
func (c *Cluster) Distribute(ctx context.Context, from *Node) error {
	key, err := os.ReadFile(from.Path(KeyFile))
	if err != nil {
		return err
	}
	err = errors.Join(
		c.WriteFile(KeyFile, string(key), 0o600),
		c.WriteFile(PasswordFile, bmc.Password+"\n", 0o600),
		c.WriteFile(ConfigFile, c.Config(), 0o644))
	if err != nil || c.Witness == nil {
		return err
	}
	text, err := from.Picket(ctx, "witness-config", c.Witness.Name)
	if err != nil {
		return err
	}
	if err := c.Witness.WriteFile(c.WitnessFile(), text, 0o600); err != nil {
		return err
	}
	return giveTo(witnessUser(), c.Witness.Path(c.WitnessFile()), c.Witness.Path(WitnessDir), c.Witness.Path(StateDir))
}

// WitnessFile is where the witness has this cluster's file.
func (c *Cluster) WitnessFile() string { return filepath.Join(WitnessDir, c.Name+".toml") }

// Enable starts the daemons, now and at every boot.
func (c *Cluster) Enable() error {
	if c.Witness != nil {
		if err := c.EnableWitness(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		if err := n.EnableDaemon(); err != nil {
			return err
		}
	}
	return nil
}

// EnableWitness starts picket-witness, now and at every boot.
func (c *Cluster) EnableWitness() error {
	return c.Witness.Enable(lab.Program{Argv: []string{WitnessDaemon, "--state-dir", StateDir}, User: witnessUser()})
}

// EnableDaemon starts picketd, now and at every boot.
func (n *Node) EnableDaemon() error {
	return n.Enable(lab.Program{Argv: []string{Daemon, "--node", n.Name}})
}

// witnessUser is unprivileged wherever there is a second user to be.
func witnessUser() string {
	if sandbox.HasUsers() {
		return "nobody"
	}
	return ""
}

func giveTo(user string, paths ...string) error {
	if user == "" {
		return nil
	}
	uid, gid, err := lab.UserIDs(user)
	if err != nil {
		return fmt.Errorf("find the witness's user: %w", err)
	}
	for _, path := range paths {
		if err := os.Chown(path, uid, gid); err != nil {
			return err
		}
	}
	return nil
}
