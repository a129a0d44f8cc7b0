package resources

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// keepInactive stops what RoleOff or RoleStandby does not allow, and keeps it so.
func (s *service) keepInactive(ctx context.Context, g Goal) {
	for s.insist(ctx, func() error { return s.clear(ctx, s.units, g.Role) }) {
		s.restarts, s.lineage, s.proposal = nil, "", proposal{}
		for _, u := range s.units {
			u.ran = false
		}
		replica := s.replica()
		if g.Role == RoleOff || replica == nil {
			s.forget()
			s.report(Report{Outcome: Reached})
			s.keepStopped(ctx, s.units)
			return
		}
		replica.phase = following
		_ = s.save(s.definition(), false) // follow tries again, and reports a failure
		s.report(Report{Outcome: Reached})

		// The others are watched separately, because a Follow can take hours.
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		others := slices.DeleteFunc(slices.Clone(s.units), (*unit).replicated)
		watcher.Go(func() { s.keepStopped(watching, others) })
		s.keepFollowing(ctx, replica, g.Upstream)
		stop()
		watcher.Wait()
	}
}

// keepStopped stops any of units that turns up, until ctx ends.
func (s *service) keepStopped(ctx context.Context, units []*unit) {
	if len(units) == 0 {
		return
	}
	interval := units[0].timing().Interval
	for _, u := range units[1:] {
		interval = min(interval, u.timing().Interval)
	}
	for pause(ctx, interval, s.changed) {
		tries := 0
		if s.insist(ctx, func() error { tries++; return s.clear(ctx, units, RoleOff) }) && tries > 1 {
			s.report(Report{Outcome: Reached})
		}
		pause(ctx, backoff(0), nil) // a stop may itself cause an event
	}
}

// keepFollowing keeps u a standby. It returns when ctx ends or u must be stopped.
func (s *service) keepFollowing(ctx context.Context, u *unit, upstream Upstream) {
	var last Report
	for failures := 0; ; {
		replica, err := s.follow(ctx, u, upstream)
		news := Report{Outcome: Copied, Replica: replica}
		wait, wake := u.timing().Interval, u.changed
		if err == nil {
			failures = 0
		} else {
			failures++
			wait, wake = backoff(failures), nil
			news.Text = u.name + ": " + err.Error()
			if news.Replica, err = u.inspect(ctx); err != nil {
				news.Replica = Replica{} // not promotable
			}
		}
		if ctx.Err() != nil {
			return
		}
		if upstream.Node != "" {
			last.Replica.Offset = news.Replica.Offset // it moves all the time
		}
		if last.Outcome != Copied || last.Replica != news.Replica || last.Text != news.Text {
			s.report(news)
		}
		last = news
		if !pause(ctx, wait, wake) {
			return
		}
		if must, _ := s.mustStop(ctx, u, RoleStandby); must {
			u.phase = claimed
			return
		}
	}
}

func (s *service) follow(ctx context.Context, u *unit, upstream Upstream) (Replica, error) {
	if err := s.save(s.definition(), false); err != nil {
		return Replica{}, fmt.Errorf("cannot record the service before starting it: %w", err)
	}
	const noDeadline time.Duration = 0
	return call(ctx, u, noDeadline, func(ctx context.Context) (Replica, error) {
		return u.driver.(Replicated).Follow(ctx, upstream)
	})
}
