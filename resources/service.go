package resources

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

// service pursues the goals of one service, one after another.
type service struct {
	r           *Runner
	name        string
	changed     signal // some resource is worth probing
	syncChanged signal
	pursued     atomic.Uint64 // the ID of the goal that reports answer

	mu      sync.Mutex
	goal    Goal            // the latest
	ctx     context.Context // ends when goal is replaced
	cancel  context.CancelFunc
	calmCtx context.Context // ends when a goal is urgent
	hurry   context.CancelFunc
	def     *Definition // that of units
	units   []*unit     // written only by work

	// The rest belongs to work, and to the goroutines that it waits for.
	unwatch      context.CancelFunc
	saved        record
	restarts     []time.Time
	lineage      string // learnt from the resource itself
	proposal     proposal
	syncFailures int // in a row
}

func newService(r *Runner, g Goal, left record) *service {
	s := &service{r: r, name: g.Service, changed: make(signal, 1), syncChanged: make(signal, 1), saved: left}
	s.set(g)
	return s
}

func (s *service) set(g Goal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.goal
	if s.ctx != nil && g.ID == old.ID {
		s.goal.Sync = g.Sync
		if !g.Sync.equal(old.Sync) {
			s.syncChanged.raise()
		}
		return
	}
	if s.ctx != nil {
		s.cancel()
	}
	s.goal = g
	s.ctx, s.cancel = context.WithCancel(s.r.ctx)
	if s.calmCtx == nil || old.Urgent {
		s.calmCtx, s.hurry = context.WithCancel(context.Background())
	}
	if g.Urgent {
		s.hurry()
	}
	if sameResources(s.def, g.Definition) {
		s.def = g.Definition // for its timing and Restarts
	}
}

func sameResources(a, b *Definition) bool {
	return a != nil && b != nil && a.Digest == b.Digest && len(a.Resources) == len(b.Resources)
}

func (s *service) latest() (context.Context, Goal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ctx, s.goal
}

func (s *service) calm() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calmCtx
}

func (s *service) definition() *Definition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.def
}

func (s *service) announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.units {
		u.announce.raise()
	}
}

func (s *service) leaseUntil() clock.Instant {
	if _, g := s.latest(); g.Keep || g.Role == RoleUnmanaged {
		return clock.Never
	}
	return s.r.opts.LeaseUntil()
}

func (s *service) log() *slog.Logger { return s.r.opts.Log.With("service", s.name) }

func (s *service) report(rep Report) {
	if s.r.ctx.Err() == nil {
		rep.Service, rep.Goal = s.name, s.pursued.Load()
		s.r.opts.Report(rep)
	}
}

func (s *service) note(text string) { s.report(Report{Outcome: Noted, Text: text}) }

func (s *service) work() {
	if s.saved.Definition != nil {
		s.load(s.saved.Definition)
		for _, u := range s.units {
			if s.saved.Active {
				u.phase = claimed
			} else if u.replicated() {
				u.phase = leftStandby
			}
		}
	}
	for s.r.ctx.Err() == nil {
		ctx, g := s.latest()
		s.pursued.Store(g.ID)
		s.pursue(ctx, g)
		if s.definition() == nil && s.r.retire(ctx, s) {
			return
		}
		<-ctx.Done()
	}
}

// pursue returns when the goal is replaced, or nothing more can be done for it.
func (s *service) pursue(ctx context.Context, g Goal) {
	if s.definition() == nil {
		s.load(g.Definition)
	}
	if g.Role == RoleUnmanaged {
		s.letGo()
		s.report(Report{Outcome: Reached})
		return
	}
	s.learnTiming(ctx)
	if def := s.definition(); def != nil && !sameResources(def, g.Definition) {
		if !s.insist(ctx, func() error { return s.clear(ctx, s.units, RoleOff) }) {
			return
		}
		s.forget()
		s.load(g.Definition)
		s.learnTiming(ctx)
	}
	switch {
	case ctx.Err() != nil:
	case g.Definition == nil && g.Role == RoleActive:
		s.report(Report{Outcome: Failed, Text: "the service is not configured"})
	case g.Definition == nil:
		s.report(Report{Outcome: Reached})
	case g.Role == RoleActive:
		s.keepActive(ctx, g)
	default:
		s.keepInactive(ctx, g)
	}
}

func (s *service) learnTiming(ctx context.Context) {
	for _, u := range s.units {
		u.learnTiming(ctx)
	}
}

// load replaces the drivers with those of def, which may be nil.
func (s *service) load(def *Definition) {
	if s.unwatch != nil {
		s.unwatch()
	}
	s.unwatch, s.restarts = nil, nil
	var units []*unit
	if def != nil {
		var watching context.Context
		watching, s.unwatch = context.WithCancel(s.r.ctx)
		for i, res := range def.Resources {
			u := s.newUnit(i, res)
			units = append(units, u)
			if w, ok := u.driver.(Watcher); ok {
				s.r.calls.Go(func() { w.Watch(watching, func() { u.changed.raise(); s.changed.raise() }) })
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.def, s.units = def, units
	if sameResources(def, s.goal.Definition) {
		s.def = s.goal.Definition
	}
}

// letGo forgets what an operator may change while the service is unmanaged.
func (s *service) letGo() {
	for _, u := range s.units {
		switch u.phase {
		case starting, up:
			u.phase = claimed
		case following:
			u.phase = leftStandby
		}
	}
}

func (s *service) replica() *unit {
	if i := slices.IndexFunc(s.units, (*unit).replicated); i >= 0 {
		return s.units[i]
	}
	return nil
}

// save records what may be running from now on.
func (s *service) save(def *Definition, active bool) error {
	if s.saved.Definition == def && s.saved.Active == active {
		return nil
	}
	rec := record{Version: recordVersion, Service: s.name, Definition: def, Active: active}
	if err := s.r.records.write(rec); err != nil {
		return err
	}
	s.saved = rec
	return nil
}

// forget follows a verified stop of everything.
func (s *service) forget() {
	if err := s.save(nil, false); err != nil {
		s.log().Warn("cannot remove the record of a stopped service", "error", err)
	}
}
