package quorum

import (
	"errors"
	"math"
	"time"

	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

// Inspect returns the ledger in a state directory, with every entry applied,
// also those that may never have been committed.
func Inspect(saved store.Saved) (*ledger.State, error) {
	if saved.Snapshot == nil {
		return nil, errors.New("this member never joined a cluster")
	}
	r, err := replay(saved, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	return r.state, nil
}

// Recover returns the write that turns a stopped node's state into that of a new
// cluster with the given random identity, in which it is the only voter.
func Recover(saved store.Saved, cluster ledger.ID, now time.Time) (store.Write, error) {
	if saved.Retired != "" {
		return store.Write{}, errors.New(saved.Retired)
	}
	old, err := Inspect(saved)
	if err != nil {
		return store.Write{}, err
	}
	s, err := old.Recovered(cluster, saved.Name, now.UnixNano())
	if err != nil {
		return store.Write{}, err
	}
	snapshot := snapshotOf(s, saved.HardState.GetTerm()+1)
	return store.Write{Snapshot: snapshot, Replace: true, HardState: hardStateOf(snapshot)}, nil
}
