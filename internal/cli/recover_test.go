package cli_test

import (
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

func TestRecoverNeedsAStoppedDaemonAndAnAttestation(t *testing.T) {
	r := start(t, apitest.Database("db"))
	const line = "recover --state-dir $DIR/state"
	r.picket(line+" --yes", 1, "no such file")

	old := r.View().State
	disk, _, err := store.Open(r.Dir+"/state", "b")
	r.must(err)
	index, term := uint64(old.Index), uint64(1)
	r.must(disk.Write(store.Write{
		Snapshot:  &pb.Snapshot{Data: old.Encode(), Metadata: &pb.SnapshotMetadata{Index: &index, Term: &term}},
		HardState: &pb.HardState{Term: &term, Commit: &index},
	}))
	r.picket(line+" --yes", 1, "stop picketd")
	r.must(disk.Close())

	onDisk := func() *ledger.State {
		saved, err := store.Read(r.Dir + "/state")
		r.must(err)
		s, err := quorum.Inspect(saved)
		r.must(err)
		return s
	}
	if r.picket(line, 1, "db on a, with token 1", "no answer"); onDisk().Cluster != old.Cluster {
		t.Fatal("it went ahead with no answer")
	}
	r.picket(line+" --yes", 0, "Empty the state directory", "picket promote db b --accept-data-loss")
	if s := onDisk(); len(s.Members) != 1 || s.Cluster == old.Cluster || s.LastToken <= old.LastToken {
		t.Errorf("recovered: %+v", s)
	}
	r.picket(line+" --yes", 1, "only voter already")
}
