package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// insist repeats a stop until it works, reporting each new reason why it has
// not. It returns false if ctx ends first.
func (s *service) insist(ctx context.Context, stop func() error) bool {
	var reported string
	for failures := 1; ctx.Err() == nil; failures++ {
		err := stop()
		if err == nil {
			return true
		}
		if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			s.report(Report{Outcome: StopFailed, Text: reported})
		}
		pause(ctx, backoff(failures), nil)
	}
	return false
}

// stopClaimed stops those of units that the Runner may have made active.
func (s *service) stopClaimed(units []*unit) error {
	return s.stopEach(s.calm(), units, func(u *unit) (bool, error) { return u.phase >= claimed, nil })
}

// clear is a planned stop: it leaves of units only what role allows. Its probes
// end with ctx; its stops do not.
func (s *service) clear(ctx context.Context, units []*unit, role Role) error {
	calm := s.calm()
	for _, u := range slices.Backward(units) {
		if p, ok := u.driver.(Preparer); ok && u.phase == up && calm.Err() == nil {
			if err := s.gently(calm, u, p.PrepareStop); err != nil {
				s.log().Warn("stopping without preparation", "resource", u.name, "error", err)
			}
		}
	}
	return s.stopEach(calm, units, func(u *unit) (bool, error) { return s.mustStop(ctx, u, role) })
}

// mustStop decides whether u may be more than role allows.
func (s *service) mustStop(ctx context.Context, u *unit, role Role) (bool, error) {
	mayFollow := role == RoleStandby && u.replicated()
	if u.phase >= claimed || u.phase != idle && !mayFollow {
		return true, nil
	}
	state, err := u.look(ctx)
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case state == Active, state == Standby && !mayFollow:
		s.note(u.name + ": found running where it should not be; stopping it")
		return true, nil
	case errors.Is(err, errOverrun):
		return true, nil
	case u.phase == following:
		return false, nil // an ailing standby is for Follow to mend
	}
	return err != nil || state == Unknown, nil //nolint:nilerr // a failed probe is a reason to stop
}

// stopEach stops the chosen units, last first. After a failure it leaves alone
// what the failed one may still be using, unless the lease is gone.
func (s *service) stopEach(calm context.Context, units []*unit, chosen func(*unit) (bool, error)) error {
	var failures error
	for _, u := range slices.Backward(units) {
		must, err := chosen(u)
		if must {
			err = s.stop(calm, u)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: stop failed: %w", u.name, err))
			if calm.Err() == nil {
				break
			}
		}
	}
	return failures
}

// stop is gentle while calm lasts. If it is hurried, the timeout begins again.
func (s *service) stop(calm context.Context, u *unit) error {
	u.phase = claimed
	err := calm.Err()
	if err == nil {
		err = s.gently(calm, u, func(ctx context.Context) error { return u.driver.Stop(ctx, false) })
	}
	if err != nil && calm.Err() != nil {
		err = u.do(s.r.ctx, u.timing().Stop, func(ctx context.Context) error { return u.driver.Stop(ctx, true) })
	}
	if err == nil {
		u.phase, u.slow = idle, 0
	}
	return err
}

// gently makes a call that only an urgent goal or Close interrupts.
func (s *service) gently(calm context.Context, u *unit, op func(context.Context) error) error {
	ctx, cancel := context.WithCancel(s.r.ctx)
	defer cancel()
	defer context.AfterFunc(calm, cancel)()
	return u.do(ctx, u.timing().Stop, op)
}
