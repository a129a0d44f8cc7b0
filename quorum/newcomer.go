package quorum

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

const (
	helloInterval = 200 * time.Millisecond
	// helloLife is how long a hello proves that its sender is present and new.
	helloLife = 2 * time.Second
)

// newcomer is a member that has an identity and no ledger.
type newcomer struct {
	names   []string
	others  map[string]greeting
	helloAt clock.Instant
	seated  bool // its first snapshot is on the way to the disk
	trouble string
}

// greeting is the last hello from a member.
type greeting struct {
	Hello
	id      ledger.ID
	founded bool
	proven  clock.Instant // when this member sent what it echoed
}

func (g greeting) present(now clock.Instant) bool {
	return g.proven != 0 && now.Sub(g.proven) < helloLife
}

func (g greeting) seat(name string) ledger.Seat {
	return ledger.Seat{Name: name, ID: g.id, Version: g.Ledger}
}

func newNewcomer(addresses map[string][]string) *newcomer {
	return &newcomer{names: slices.Sorted(maps.Keys(addresses)), others: map[string]greeting{}}
}

func (m *Member) greetingOf(e *Envelope) greeting {
	g := greeting{Hello: *e.Hello, id: e.FromID, founded: e.Cluster != 0}
	if g.EchoRun == m.run {
		g.proven = g.Echo
	}
	return g
}

func (m *Member) hello(now clock.Instant, to string, last Hello) {
	m.post(to, &Envelope{Hello: &Hello{
		Run: m.run, Number: now, EchoRun: last.Run, Echo: last.Number,
		Digest: m.options.Digest, Ledger: ledger.Version,
	}})
}

func (m *Member) greet(now clock.Instant) clock.Instant {
	n := m.newcomer
	if n.seated {
		return clock.Never
	}
	if now >= n.helloAt {
		n.helloAt = now.Add(helloInterval)
		for _, name := range n.names {
			if name != m.name {
				m.hello(now, name, n.others[name].Hello)
			}
		}
	}
	m.found(now)
	return n.helloAt
}

func (m *Member) receiveNew(now clock.Instant, e *Envelope) {
	n := m.newcomer
	switch {
	case n.seated || e.To != m.name:
	case e.Welcome != nil:
		snapshot := new(pb.Snapshot)
		if proto.Unmarshal(e.Welcome, snapshot) == nil {
			m.takeSeat(snapshot)
		}
	case e.Hello != nil && slices.Contains(n.names, e.From):
		g, last := m.greetingOf(e), n.others[e.From]
		n.others[e.From] = g
		if g.Run != last.Run || g.proven != 0 && last.proven == 0 {
			m.hello(now, e.From, g.Hello)
		}
	}
}

// found forms the cluster, on its first node, once all members are present and new.
func (m *Member) found(now clock.Instant) {
	sealed := m.options.Founding
	if sealed == nil || m.Waiting(now) != "" {
		return
	}
	// Only data nodes have a digest.
	for name, g := range m.newcomer.others {
		if g.Digest != "" && name < m.name {
			return
		}
	}
	seats := []ledger.Seat{{Name: m.name, ID: m.id, Version: ledger.Version}}
	for _, name := range m.newcomer.names {
		if name != m.name {
			seats = append(seats, m.newcomer.others[name].seat(name))
		}
	}
	s, err := ledger.Found(ledger.ID(m.run), *sealed, seats, m.wall+int64(now))
	if err != nil {
		m.newcomer.trouble = err.Error() + "; was a state directory copied from another member?"
		return
	}
	m.takeSeat(snapshotOf(s, 1))
}

// takeSeat makes a snapshot in which this member votes its first ledger.
func (m *Member) takeSeat(snapshot *pb.Snapshot) {
	s, err := ledger.Decode(snapshot.GetData())
	if err != nil || s.Member(m.name) == nil || s.Member(m.name).ID != m.id {
		return
	}
	saved := store.Saved{ID: m.id, Snapshot: snapshot, HardState: hardStateOf(snapshot)}
	m.newcomer.seated = true
	m.write(store.Write{Snapshot: snapshot, HardState: saved.HardState}, func(now clock.Instant) {
		if err := m.resume(now, saved); err != nil {
			m.retire(err.Error())
			return
		}
		// The others would ask again soon, but a cold start should not wait for that.
		for _, voter := range s.Members {
			if s.Cluster == ledger.ID(m.run) && voter.Name != m.name {
				m.welcome(now, voter.Name)
			}
		}
	})
}

// Waiting says what a newcomer waits for. It is empty once that is only the
// first node's word, and for a member that has a ledger.
func (m *Member) Waiting(now clock.Instant) string {
	n := m.newcomer
	if n == nil {
		return ""
	}
	var absent []string
	for _, name := range n.names {
		switch g := n.others[name]; {
		case name == m.name:
		case !g.present(now):
			absent = append(absent, name)
		case g.founded:
			return fmt.Sprintf("the cluster exists, and this member has no vote in it yet; if it is new, add it with `picket apply`; if it lost its state, run `picket admit %s` on another node", m.name)
		case g.Digest != "" && m.options.Digest != "" && g.Digest != m.options.Digest:
			return fmt.Sprintf("the configuration on %s differs from this one; copy one file to all nodes and restart them", name)
		}
	}
	if len(absent) > 0 {
		return fmt.Sprintf("the cluster forms once all its members are present; not heard yet: %s (check that they run, have the same key and can be reached)", strings.Join(absent, ", "))
	}
	return n.trouble
}
