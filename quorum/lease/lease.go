// Package lease decides, from heartbeats alone, until when a member may act and
// when it may accuse another.
//
// An acknowledgement is a promise not to accuse for a stated time. A member
// holds its lease while a majority's promises last; a majority's accusations are
// a verdict. Majorities intersect, so a verdict means that the lease is over.
//
// The package does no I/O and reads no clock.
package lease

import (
	"maps"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

// View is what the ledger says of the cluster.
type View struct {
	Timing Timing
	Busy   bool // this member is to beat at the fast pace
	Voters int  // this member included
	Peers  []Peer
}

// Peer is another member, as the ledger has it.
type Peer struct {
	Name        string
	ID          uint64
	Voter       bool // false for one known only by hearsay
	Accusable   bool // false for a witness, which holds nothing
	Incarnation uint64
	Expelled    bool
	Condemned   bool
	// Word is the number of this member's last accusation or retraction that was
	// applied, and Standing says that it is an accusation in force.
	Word     uint64
	Standing bool
}

// Marks is what a voter must remember across a crash.
type Marks struct {
	Accused map[string]uint64 // the number of the last accusation of each peer
	Longest time.Duration     // no lease granted has longer than this to run
}

// Keeper is one member's side of the protocol.
type Keeper struct {
	run    uint64
	number clock.Instant
	timing Timing
	busy   bool
	peers  []*peer
	byName map[string]*peer
	voters int

	until clock.Instant
	wake  clock.Instant // when it asked to be run next
	// earlier is when the promises of earlier runs have all run out.
	earlier clock.Instant

	marks, durable Marks
	unsaved        bool
	scratch        []clock.Instant
}

// New starts a run, which a random non-zero number tells from all others. until
// is the lease that an earlier run in this boot left, if any.
func New(now clock.Instant, run uint64, marks Marks, until clock.Instant) *Keeper {
	k := &Keeper{run: run, until: until, wake: now, durable: marks, marks: marks}
	k.marks.Accused = map[string]uint64{}
	maps.Copy(k.marks.Accused, marks.Accused)
	k.earlier = now.Add(promise(marks.Longest))
	return k
}

// SetView passes on a change in the ledger.
func (k *Keeper) SetView(now clock.Instant, v View) {
	hurry := v.Busy && !k.busy || v.Timing != k.timing
	k.timing, k.busy, k.voters = v.Timing, v.Busy, v.Voters
	known := k.byName
	k.peers, k.byName = k.peers[:0], make(map[string]*peer, len(v.Peers))
	for _, spec := range v.Peers {
		p := known[spec.Name]
		if p == nil || p.ID != spec.ID {
			p = &peer{promised: k.earlier, retracting: true, askAt: now}
			k.forgive(now, p)
		} else if p.Incarnation != spec.Incarnation {
			k.forgive(now, p)
		}
		if hurry {
			p.askAt = now
		}
		p.Peer = spec
		k.peers = append(k.peers, p)
		k.byName[p.Name] = p
	}
	k.renew(now)
}

// Until returns when this member's lease ends.
func (k *Keeper) Until() clock.Instant { return k.until }

// renew extends the lease to what a majority, this member included, has granted.
func (k *Keeper) renew(now clock.Instant) {
	others := k.voters / 2
	if others == 0 {
		k.until = max(k.until, now.Add(k.timing.Longest()))
		return
	}
	k.scratch = k.scratch[:0]
	for _, p := range k.peers {
		if p.Voter {
			k.scratch = append(k.scratch, p.granted)
		}
	}
	if slices.Sort(k.scratch); len(k.scratch) >= others {
		k.until = max(k.until, k.scratch[len(k.scratch)-others])
	}
}

// HearsMajority reports whether a majority, this member included, is reachable.
func (k *Keeper) HearsMajority(now clock.Instant) bool {
	heard := 1
	for _, p := range k.peers {
		if p.Voter && k.hears(now, p) {
			heard++
		}
	}
	return heard > k.voters/2
}

func (k *Keeper) hears(now clock.Instant, p *peer) bool {
	return p.heard != 0 && now.Sub(p.heard) < k.timing.Recent()
}

// Contact is what this member knows first hand of a peer.
type Contact struct {
	Run       uint64        // the peer's run; zero until it is heard
	Heard     clock.Instant // zero if never
	Alive     clock.Instant // it certainly ran after this instant
	Reachable bool
	Overdue   bool // a heartbeat to it has gone unanswered
	RTT       time.Duration
}

// Contact describes the named peer.
func (k *Keeper) Contact(now clock.Instant, name string) Contact {
	p := k.byName[name]
	if p == nil {
		return Contact{}
	}
	return Contact{
		Run: p.run, Heard: p.heard, Alive: max(p.askEcho, p.replyEcho),
		Reachable: k.hears(now, p), Overdue: p.overdue, RTT: p.rtt,
	}
}

// Tick sends the heartbeats that are due, and stops acknowledging the peers that
// have been silent too long. It returns when it must next be called.
func (k *Keeper) Tick(now clock.Instant, send func(to string, b Beat)) clock.Instant {
	k.observe(now)
	k.boundPromises(now)
	next := now.Add(k.timing.Interval(false))
	if k.voters == 1 {
		k.renew(now)
	}
	for _, p := range k.peers {
		if now >= p.askAt {
			send(p.Name, k.ask(now, p))
		}
		next = min(next, p.askAt)
		if due := p.accuseAt(); now < due {
			next = min(next, due)
		} else {
			k.mark(p)
		}
	}
	k.wake = next
	return next
}
