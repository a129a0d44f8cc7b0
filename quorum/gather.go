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

// gather takes another member's proposal, or reports that Raft is to have it now.
func (m *Member) gather(proposal *pb.Message) bool {
	if len(m.log.state.Members) <= smallCluster || m.log.basicStatus().RaftState != raft.StateLeader {
		return false
	}
	if len(m.gathered) < gatherLimit {
		m.gathered = append(m.gathered, proposal.GetEntries()...)
	}
	return true
}

// appendGathered passes the proposals on, unless a commit is still under way.
func (m *Member) appendGathered() {
	if len(m.gathered) == 0 {
		return
	}
	if status := m.log.basicStatus(); status.RaftState == raft.StateLeader && status.GetCommit() < m.log.appended {
		return
	}
	_ = m.log.stir().Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(m.id)), Entries: m.gathered})
	m.gathered = nil
}
