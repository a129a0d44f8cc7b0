package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

const (
	// restartMemory is how long a restart in place counts against the service.
	restartMemory = 10 * time.Minute
	leasePoll     = 20 * time.Millisecond
)

var errNoAuthority = errors.New("no authority to be active")

// fault is the failure of one resource.
type fault struct {
	unit *unit
	error
}

func (f fault) Error() string { return f.unit.name + ": " + f.error.Error() }

// keepActive starts the service, and restarts it in place as often as is allowed.
func (s *service) keepActive(ctx context.Context, g Goal) {
	s.proposal.reported = false
	if err := s.save(s.definition(), true); err != nil {
		s.report(Report{Outcome: Failed, Text: "cannot record the service before starting it: " + err.Error()})
		return
	}
	for {
		f := s.serve(ctx, g)
		if ctx.Err() != nil {
			return
		}
		// What has never run here is better tried on another node.
		neverRan := !f.unit.ran
		if f.unit.phase == up {
			f.unit.phase = claimed
		}
		s.restarts = slices.DeleteFunc(s.restarts, func(t time.Time) bool { return time.Since(t) > restartMemory })
		used, allowed := len(s.restarts), s.definition().Restarts
		if neverRan || used >= allowed {
			text := f.Error()
			if used > 0 {
				text += fmt.Sprintf(" (restarts in place: %d)", used)
			}
			s.restarts = nil
			s.report(Report{Outcome: Failed, Text: text})
			return
		}
		s.note(fmt.Sprintf("%v; restarting in place (%d of %d)", f, used+1, allowed))
		s.restarts = append(s.restarts, time.Now())
		if !s.awaitAuthority(ctx, f.unit) ||
			!s.insist(ctx, func() error { return s.stopClaimed(s.units[f.unit.index:]) }) ||
			used > 0 && !pause(ctx, min(backoff(used), time.Second), nil) {
			return
		}
	}
}

// serve brings up what is not up, and tends it until a resource fails or ctx
// ends. Each resource is tended from its own start, so a slow one delays no other.
func (s *service) serve(ctx context.Context, g Goal) (f fault) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var tending, inspecting sync.WaitGroup
	var replica Replica
	for _, u := range s.units {
		if u.phase == up {
			u.changed.raise() // an interrupted probe may have used up an event
		} else if err := s.bringUp(ctx, u, g); err != nil {
			fail(fault{u, err})
			break
		}
		inspecting.Add(1)
		tending.Go(func() {
			if u.replicated() {
				var err error
				if replica, err = s.inspectActive(ctx, u); err != nil {
					fail(fault{u, err})
				}
			}
			inspecting.Done()
			fail(fault{u, s.tend(ctx, u, g)})
		})
	}
	inspecting.Wait()
	if ctx.Err() == nil {
		s.report(Report{Outcome: Reached, Replica: replica})
	}
	<-ctx.Done()
	tending.Wait()
	errors.As(context.Cause(ctx), &f)
	return f
}

// bringUp adopts a resource that is active, and starts one that is not.
func (s *service) bringUp(ctx context.Context, u *unit, g Goal) error {
	if unknown, ok := u.driver.(unknownKind); ok {
		return unknown
	}
	state, err := Standby, error(nil)
	if u.phase != following {
		state, err = u.look(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if state == Active && u.phase != starting {
		u.phase, u.ran = up, true
		u.announce.raise()
		if err != nil {
			u.changed.raise() // tend deals with it as with any other trouble
		}
		return nil
	}
	if !s.awaitAuthority(ctx, u) {
		return ctx.Err()
	}
	// What comes later may have outlived this resource while nobody was looking.
	var stale []*unit
	if _, mends := u.driver.(Repairer); !mends {
		stale = s.units[u.index+1:]
	}
	if (err != nil || state == Unknown) && !u.replicated() {
		u.phase, stale = claimed, s.units[u.index:]
	}
	if !s.insist(ctx, func() error { return s.stopClaimed(stale) }) {
		return ctx.Err()
	}
	u.phase = starting
	if err := s.activate(ctx, u, g, u.driver.Start); err != nil {
		return fmt.Errorf("start failed: %w", err)
	}
	u.phase, u.ran = up, true
	return nil
}

// activate calls Start or Repair under a lease that holds at that very moment.
func (s *service) activate(ctx context.Context, u *unit, g Goal, op func(context.Context, Grant) error) error {
	for s.awaitAuthority(ctx, u) {
		grant := Grant{Token: g.Token}
		if u.replicated() {
			_, latest := s.latest()
			if latest.Sync.Version == 0 && u.synchronizer() {
				continue
			}
			grant.Lineage = cmp.Or(g.Upstream.Lineage, s.lineage)
			grant.Required = s.proposal.widen(latest.Sync)
		}
		err := u.do(ctx, u.timing().Start, func(ctx context.Context) error {
			if !s.authorised(u) { // the call may have waited for its turn
				return errNoAuthority
			}
			return op(ctx, grant)
		})
		if !errors.Is(err, errNoAuthority) {
			return err
		}
	}
	return ctx.Err()
}

func (s *service) authorised(u *unit) bool {
	_, g := s.latest()
	return clock.Now() < s.leaseUntil() && (g.Sync.Version != 0 || !u.synchronizer())
}

// awaitAuthority waits until u may be started, and reports whether ctx still lasts.
func (s *service) awaitAuthority(ctx context.Context, u *unit) bool {
	if ctx.Err() == nil && !s.authorised(u) {
		s.report(Report{Outcome: Progressed, Text: u.name + ": waiting for a majority to confirm that it may start"})
		for pause(ctx, leasePoll, nil) && !s.authorised(u) {
			continue
		}
		if ctx.Err() == nil {
			s.report(Report{Outcome: Progressed})
		}
	}
	return ctx.Err() == nil
}

func (s *service) inspectActive(ctx context.Context, u *unit) (Replica, error) {
	for tries := 1; ; tries++ {
		replica, err := u.inspect(ctx)
		if err == nil {
			s.lineage = replica.Lineage
			return replica, nil
		}
		if tries == slowLimit || !pause(ctx, backoff(tries), nil) {
			return Replica{}, fmt.Errorf("cannot tell what data it holds: %w", err)
		}
	}
}

func (u *unit) inspect(ctx context.Context) (Replica, error) {
	return call(ctx, u, u.timing().Probe, u.driver.(Replicated).Inspect)
}
