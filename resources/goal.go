package resources

import "github.com/picket-ha/picket/internal/param"

// Definition is one service as configured.
type Definition struct {
	Digest    string     // changes exactly when the resources must be restarted
	Resources []Resource // in start order; at most one is Replicated
	Restarts  int        // restarts in place before the service is given up
}

// Resource is one configured resource.
type Resource struct {
	Name, Kind string
	Values     param.Values
}

// Role is what a service should be on this node.
type Role int

// The roles.
const (
	RoleOff       Role = iota // everything stopped, and kept so
	RoleStandby               // the Replicated resource follows; the rest is stopped
	RoleActive                // everything started, and kept so
	RoleUnmanaged             // nothing is probed, started or stopped
)

// Goal tells the Runner what one service should be. A new goal replaces the
// last. One with a new ID interrupts work in flight, except a stop, and is
// answered by a Report; one with the same ID only updates Sync.
type Goal struct {
	Service string
	ID      uint64
	Role    Role
	// Definition is nil for a service that is no longer configured. When its
	// Digest changes, what runs is first stopped under the old definition.
	Definition *Definition
	Urgent     bool     // the lease is gone: stop without ceremony
	Keep       bool     // an active service outlives the lease
	Token      uint64   // RoleActive
	Upstream   Upstream // RoleStandby; RoleActive uses its Lineage
	Sync       Sync     // RoleActive with a Synchronizer
}

// Sync is the ledger's record of which standbys hold every write.
type Sync struct {
	// Version changes with every change of the record. While it is zero the
	// record is in doubt, and the resource is neither started nor synchronized.
	Version  uint64
	Required []string // the standbys on record, sorted
	Wanted   []string // the standbys that are up, sorted
}

// Outcome is the news in a Report.
type Outcome int

// The outcomes.
const (
	// Reached: the goal holds. For RoleOff and RoleStandby it certifies that
	// nothing of the service is active here, and comes before any Follow.
	Reached Outcome = iota + 1
	// Failed: RoleActive could not be reached or kept. The runner starts nothing
	// more until it has a new goal.
	Failed
	// StopFailed: something may still be active. The runner keeps trying, and
	// reports Reached if it succeeds.
	StopFailed
	// Copied: Replica describes this node's copy. It follows the first Follow of
	// a goal, whether that worked or not, and any later change other than of
	// Offset alone while there is an upstream.
	Copied
	// Synced: Standbys should replace the record of SyncVersion. Until the goal
	// has another version, the runner lets go of no standby in either set.
	Synced
	// Progressed: Text says what a long operation is doing.
	Progressed
	// Noted: Text belongs in the cluster's history.
	Noted
)

// Report is the Runner's answer to a Goal.
type Report struct {
	Service     string
	Goal        uint64
	Outcome     Outcome
	Text        string  // the cause of a failure, progress, or a note
	Replica     Replica // Copied, and Reached for RoleActive
	SyncVersion uint64  // Synced
	Standbys    []string
}
