package api

import (
	"context"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/report"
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

// What a node knows is defined beside the reports that are made of it.
type (
	// View is a node's knowledge at one moment.
	View = report.View
	// Peer is what a node knows first hand of another member.
	Peer = report.Peer
	// Link is one of a peer's addresses.
	Link = report.Link
)
