package quorum

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// When a node falls silent, every voter accuses it at once, and each entry costs
// every voter a write and four messages. So the leader of a large cluster gathers
// the proposals that come during one commit, and appends them together. In a
// small one that would add a commit to the failover, and save little.

// gatherLimit bounds the entries that wait. One that is dropped is proposed again.
const gatherLimit = 256

// gathering is the proposals that wait, and the entry whose commit they wait for.
type gathering struct {
	entries []*pb.Entry
	after   uint64
}

// gather takes another member's proposal, or reports that Raft is to have it now.
func (m *Member) gather(proposal *pb.Message) bool {
	if len(m.log.state.Members) <= smallCluster || m.log.basicStatus().RaftState != raft.StateLeader {
		return false
	}
	g := &m.gathered
	if len(g.entries) == 0 {
		g.after = m.log.appended
	}
	if len(g.entries) < gatherLimit {
		g.entries = append(g.entries, proposal.GetEntries()...)
	}
	return true
}

// appendGathered passes the proposals on, unless that commit is still under way.
func (m *Member) appendGathered() {
	if len(m.gathered.entries) == 0 {
		return
	}
	if status := m.log.basicStatus(); status.RaftState == raft.StateLeader && status.GetCommit() < m.gathered.after {
		return
	}
	_ = m.log.stir().Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(m.id)), Entries: m.gathered.entries})
	m.gathered = gathering{}
}
