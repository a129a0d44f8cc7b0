package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

const (
	defaultCompactEvery = 512
	compactBytes        = 8 << 20
)

// replica is a member's copy of the log, and the ledger that it has applied.
type replica struct {
	*raft.MemoryStorage // what is on disk
	node                *raft.RawNode
	state               *ledger.State
	term                uint64 // of the entry at state.Index
	hard                *pb.HardState
	appended            uint64 // the last entry that was sent to the disk

	// Most steps are a heartbeat's and leave Raft alone, so it is asked only after a change.
	stirred bool
	status  *raft.BasicStatus

	compactEvery, entries, bytes int // the last two since the last snapshot
}

// must is for calls that fail only on a programming error.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func confStateOf(s *ledger.State) *pb.ConfState {
	conf := &pb.ConfState{AutoLeave: new(false)}
	for _, m := range s.Members {
		conf.Voters = append(conf.Voters, uint64(m.ID))
	}
	return conf
}

func snapshotOf(s *ledger.State, term uint64) *pb.Snapshot {
	return &pb.Snapshot{
		Data:     s.Encode(),
		Metadata: &pb.SnapshotMetadata{ConfState: confStateOf(s), Index: new(uint64(s.Index)), Term: &term},
	}
}

func hardStateOf(snapshot *pb.Snapshot) *pb.HardState {
	return &pb.HardState{Term: new(snapshot.GetMetadata().GetTerm()), Commit: new(snapshot.GetMetadata().GetIndex())}
}

// replay applies the saved entries that are known to be committed: those up to
// the saved commit index, or up to what an earlier run had applied.
func replay(saved store.Saved, applied ledger.Index) (*replica, error) {
	r := &replica{MemoryStorage: raft.NewMemoryStorage()}
	if err := r.restore(saved.Snapshot); err != nil {
		return nil, err
	}
	commit := max(saved.HardState.GetCommit(), uint64(applied))
	for _, e := range saved.Entries {
		if e.GetIndex() <= commit && r.outdated() == nil {
			_, _, _ = r.apply(e) // a rejection is an outcome like any other
		}
	}
	if err := r.outdated(); err != nil {
		return nil, err
	}
	r.hard = &pb.HardState{Term: new(saved.HardState.GetTerm()), Vote: new(saved.HardState.GetVote()), Commit: new(uint64(r.state.Index))}
	return r, r.Append(saved.Entries)
}

// outdated returns an error once later entries may hold what this build cannot apply.
func (r *replica) outdated() error {
	if v := r.state.CommonVersion(); v > ledger.Version {
		return fmt.Errorf("the cluster uses ledger version %d and this Picket knows %d; install the newer Picket again", v, ledger.Version)
	}
	return nil
}

func openReplica(saved store.Saved, applied ledger.Index, compactEvery int) (*replica, error) {
	r, err := replay(saved, applied)
	if err != nil {
		return nil, err
	}
	r.compactEvery, r.stirred = cmp.Or(compactEvery, defaultCompactEvery), true
	r.node, err = raft.NewRawNode(&raft.Config{
		ID: uint64(saved.ID), Storage: r, Applied: uint64(r.state.Index),
		// Elections follow the lease's view of who is alive, never Raft's own ticks.
		HeartbeatTick: 1, ElectionTick: 1 << 30, PreVote: true, CheckQuorum: true,
		StepDownOnRemoval: true, AsyncStorageWrites: true,
		// Small enough for a datagram; a larger entry travels alone, by stream.
		MaxSizePerMsg: 1000, MaxInflightMsgs: 64,
		MaxCommittedSizePerReady: compactBytes, MaxUncommittedEntriesSize: 4 * compactBytes,
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	return r, err
}

// stir returns the node for a call that may change it.
func (r *replica) stir() *raft.RawNode {
	r.stirred, r.status = true, nil
	return r.node
}

func (r *replica) basicStatus() *raft.BasicStatus {
	if r.status == nil {
		r.status = new(r.node.BasicStatus())
	}
	return r.status
}

// InitialState implements raft.Storage.
func (r *replica) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return r.hard, confStateOf(r.state), nil
}

// Snapshot implements raft.Storage. It is made when needed, so it names the
// voters of today and no copy sits in memory.
func (r *replica) Snapshot() (*pb.Snapshot, error) { return r.snapshot(), nil }

func (r *replica) snapshot() *pb.Snapshot { return snapshotOf(r.state, r.term) }

func (r *replica) restore(snapshot *pb.Snapshot) error {
	s, err := ledger.Decode(snapshot.GetData())
	if err != nil {
		return err
	}
	if uint64(s.Index) != snapshot.GetMetadata().GetIndex() {
		return errors.New("read ledger: the snapshot is not where it says it is")
	}
	r.state, r.term, r.entries, r.bytes = s, snapshot.GetMetadata().GetTerm(), 0, 0
	return r.ApplySnapshot(&pb.Snapshot{Metadata: snapshot.GetMetadata()})
}

// apply applies one committed entry. It returns the command's id, the change of
// voters that it made, if any, and its rejection.
func (r *replica) apply(e *pb.Entry) (id uint64, change *pb.ConfChange, err error) {
	index, data := ledger.Index(e.GetIndex()), e.GetData()
	r.state.Index, r.term = index, e.GetTerm()
	r.entries++
	r.bytes += len(data)
	changesVoters := e.GetType() == pb.EntryConfChange
	if changesVoters {
		var carrier pb.ConfChange
		if err := proto.Unmarshal(data, &carrier); err != nil {
			return 0, nil, err
		}
		data = carrier.GetContext()
	}
	if len(data) == 0 {
		return 0, nil, nil
	}
	cmd, err := ledger.DecodeCommand(data)
	if err != nil {
		return 0, nil, err
	}
	if change = confChangeOf(cmd.Ops); changesVoters != (change != nil) || changesVoters && len(cmd.Ops) != 1 {
		return cmd.ID, nil, errors.New("a change of voters must travel alone")
	}
	if err := r.state.Apply(index, cmd); err != nil {
		return cmd.ID, nil, err
	}
	return cmd.ID, change, nil
}

func confChangeOf(ops []ledger.Op) *pb.ConfChange {
	for _, op := range ops {
		if op, ok := op.(ledger.VoterChange); ok {
			id, gains := op.Voter()
			kind := pb.ConfChangeRemoveNode
			if gains {
				kind = pb.ConfChangeAddNode
			}
			return &pb.ConfChange{Type: kind.Enum(), NodeId: new(uint64(id))}
		}
	}
	return nil
}

// propose hands a command to Raft. It may be lost, and its lane then repeats it.
func (r *replica) propose(cmd ledger.Command) {
	if change := confChangeOf(cmd.Ops); change != nil {
		change.Context = cmd.Encode()
		_ = r.stir().ProposeConfChange(change)
		return
	}
	_ = r.stir().Propose(cmd.Encode())
}
