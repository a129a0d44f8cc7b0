package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// How often a Synchronizer is asked: while the record is not as wanted, and otherwise.
const (
	syncEager  = 100 * time.Millisecond
	syncSteady = time.Second
)

func (a Sync) equal(b Sync) bool {
	return a.Version == b.Version && slices.Equal(a.Required, b.Required) && slices.Equal(a.Wanted, b.Wanted)
}

func (u *unit) synchronizer() bool { _, ok := u.driver.(Synchronizer); return ok }

// proposal is the last Synced report. Until the record has another version, the
// ledger may come to hold either set.
type proposal struct {
	version  uint64
	standbys []string
	reported bool // under this goal, and since the record was last in doubt
}

// widen returns every standby that the ledger may count on.
func (p proposal) widen(record Sync) []string {
	if p.version != record.Version {
		return record.Required
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(record.Required, p.standbys))))
}

// synchronize brings the resource and the record a step closer, and says when to
// take the next. An error is a failure of the resource.
func (s *service) synchronize(ctx context.Context, u *unit) (time.Duration, error) {
	_, g := s.latest()
	if ctx.Err() != nil {
		return 0, ctx.Err() // g may be another goal
	}
	record := g.Sync
	if record.Version == 0 {
		s.proposal.reported = false
		return syncSteady, nil
	}
	if record.Version != s.proposal.version {
		standbys, err := call(ctx, u, u.timing().Probe, func(ctx context.Context) ([]string, error) {
			return u.driver.(Synchronizer).Synchronize(ctx, record.Required, record.Wanted)
		})
		switch {
		case ctx.Err() != nil, errors.Is(err, errOverrun):
			return 0, errors.Join(ctx.Err(), err)
		case err != nil:
			// Whether the resource is broken is for its probe to say.
			if s.syncFailures++; s.syncFailures == slowLimit {
				s.note(fmt.Sprintf("%s: cannot update which standbys commits wait for: %v", u.name, err))
			}
			return min(backoff(s.syncFailures), syncSteady), nil
		}
		s.syncFailures = 0
		if slices.Equal(standbys, record.Required) {
			if slices.Equal(record.Wanted, record.Required) {
				return min(syncSteady, u.timing().Interval), nil
			}
			return syncEager, nil
		}
		s.proposal = proposal{version: record.Version, standbys: standbys}
	}
	if !s.proposal.reported {
		s.proposal.reported = true
		s.report(Report{Outcome: Synced, SyncVersion: record.Version, Standbys: slices.Clone(s.proposal.standbys)})
	}
	return syncSteady, nil
}
