// Package quorum is one voting member: its lease, its copy of the ledger, and
// the messages that keep both. Member is a pure state machine, which the
// simulator drives as it is; Loop connects it to a network, a disk and a clock.
package quorum

import (
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

// Options start a Member.
type Options struct {
	Name  string
	Run   uint64 // random and not zero
	Saved store.Saved

	// Addresses lists the members to greet until this one has a ledger.
	Addresses map[string][]string
	// Founding and its Digest are the data node's own file. A witness has neither.
	Founding *ledger.Sealed
	Digest   string

	// What an earlier run in this boot knew, if any.
	Applied    ledger.Index
	LeaseUntil clock.Instant

	// CompactEvery is how many entries go between snapshots; zero for the default.
	CompactEvery int
}

// Packet is an envelope with its next hop.
type Packet struct {
	To       string
	Envelope *Envelope
}

// Output is the work that a Member leaves for its caller.
type Output struct {
	Packets []Packet
	Writes  []store.Write // to be made durable in order, and then counted to Stored
	Results []Result      // of calls to Order
}

// Member is one voter. It is not safe for concurrent use.
type Member struct {
	name string
	id   ledger.ID
	run  uint64
	wall int64 // the wall clock at instant zero; for history only

	out     Output
	pending []func(now clock.Instant) // what follows each unfinished write
	retired string

	newcomer *newcomer // until there is a ledger; the rest is nil meanwhile
	options  Options

	log     *replica
	keeper  *lease.Keeper
	peers   []lease.Peer
	routes  map[string]*route
	roster  *Roster
	viewed  ledger.Index  // the entry that the keeper has seen
	behind  clock.Instant // since when it has been short of entry chasing
	chasing ledger.Index
	// furthest is the latest entry that any peer has said it applied.
	furthest ledger.Index
	seating  seating
	leading  election
	gathered gathering

	words, seats, wanted lane
	orders               []*order
	commands             uint64
}

// NewMember resumes from what was saved, or starts as a newcomer.
func NewMember(now clock.Instant, o Options) (*Member, error) {
	m := &Member{name: o.Name, id: o.Saved.ID, run: o.Run, options: o, retired: o.Saved.Retired}
	if o.Saved.Snapshot == nil {
		m.newcomer = newNewcomer(o.Addresses)
		return m, nil
	}
	return m, m.resume(now, o.Saved)
}

func (m *Member) resume(now clock.Instant, saved store.Saved) error {
	log, err := openReplica(saved, m.options.Applied, m.options.CompactEvery)
	if err != nil {
		return err
	}
	m.log, m.newcomer, m.routes = log, nil, map[string]*route{}
	m.keeper = lease.New(now, m.run, saved.Marks, m.options.LeaseUntil)
	m.options = Options{}
	m.review(now)
	return nil
}

// Name returns the member's name.
func (m *Member) Name() string { return m.name }

// ID returns the identity of the member's state directory.
func (m *Member) ID() ledger.ID { return m.id }

// State returns the ledger as applied, or nil for a newcomer. It changes with
// later calls, and the caller must not change it.
func (m *Member) State() *ledger.State {
	if m.log == nil {
		return nil
	}
	return m.log.state
}

// Timing returns the timing in force. The member must have a ledger.
func (m *Member) Timing() lease.Timing { return lease.Timing(m.log.state.Config.Tolerance) }

// LeaseUntil returns when the member's lease ends.
func (m *Member) LeaseUntil() clock.Instant {
	if m.keeper == nil || m.retired != "" {
		return 0
	}
	return m.keeper.Until()
}

// HearsMajority reports whether a majority of the voters is reachable.
func (m *Member) HearsMajority(now clock.Instant) bool {
	return m.keeper != nil && m.retired == "" && m.keeper.HearsMajority(now)
}

// Contact returns what this member knows first hand of another.
func (m *Member) Contact(now clock.Instant, name string) lease.Contact {
	if m.keeper == nil {
		return lease.Contact{}
	}
	return m.keeper.Contact(now, name)
}

// Lagging reports whether the ledger has been behind a peer's for a while, so
// that what it orders may no longer be wanted.
func (m *Member) Lagging(now clock.Instant) bool {
	return m.behind != 0 && now.Sub(m.behind) > m.Timing().Recent()
}

// Retired returns why the member has lost its vote for good, or "".
func (m *Member) Retired() string { return m.retired }

// Addresses returns where the members are. A change comes as another map.
func (m *Member) Addresses() map[string][]string {
	if m.roster == nil {
		return m.options.Addresses
	}
	return m.roster.Addresses
}

// SetWall tells the member the time of day, which it uses only to date history.
func (m *Member) SetWall(now clock.Instant, wall time.Time) { m.wall = wall.UnixNano() - int64(now) }

// Stored says that the n oldest unfinished writes are durable.
func (m *Member) Stored(now clock.Instant, n int) {
	for range n {
		then := m.pending[0]
		m.pending = m.pending[1:]
		then(now)
	}
}

func (m *Member) write(w store.Write, then func(now clock.Instant)) {
	m.out.Writes = append(m.out.Writes, w)
	m.pending = append(m.pending, then)
}

func (m *Member) retire(why string) {
	if m.retired == "" {
		m.retired = why + ". To bring it back, list it in the configuration, empty its state directory and start it again"
		m.write(store.Write{Retired: m.retired}, func(clock.Instant) {})
	}
}

// Step does what is due, after any other call, and returns when to call it next.
func (m *Member) Step(now clock.Instant) clock.Instant {
	switch {
	case m.retired != "":
		return clock.Never
	case m.newcomer != nil:
		return m.greet(now)
	}
	m.advance(now)
	next := m.keeper.Tick(now, func(to string, b lease.Beat) { m.sendBeat(now, to, &b) })
	if marks, ok := m.keeper.Unsaved(); ok {
		m.write(store.Write{Marks: &marks}, func(clock.Instant) { m.keeper.Saved(marks) })
	}
	m.words.ops = m.ownWords(now)
	m.seats.ops = m.voterChange(now)
	next = min(next, m.elect(now), m.propose(now))
	m.appendGathered()
	if m.advance(now) {
		return now
	}
	return next
}

// Flush returns the work left by the calls since the last Flush. Its slices are
// the caller's until the next call to the member.
func (m *Member) Flush() Output {
	out := m.out
	m.out = Output{Packets: out.Packets[:0]}
	return out
}

// review passes a change in the ledger on to the lease.
func (m *Member) review(now clock.Instant) {
	s := m.log.state
	m.viewed = s.Index
	if self := s.Member(m.name); self == nil || self.ID != m.id {
		m.retire("this member was removed from the cluster")
	}
	if number := s.Epoch + s.Config.Revision; m.roster == nil || m.roster.Number < number {
		m.roster = rosterOf(s, number)
	}
	if m.seating.epoch != s.Epoch {
		m.seating.epoch, m.seating.settled = s.Epoch, m.keeper.Until()
	}

	view := lease.View{Timing: m.Timing(), Voters: len(s.Members), Busy: m.busy()}
	m.seating.surplus = false
	for _, p := range s.Members {
		if _, configured := s.Config.Member(p.Name); !configured {
			m.seating.surplus = true
		}
		if id, listed := m.roster.IDs[p.Name]; p.Name == m.name || listed && id != p.ID {
			continue
		}
		word := p.Accusations[m.name]
		peer := lease.Peer{
			Name: p.Name, ID: uint64(p.ID), Voter: true, Accusable: !p.Witness,
			Incarnation: uint64(p.Incarnation), Expelled: p.Expelled(), Condemned: p.Condemned(),
			Word: word.Number, Standing: word.Standing,
		}
		view.Peers = append(view.Peers, peer)
	}
	view.Peers = append(view.Peers, m.guests()...)
	m.keeper.SetView(now, view)
	m.reroute(view.Peers)
}

// smallCluster is the size up to which messages are too few to be worth saving.
const smallCluster = 5

// busy reports whether to beat at the fast pace. Where it is cheap a node does
// so even without a service, lest a long lease delay the failover of its first.
func (m *Member) busy() bool {
	s := m.log.state
	self := s.Member(m.name)
	return self != nil && !self.Witness && (len(s.Members) <= smallCluster || len(s.Holds(m.name)) > 0)
}

// ownWords returns what the member has to record of itself and its peers.
func (m *Member) ownWords(now clock.Instant) []ledger.Op {
	var ops []ledger.Op
	for _, w := range m.keeper.Words(now) {
		if w.Accuse {
			ops = append(ops, ledger.Accuse{Target: w.Target, Incarnation: ledger.Index(w.Incarnation), Number: w.Number, Silence: w.Silence})
		} else {
			ops = append(ops, ledger.Retract{Target: w.Target, Number: w.Number})
		}
	}
	s := m.log.state
	self := s.Member(m.name)
	if self == nil {
		return nil
	}
	if self.Version != ledger.Version {
		ops = append(ops, ledger.Upgrade{Version: ledger.Version})
	}
	if !self.Witness && self.Recorded < s.Epoch && now >= m.seating.settled {
		ops = append(ops, ledger.Record{Epoch: s.Epoch})
	}
	return ops
}
