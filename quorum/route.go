package quorum

import (
	"maps"
	"slices"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
)

// route is how one peer is reached, and what it last said of itself.
type route struct {
	id       ledger.ID
	standing Standing

	direct, relayed clock.Instant // when a message last came each way
	via             string        // the relay that last worked
	turn            int           // rotates through the relays while none does

	welcomeAt clock.Instant // when it may next be sent a first ledger

	serial uint64
	seen   [256]uint64 // the newest serial in each residue class
	run    uint64      // the peer's, that seen belongs to
}

// fresh reports, once, that a serial of the peer's present run is new.
func (r *route) fresh(run, serial uint64) bool {
	if run != r.run {
		r.run, r.seen = run, [len(r.seen)]uint64{}
	}
	slot := &r.seen[serial%uint64(len(r.seen))]
	if serial <= *slot {
		return false
	}
	*slot = serial
	return true
}

func rosterOf(s *ledger.State, number uint64) *Roster {
	r := &Roster{Number: number, IDs: map[string]ledger.ID{}, Addresses: map[string][]string{}}
	for _, m := range s.Members {
		r.IDs[m.Name] = m.ID
		r.Addresses[m.Name] = m.Addresses
	}
	for _, m := range s.Config.Members {
		r.Addresses[m.Name] = m.Addresses
	}
	return r
}

// guests returns the members that the roster has and the ledger does not yet.
func (m *Member) guests() []lease.Peer {
	var peers []lease.Peer
	for _, name := range slices.Sorted(maps.Keys(m.roster.IDs)) {
		if voter := m.log.state.Member(name); name != m.name && (voter == nil || voter.ID != m.roster.IDs[name]) {
			peers = append(peers, lease.Peer{Name: name, ID: uint64(m.roster.IDs[name])})
		}
	}
	return peers
}

func (m *Member) reroute(peers []lease.Peer) {
	old := m.routes
	m.peers, m.routes = peers, make(map[string]*route, len(peers))
	for _, p := range peers {
		r := old[p.Name]
		if r == nil || r.id != ledger.ID(p.ID) {
			r = &route{id: ledger.ID(p.ID)}
		}
		m.routes[p.Name] = r
	}
}

// Receive takes a message from the network.
func (m *Member) Receive(now clock.Instant, e *Envelope) {
	switch {
	case m.retired != "" || e.From == m.name:
	case m.newcomer != nil:
		m.receiveNew(now, e)
	case e.Cluster == 0:
		m.receiveApplicant(now, e)
	case e.Supersedes == m.log.state.Cluster:
		m.retire("the cluster was recovered on " + e.From + " without this member")
	case slices.Contains(m.log.state.Supersedes, e.Cluster):
		m.post(e.From, &Envelope{Supersedes: e.Cluster})
	case e.Cluster != m.log.state.Cluster:
	case e.To != m.name:
		if e.Via == "" && m.routes[e.To] != nil {
			relayed := *e
			relayed.Via = m.name
			m.out.Packets = append(m.out.Packets, Packet{To: e.To, Envelope: &relayed})
		}
	default:
		m.receivePeer(now, e)
	}
}

func (m *Member) receivePeer(now clock.Instant, e *Envelope) {
	if e.Roster != nil && e.Roster.Number > m.roster.Number {
		m.roster = e.Roster
		m.review(now)
	}
	r := m.routes[e.From]
	if r == nil || r.id != e.FromID {
		return
	}
	m.furthest = max(m.furthest, e.Standing.Applied)
	if e.Via == "" {
		r.direct = now
	} else {
		r.relayed, r.via = now, e.Via
	}
	if e.Beat != nil {
		reply, news := m.keeper.Receive(now, e.From, *e.Beat)
		if news {
			r.standing = e.Standing
		}
		if reply != nil {
			m.send(now, e.From, &Envelope{Beat: reply}, e.Via != "")
		}
	}
	if p := e.Raft; p != nil && p.ToRun == m.run && p.FromRun == m.keeper.Contact(now, e.From).Run && r.fresh(p.FromRun, p.Serial) {
		r.standing = e.Standing
		m.receiveRaft(e.FromID, p.Message)
	}
}

func (m *Member) sendBeat(now clock.Instant, to string, b *lease.Beat) {
	// The first roster is the one that every member was founded with.
	if known := m.routes[to].standing.Roster; known < m.roster.Number && m.roster.Number > 1 {
		m.post(to, &Envelope{Roster: m.roster})
	}
	m.send(now, to, &Envelope{Beat: b}, false)
}

// send goes to the peer directly, and also by relay while that may not arrive.
func (m *Member) send(now clock.Instant, to string, e *Envelope, relay bool) {
	r := m.routes[to]
	e.Standing = Standing{
		Leader: m.leader(now), Applied: m.log.state.Index, Roster: m.roster.Number,
		Indirect: r.relayed.Sub(r.direct) > m.Timing().Resend(true),
	}
	m.post(to, e)
	overdue := m.keeper.Contact(now, to).Overdue
	if !relay && !overdue && !r.standing.Indirect {
		return
	}
	if via := m.relayFor(now, to, overdue && !relay); via != "" {
		m.out.Packets = append(m.out.Packets, Packet{To: via, Envelope: e})
	}
}

// relayFor keeps to the relay that works, and otherwise tries each in turn.
func (m *Member) relayFor(now clock.Instant, to string, search bool) string {
	r := m.routes[to]
	if !search && m.routes[r.via] != nil {
		return r.via
	}
	members := m.log.state.Members
	for range members {
		r.turn++
		if via := members[r.turn%len(members)].Name; via != to && m.keeper.Contact(now, via).Reachable {
			return via
		}
	}
	return ""
}

func (m *Member) post(to string, e *Envelope) {
	e.Version, e.From, e.FromID, e.To = WireVersion, m.name, m.id, to
	if m.log != nil {
		e.Cluster = m.log.state.Cluster
	}
	m.out.Packets = append(m.out.Packets, Packet{To: to, Envelope: e})
}

// Applied returns how far the peer last said that its ledger is.
func (m *Member) Applied(name string) ledger.Index {
	if r := m.routes[name]; r != nil {
		return r.standing.Applied
	}
	return 0
}

// Relayed reports whether the peer is reached only through a third member.
func (m *Member) Relayed(name string) bool {
	r := m.routes[name]
	return r != nil && (r.standing.Indirect || r.relayed.Sub(r.direct) > m.Timing().Resend(true))
}
