// Package report turns what a node knows into what an operator reads: status,
// history and explanations. It does no I/O and reads no clock, and all the text
// that it returns is safe to print on a terminal.
package report

import (
	"cmp"
	"fmt"
	"time"

	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// View is a node's knowledge at one moment.
type View struct {
	Node       string
	Version    string
	ConfigFile string
	Started    time.Time

	// State is nil until the node has a ledger, and Waiting then says why. Model
	// and Plan are nil too while the configuration in force cannot be used here.
	State   *ledger.State
	Model   *plan.Model
	Plan    plan.Plan
	Waiting string
	Losses  *Losses `json:"-"` // may be nil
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

// Hears reports whether the member is this node, or one that it reaches.
func (v *View) Hears(member string) bool { return member == v.Node || v.Peers[member].Reachable }

// Unheard returns the voters that this node does not reach.
func (v *View) Unheard() []string {
	var names []string
	for _, m := range v.State.Members {
		if !v.Hears(m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}

// MajorityWithout reports whether this node would hear a majority of the present
// voters if the member were gone.
func (v *View) MajorityWithout(member string) bool {
	return v.HeardBesides(member) >= v.State.Majority()
}

// HeardBesides counts the voters that this node hears, leaving one out.
func (v *View) HeardBesides(member string) int {
	heard := 0
	for _, m := range v.State.Members {
		if m.Name != member && v.Hears(m.Name) {
			heard++
		}
	}
	return heard
}

// Doubt returns why this node cannot tell what runs where, or "".
func (v *View) Doubt() string {
	switch {
	case v.State == nil || v.Model == nil:
		return Text(cmp.Or(v.Waiting, v.Node+" has yet to join a cluster"))
	case !v.Quorate:
		return fmt.Sprintf("%s has no majority: it hears %d of %d voters, itself included, and needs %d",
			v.Node, v.HeardBesides(""), len(v.State.Members), v.State.Majority())
	case v.Lease <= 0:
		return v.Node + " has no lease: a majority does not acknowledge it"
	}
	return ""
}

// DoubtRemedy returns what would end the Doubt.
func (v *View) DoubtRemedy() string {
	const needs = "the same key, and their port (7846 unless set) open for UDP and TCP"
	switch {
	case v.State == nil:
		return "do as that says; all members need " + needs
	case v.Model == nil:
		return "mend that on " + v.Node + ", then run `systemctl reload picketd` there"
	case len(v.Troubles) > 0:
		// The others may be well, and a recovery here would then found a second cluster.
		return "see first to this node's own trouble: " + Text(v.Troubles[0])
	}
	return "start the missing members, which need " + needs + "; if most are gone for good, see `picket recover --help`"
}
