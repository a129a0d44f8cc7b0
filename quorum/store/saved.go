package store

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Saved is everything in a state directory.
type Saved struct {
	Name      string
	ID        ledger.ID
	Retired   string // why the member has lost its vote, if it has
	Marks     lease.Marks
	Snapshot  *pb.Snapshot // nil until the member has a ledger
	HardState *pb.HardState
	Entries   []*pb.Entry // those after the snapshot
}

// Write is one atomic change. Its zero fields change nothing.
type Write struct {
	Retired   string
	Marks     *lease.Marks
	Snapshot  *pb.Snapshot // drops the entries that it covers
	Replace   bool         // and the later ones too
	HardState *pb.HardState
	Entries   []*pb.Entry // replace those from the same index on
}

// Empty reports whether the write changes nothing.
func (w Write) Empty() bool {
	return w.Retired == "" && w.Marks == nil && w.Snapshot == nil && w.HardState == nil && len(w.Entries) == 0
}

// drops reports whether the write removes the stored entry at index.
func (w Write) drops(index uint64) bool {
	return w.Replace || index <= w.Snapshot.GetMetadata().GetIndex() || len(w.Entries) > 0 && index >= w.Entries[0].GetIndex()
}

// With returns what a store holds after the write.
func (s Saved) With(w Write) Saved {
	if w.Retired != "" {
		s.Retired = w.Retired
	}
	if w.Marks != nil {
		s.Marks = *w.Marks
	}
	if w.Snapshot != nil {
		s.Snapshot = w.Snapshot
	}
	if w.HardState != nil {
		s.HardState = w.HardState
	}
	kept := slices.DeleteFunc(slices.Clone(s.Entries), func(e *pb.Entry) bool { return w.drops(e.GetIndex()) })
	s.Entries = append(kept, w.Entries...)
	return s
}
