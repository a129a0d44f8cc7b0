package resources

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

// Options are the Runner's surroundings. The functions must be safe for
// concurrent use and never block.
type Options struct {
	Node       string
	RunDir     string // survives the daemon, not a reboot
	StateDir   string // survives a reboot
	Kinds      func(name string) (Kind, bool)
	Peers      func(service string) []Peer
	Tolerance  func() time.Duration
	LeaseUntil func() clock.Instant
	Report     func(Report)
	Log        *slog.Logger
}

// Runner brings each service on this node to its Goal, and keeps it there.
type Runner struct {
	opts      Options
	records   records
	inherited []string
	turns     chan struct{} // limits how many calls begin at once

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
	calls   sync.WaitGroup // of drivers, which may never return

	mu       sync.Mutex
	services map[string]*service
	left     map[string]record // by an earlier daemon, until the service has a goal
}

// NewRunner reads what earlier daemons left. It touches no service until that
// service has a goal.
func NewRunner(opts Options) (*Runner, error) {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	records, left, err := openRecords(opts.RunDir)
	if err != nil {
		return nil, fmt.Errorf("read which services were left running: %w", err)
	}
	r := &Runner{
		opts:      opts,
		records:   records,
		inherited: slices.Sorted(maps.Keys(left)),
		turns:     make(chan struct{}, 4*max(2, runtime.NumCPU())),
		services:  map[string]*service{},
		left:      left,
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r, nil
}

// Inherited returns, sorted, the services that an earlier daemon of this boot may
// have left running, whether active or as a standby.
func (r *Runner) Inherited() []string { return slices.Clone(r.inherited) }

// Set replaces a service's goal. It never blocks.
func (r *Runner) Set(g Goal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	if s := r.services[g.Service]; s != nil {
		s.set(g)
		return
	}
	s := newService(r, g, r.left[g.Service])
	delete(r.left, g.Service)
	r.services[g.Service] = s
	r.workers.Go(s.work)
}

// Announce has every active Announcer tell the network where it is.
func (r *Runner) Announce() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.services {
		s.announce()
	}
}

// Close ends the Runner and its operations in flight. It stops no resource.
func (r *Runner) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.workers.Wait()
	returned := make(signal)
	go func() { r.calls.Wait(); close(returned) }()
	select {
	case <-returned:
	case <-time.After(overrunGrace):
		r.opts.Log.Warn("leaving behind a resource operation that does not return")
	}
}

// retire forgets a service that is gone, unless it has been given a new goal.
func (r *Runner) retire(goal context.Context, s *service) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if goal.Err() != nil {
		return false
	}
	delete(r.services, s.name)
	s.cancel()
	return true
}

// signal wakes one waiter, now or when it next waits. It has room for one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// pause waits for d, or until wake is raised, and reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration, wake signal) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// backoff is the wait after so many failures in a row.
func backoff(failures int) time.Duration {
	return min(50*time.Millisecond<<min(failures, 8), 10*time.Second)
}
