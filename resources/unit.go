package resources

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	// overrunGrace is how long past its deadline a call may take to return.
	overrunGrace = 5 * time.Second
	// longestTurn frees the turn of a call that is waiting rather than working,
	// so that slow resources cannot hold up the others.
	longestTurn = 250 * time.Millisecond
	// slowLimit is how many checks in a row must time out to count as a failure.
	slowLimit = 3
)

var (
	errSlow    = errors.New("timed out")
	errOverrun = errors.New("an operation has overrun its deadline and does not return")
)

// phase is what the Runner knows of a resource from its own acts.
type phase int

const (
	idle        phase = iota // not started since its last verified stop, if any
	leftStandby              // a standby once, but others have had charge of it since
	following                // verified not to be active, and given to Follow
	claimed                  // may be active, whatever a probe says
	starting                 // claimed, and a Start has yet to succeed
	up                       // started or adopted, and not seen to fail
)

// unit is one resource of a service. One goroutine at a time has charge of it.
type unit struct {
	s      *service
	index  int
	name   string
	kind   Kind
	driver Driver

	changed  signal // a probe is worthwhile
	announce signal

	phase    phase
	timed    bool   // a Timer has given its defaults
	ran      bool   // it has been up since the service last came to this node
	slow     int    // probes in a row that timed out
	inFlight signal // closed when the last call has returned
}

func (s *service) newUnit(index int, res Resource) *unit {
	opts := s.r.opts
	u := &unit{s: s, index: index, name: res.Name, changed: make(signal, 1), announce: make(signal, 1)}
	var known bool
	if u.kind, known = opts.Kinds(res.Kind); !known {
		u.driver = unknownKind(res.Kind)
		return u
	}
	host := Host{
		Node: opts.Node, Service: s.name, Resource: res.Name,
		RunDir:     resourceDir(opts.RunDir, s.name, res.Name),
		StateDir:   resourceDir(opts.StateDir, s.name, res.Name),
		Log:        opts.Log.With("service", s.name, "resource", res.Name),
		Peers:      func() []Peer { return opts.Peers(s.name) },
		Tolerance:  opts.Tolerance,
		LeaseUntil: s.leaseUntil,
		Note:       s.note,
		Progress:   func(text string) { s.report(Report{Outcome: Progressed, Text: text}) },
	}
	if !u.kind.Light {
		// Not fatal: a full or read-only disk must not keep a resource from stopping.
		if err := errors.Join(os.MkdirAll(host.RunDir, 0o755), os.MkdirAll(host.StateDir, 0o755)); err != nil {
			host.Log.Warn("cannot create the resource's directories", "error", err)
		}
	}
	u.driver = u.kind.New(host, res.Values)
	return u
}

func (u *unit) replicated() bool { _, ok := u.driver.(Replicated); return ok }

func (u *unit) timing() Timing {
	return u.kind.TimingOf(u.s.definition().Resources[u.index].Values)
}

// learnTiming asks a Timer for its defaults, until it has answered once.
func (u *unit) learnTiming(ctx context.Context) {
	timer, ok := u.driver.(Timer)
	if !ok || u.timed {
		return
	}
	// A failure here shows again, with more to say, in the calls that follow.
	if timing, err := call(ctx, u, u.timing().Probe, timer.Timing); err == nil {
		u.kind.Timing, u.timed = timing.or(u.kind.Timing), true
	}
}

// probe looks once. It reports errSlow only for the last of several in a row, and
// before that has no verdict.
func (u *unit) probe(ctx context.Context) (state State, verdict bool, err error) {
	state, err = call(ctx, u, u.timing().Probe, u.driver.Probe)
	if errors.Is(err, errSlow) {
		if u.slow++; u.slow < slowLimit {
			u.s.log().Warn("a check timed out", "resource", u.name, "in_a_row", u.slow)
			return Unknown, false, nil
		}
		err = fmt.Errorf("%d checks in a row failed: %w", u.slow, err)
	}
	if ctx.Err() == nil {
		u.slow = 0
	}
	return state, true, err
}

// look probes until there is a verdict.
func (u *unit) look(ctx context.Context) (State, error) {
	for {
		if state, verdict, err := u.probe(ctx); verdict {
			return state, err
		}
	}
}

// do is call for an operation without a result.
func (u *unit) do(ctx context.Context, timeout time.Duration, op func(context.Context) error) error {
	_, err := call(ctx, u, timeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, op(ctx) })
	return err
}

// call makes one call of a driver. The timeout, if not zero, runs from when the
// previous call has returned and this one has its turn. When ctx ends, call
// returns at once and leaves the waiting to the next.
func call[T any](ctx context.Context, u *unit, timeout time.Duration, op func(context.Context) (T, error)) (T, error) {
	var none T
	if err := u.awaitReturn(ctx, max(timeout, overrunGrace)); err != nil {
		return none, err
	}
	endTurn := u.takeTurn(ctx)
	defer endTurn()
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	bounded := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}

	var result T
	var err error
	returned := make(signal)
	u.inFlight = returned
	u.s.r.calls.Go(func() { defer close(returned); result, err = op(bounded) })
	select {
	case <-returned:
	case <-bounded.Done():
	}
	if err := u.awaitReturn(ctx, overrunGrace); err != nil {
		return none, err
	}
	// A driver's own timers may fire just before the context's.
	deadline, _ := bounded.Deadline()
	if err != nil && timeout > 0 && (!time.Now().Before(deadline) || errors.Is(err, context.DeadlineExceeded)) {
		err = fmt.Errorf("%w (limit %v): %w", errSlow, timeout, err)
	}
	return result, err
}

// awaitReturn returns nil once no call of the driver is in flight.
func (u *unit) awaitReturn(ctx context.Context, patience time.Duration) error {
	if u.inFlight == nil {
		return nil
	}
	pause(ctx, patience, u.inFlight)
	select {
	case <-u.inFlight:
		u.inFlight = nil
		return nil
	default:
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errOverrun
}

// takeTurn keeps hundreds of services from forking all at once. Databases, which
// are few, and urgent stops do not queue.
func (u *unit) takeTurn(ctx context.Context) (end func()) {
	if u.kind.Light || u.replicated() {
		return func() {}
	}
	turns := u.s.r.turns
	select {
	case turns <- struct{}{}:
		free := sync.OnceFunc(func() { <-turns })
		timer := time.AfterFunc(longestTurn, free)
		return func() { timer.Stop(); free() }
	case <-ctx.Done():
	case <-u.s.calm().Done():
	}
	return func() {}
}

// unknownKind stands in for a kind that only another version of Picket has.
type unknownKind string

func (k unknownKind) Error() string {
	return fmt.Sprintf("this version of Picket has no resource kind %q; upgrade this node", string(k))
}
func (k unknownKind) Probe(context.Context) (State, error) { return Stopped, nil }
func (k unknownKind) Start(context.Context, Grant) error   { return k }
func (k unknownKind) Stop(context.Context, bool) error     { return k }
