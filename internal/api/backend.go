package api

import (
	"context"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Backend is the daemon, as the API sees it. It is safe for concurrent use, and
// no number of calls can hold up the lease.
type Backend interface {
	// View returns what the node knows. The caller must not change it.
	View() *View
	// Changed is closed when the ledger, the lease or the majority next changes.
	Changed() <-chan struct{}
	// Serving says, from the live lease, what the node is for one of the ledger's
	// services.
	Serving(service string) Serving
	// Order commits an operator's op, which was decided on at State.Orders = seen.
	Order(ctx context.Context, op ledger.Order, seen uint64) error
	// Configure signs a configuration with the named key of the node's key file,
	// or with the one in force if keyID is empty, as the revision after the view's.
	Configure(v *View, m *plan.Model, keyID, summary string) (ledger.Configure, error)
	// Catalog checks configurations as this daemon would.
	Catalog() config.Catalog
}

// Serving is what a node is for a service right now.
type Serving struct {
	Active  bool // running, under a lease or allowed to outlive it
	Standby bool // following the active node, under a lease
	Token   ledger.Token
}

// View is a node's knowledge at one moment.
type View struct {
	Node       string
	Version    string
	ConfigFile string
	StateDir   string
	Started    time.Time

	// State is nil until the node has a ledger, and Waiting then says why. Model
	// and Plan are nil too while the configuration in force cannot be used here.
	State   *ledger.State
	Model   *plan.Model
	Plan    plan.Plan
	Waiting string
	// Troubles are faults of this node that the ledger may not know, each with
	// its remedy: a lost vote, a failing disk, a failed stop, an unarmed watchdog.
	Troubles []string

	Quorate    bool          // it hears a majority
	Lease      time.Duration // what is left of it
	Lagging    bool          // its ledger is behind a peer's
	Leader     string
	Peers      map[string]Peer // every other member, configured or voting
	Applicants []string        // members that run with a new state directory
	KeyIDs     []string        // the keys that this node has

	LongestPause time.Duration // of the daemon's main loop, since it started
	LongestSync  time.Duration // of a write to the state directory
}

// Peer is what a node knows first hand of another member.
type Peer struct {
	Reachable bool
	Silent    time.Duration // since it was last heard; negative if never
	Relayed   bool          // reached only through a third member
	RTT       time.Duration
	Applied   ledger.Index
	Links     []Link

	// Gossip's word, which authorises nothing.
	GossipAlive bool
	Version     string
	KeyIDs      []string
}

// Link is one of a peer's addresses.
type Link struct {
	Address string
	Silent  time.Duration // since a packet last came from there; negative if never
}
