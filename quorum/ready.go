package quorum

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

func (m *Member) receiveRaft(from ledger.ID, data []byte) {
	msg := new(pb.Message)
	if proto.Unmarshal(data, msg) != nil || msg.GetTo() != uint64(m.id) || raft.IsLocalMsgTarget(msg.GetFrom()) {
		return
	}
	switch msg.GetType() {
	case pb.MsgProp:
		if len(msg.GetEntries()) == 0 || m.gather(msg) {
			return
		}
	case pb.MsgHeartbeat:
		// A leader counts as committed here only what this member said was on its disk.
		if msg.GetCommit() > must(m.log.LastIndex()) {
			m.retire("this member's state is older than what it has acknowledged: it was restored from a copy, or its disk loses synced writes")
			return
		}
	case pb.MsgSnap:
		if _, err := ledger.Decode(msg.GetSnapshot().GetData()); err != nil {
			return
		}
	}
	if msg.GetFrom() == uint64(from) || msg.GetType() == pb.MsgProp {
		_ = m.log.stir().Step(msg) // refused messages are lost messages
	}
}

// advance carries out what Raft has to do, and reports whether the ledger changed.
func (m *Member) advance(now clock.Instant) bool {
	for m.log.stirred && m.log.node.HasReady() {
		for _, msg := range m.log.node.Ready().Messages {
			m.dispatch(now, msg)
		}
	}
	m.log.stirred = false
	changed := m.log.state.Index != m.viewed
	if changed {
		m.review(now)
		if err := m.log.outdated(); err != nil {
			m.retired = err.Error() // not saved: its vote is good again after an upgrade
		}
	}
	m.compact()
	return changed
}

func (m *Member) dispatch(now clock.Instant, msg *pb.Message) {
	switch msg.GetTo() {
	case raft.LocalAppendThread:
		m.persist(msg)
	case raft.LocalApplyThread:
		m.applyEntries(msg.GetEntries())
		m.dispatchAll(now, msg.GetResponses())
	case uint64(m.id):
		_ = m.log.stir().Step(msg)
	default:
		m.sendRaft(now, msg)
	}
}

func (m *Member) dispatchAll(now clock.Instant, msgs []*pb.Message) {
	for _, msg := range msgs {
		m.dispatch(now, msg)
	}
}

func (m *Member) sendRaft(now clock.Instant, msg *pb.Message) {
	if msg.GetType() == pb.MsgSnap {
		m.leading.snapshots = append(m.leading.snapshots, sentSnapshot{msg.GetTo(), now.Add(m.Timing().Recent())})
	}
	name := m.nameOf(ledger.ID(msg.GetTo()))
	r := m.routes[name]
	if r == nil {
		return
	}
	r.serial++
	m.send(now, name, &Envelope{inOrder: msg.GetType() == pb.MsgApp, Raft: &RaftPacket{
		FromRun: m.run, ToRun: m.keeper.Contact(now, name).Run, Serial: r.serial, Message: must(proto.Marshal(msg)),
	}}, false)
}

func (m *Member) nameOf(id ledger.ID) string {
	for _, p := range m.peers {
		if ledger.ID(p.ID) == id {
			return p.Name
		}
	}
	return ""
}

// persist writes terms, votes and entries, and sends the replies only after.
func (m *Member) persist(msg *pb.Message) {
	r := m.log
	voted := false
	if msg.Term != nil {
		voted = msg.GetTerm() != r.hard.GetTerm() || msg.GetVote() != r.hard.GetVote()
		r.hard = &pb.HardState{Term: msg.Term, Vote: msg.Vote, Commit: msg.Commit}
	}
	w := store.Write{Entries: msg.GetEntries(), Snapshot: msg.GetSnapshot(), Replace: msg.GetSnapshot() != nil}
	if n := len(w.Entries); n > 0 {
		r.appended = w.Entries[n-1].GetIndex()
	}
	// A new commit index alone is not worth a sync: it goes with the next write.
	if voted || len(w.Entries) > 0 || w.Replace {
		w.HardState = r.hard
	}
	m.write(w, func(now clock.Instant) {
		if w.Replace {
			if err := r.restore(w.Snapshot); err != nil {
				m.retire(err.Error())
				return
			}
		}
		r.stir() // its storage changes
		if err := r.Append(w.Entries); err != nil {
			panic(err) // Raft hands over entries in order
		}
		m.dispatchAll(now, msg.GetResponses())
	})
}

func (m *Member) applyEntries(entries []*pb.Entry) {
	for _, e := range entries {
		if m.log.outdated() != nil {
			return
		}
		id, change, err := m.log.apply(e)
		if change != nil {
			m.log.stir().ApplyConfChange(change)
		}
		m.answer(id, err)
	}
}

// compact replaces the applied entries on disk by a snapshot. Some stay in
// memory, so that a follower that is a little behind needs none.
func (m *Member) compact() {
	r := m.log
	// With a write under way, a newer snapshot from the leader could be ahead of this one.
	if r.entries < r.compactEvery && r.bytes < compactBytes || len(m.pending) > 0 || m.retired != "" {
		return
	}
	keep := uint64(min(r.entries, r.compactEvery) / 8)
	r.entries, r.bytes = 0, 0
	m.write(store.Write{Snapshot: r.snapshot(), HardState: r.hard}, func(clock.Instant) {})
	_ = r.Compact(uint64(r.state.Index) - keep) // fails only if that much is compacted already
}
