package resources

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// repairMemory is how long repairs count as one episode, which is noted once and
// slowed down, in case another program keeps undoing them.
const repairMemory = time.Minute

// tend looks after an active resource. It returns what is wrong with it, or when
// ctx ends.
func (s *service) tend(ctx context.Context, u *unit, g Goal) error {
	probeDue := time.NewTimer(u.timing().Interval)
	var syncDue <-chan time.Time
	var syncChanged signal
	if u.synchronizer() {
		syncDue, syncChanged = time.After(0), s.syncChanged
	}
	var repairs episode
	for {
		var probe, synchronize bool
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-probeDue.C:
			probe = true
		case <-u.changed:
			probe = true
		case <-syncDue:
			synchronize = true
		case <-syncChanged:
			synchronize = true
		case <-u.announce:
			if a, ok := u.driver.(Announcer); ok {
				// If it hangs, the next probe says so.
				_ = u.do(ctx, u.timing().Probe, func(context.Context) error { a.Announce(); return nil })
			}
		}
		if probe {
			if err := s.check(ctx, u, g, &repairs); err != nil {
				return err
			}
			probeDue.Reset(u.timing().Interval)
		}
		if synchronize {
			next, err := s.synchronize(ctx, u)
			if err != nil {
				return err
			}
			syncDue = time.After(next)
		}
	}
}

// episode counts events that follow one another closely.
type episode struct {
	count int
	last  time.Time
}

// add counts one more, and returns how many came before it.
func (e *episode) add() int {
	if time.Since(e.last) > repairMemory {
		e.count = 0
	}
	e.count, e.last = e.count+1, time.Now()
	return e.count - 1
}

// check probes an active resource, and repairs it if that is needed and possible.
func (s *service) check(ctx context.Context, u *unit, g Goal, repairs *episode) error {
	trouble := troubleIn(u.probe(ctx))
	repairer, mends := u.driver.(Repairer)
	if trouble == nil || !mends || errors.Is(trouble, errOverrun) {
		return trouble
	}
	earlier := repairs.add()
	if earlier > 0 && !pause(ctx, min(backoff(earlier-1), time.Second), nil) {
		return ctx.Err()
	}
	if err := s.activate(ctx, u, g, repairer.Repair); err != nil {
		if err.Error() == trouble.Error() {
			return trouble
		}
		return fmt.Errorf("%w; repair failed: %w", trouble, err)
	}
	if err := troubleIn(u.probe(ctx)); err != nil {
		return fmt.Errorf("%w, even after a repair", err)
	}
	if earlier == 0 {
		s.note(fmt.Sprintf("%s: %v; repaired", u.name, trouble))
	}
	return nil
}

// troubleIn judges the probe of a resource that should be active.
func troubleIn(state State, verdict bool, err error) error {
	switch {
	case err != nil:
		return err
	case !verdict, state == Active:
		return nil
	case state == Stopped:
		return errors.New("found stopped")
	case state == Standby:
		return errors.New("found running as a standby")
	}
	return errors.New("its state cannot be told")
}
