// Package resources starts, stops and watches what a service is made of. A
// Driver knows one kind of resource; the Runner gives every kind the same care.
package resources

import (
	"context"
	"log/slog"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
)

// State is what a probe found.
type State int

// The states of a resource. The zero value proves nothing.
const (
	Unknown State = iota
	Stopped       // nothing of it is left on this host
	Standby       // a Replicated resource that runs and is not active
	Active
)

// Grant is the authority to be active.
type Grant struct {
	Token uint64
	// The rest concerns Replicated resources only.
	Lineage  string   // the data's identity on record; empty until the first start succeeds
	Required []string // standbys that every commit must wait for from the first moment
}

// Driver controls one resource on this host. Calls are made one at a time, are
// idempotent, work on what an earlier daemon left, and return soon after their
// context ends, with nothing of theirs still in flight.
type Driver interface {
	// Probe looks at the real thing. An error means that it is present but
	// broken, or that its state cannot be told.
	Probe(ctx context.Context) (State, error)
	// Start returns once the resource serves. It promotes a Replicated one.
	Start(ctx context.Context, g Grant) error
	// Stop returns nil only when nothing of the resource is left, nor any
	// operation of an earlier daemon. Urgent means that the lease is gone.
	Stop(ctx context.Context, urgent bool) error
}

// Watcher is a Driver that learns of changes by events. Watch runs beside the
// other calls until ctx ends, and calls changed whenever a probe is worthwhile.
type Watcher interface {
	Watch(ctx context.Context, changed func())
}

// Repairer is a Driver that can put an active resource right without the rest
// of the service being restarted.
type Repairer interface {
	Repair(ctx context.Context, g Grant) error
}

// Preparer is a Driver with work to do before a planned stop, while the whole
// service still answers.
type Preparer interface {
	PrepareStop(ctx context.Context) error
}

// Announcer is a Driver that tells the network where the service is. Announce
// is called while it is active, after a partition has healed.
type Announcer interface {
	Announce()
}

// Replicated is a Driver that runs as a standby wherever it is not active.
type Replicated interface {
	Driver
	// Follow makes the resource a standby of the upstream, demoting, cloning or
	// rewinding as needed, and says what it holds. With no active node it stops
	// receiving, so that the answer is final. It is called again at every
	// monitor interval, is cheap when nothing changed, and has no deadline: it
	// bounds its own steps.
	Follow(ctx context.Context, up Upstream) (Replica, error)
	// Inspect says what this node holds, in any state, and changes nothing.
	Inspect(ctx context.Context) (Replica, error)
}

// Synchronizer is a Replicated resource that knows which standbys hold every
// acknowledged write.
type Synchronizer interface {
	// Synchronize runs on the active node. It makes every commit wait for all of
	// required, whatever their state, and for those of wanted that are ready to
	// be waited for, and for no others. It returns, sorted, the members of wanted
	// that hold every acknowledged write and keep up. The caller records that set
	// and only then passes it back as required. It never blocks on a standby.
	Synchronize(ctx context.Context, required, wanted []string) ([]string, error)
}

// Upstream is what a standby follows.
type Upstream struct {
	Node    string // the node that is active and running; empty if none is
	Lineage string // the data's identity on record; empty if none yet
	// MayRebuild allows a rewind or a new clone. It is false while the ledger
	// counts on this copy.
	MayRebuild bool
}

// Replica describes one node's copy of a Replicated resource.
type Replica struct {
	Empty      bool   // no data yet
	WasActive  bool   // the data was last used as the active copy
	Promotable bool   // it could be started as the active copy
	Following  bool   // it receives from the active node
	Lineage    string // copies of the same data share it
	// Epoch, then Offset, order the copies: a timeline and a position in it, or
	// zero and a promotion score.
	Epoch, Offset uint64
	Detail        string // for the operator; changes rarely
}

// Peer is a node that may run the service.
type Peer struct {
	Name      string
	Addresses []string // hosts without ports, one per link
}

// Host is what a driver may know of its surroundings. The functions are safe
// for concurrent use and never block.
type Host struct {
	Node, Service string
	Resource      string // unique within the service
	RunDir        string // the resource's own; survives the daemon, not a reboot
	StateDir      string // the resource's own; survives a reboot
	Log           *slog.Logger

	Peers     func() []Peer // this node included
	Tolerance func() time.Duration
	// LeaseUntil is when the right to be active ends, or clock.Never for a
	// service that outlives the lease.
	LeaseUntil func() clock.Instant
	// Note adds a line to the cluster's history.
	Note func(text string)
	// Progress says in status what a long operation is doing.
	Progress func(text string)
}

// Timing bounds a resource's operations.
type Timing struct {
	Start, Stop, Probe time.Duration
	Interval           time.Duration // between probes
}

// Timer is a Driver whose default Timing depends on this host.
type Timer interface {
	Timing(ctx context.Context) (Timing, error)
}

// Replication says how a resource's copies relate.
type Replication int

// The kinds of replication.
const (
	None         Replication = iota
	Scored                   // the highest Replica is promoted
	Asynchronous             // only standbys within a lag limit are promoted
	Synchronous              // only standbys that hold every commit are promoted
	Strict                   // Synchronous, and the active copy never commits alone
)

// Traits are what the cluster must know of a configured resource.
type Traits struct {
	Replication Replication
	// NeedsFence is set when a stale copy does harm that no token can prevent.
	NeedsFence bool
	// Exclusive names what no two resources may share, such as an address.
	Exclusive string
	// Local is like Exclusive, for something that each node has one of, such as a
	// systemd unit. Its service may run everywhere.
	Local string
}

// Kind describes one kind of resource.
type Kind struct {
	Name   string       // as written in the configuration: "ip"
	Params []param.Spec // those common to all kinds are added by the runner
	Timing Timing       // defaults
	// Light is set for a kind that runs no programs and keeps no files. Its calls
	// never wait their turn, and its RunDir and StateDir are not created.
	Light bool
	// Check finds what Params cannot express. It does no I/O.
	Check func(param.Values) (Traits, []param.Problem)
	// CheckHost finds what would keep the resource from working on this host.
	// It changes nothing and may be nil.
	CheckHost func(context.Context, param.Values) []param.Problem
	// New does no I/O that can fail: trouble shows in the driver's calls.
	New func(Host, param.Values) Driver
}
