package resources

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
)

// rig is a Runner over scripted resources, in a bubble of fake time.
type rig struct {
	*Runner
	t     *testing.T
	dir   string
	lease atomic.Int64

	mu      sync.Mutex
	states  map[string]State
	scripts map[string]func(context.Context) error // by call, such as "stop a"
	events  map[string]func()
	copy    Replica
	inSync  []string
	calls   []string // those that change something
	reports []string
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, dir: t.TempDir(), states: map[string]State{}, scripts: map[string]func(context.Context) error{}, events: map[string]func(){}}
		r.lease.Store(int64(clock.Never - 1))
		r.boot()
		defer func() { r.Close() }()
		test(r)
	})
}

// boot replaces the daemon.
func (r *rig) boot() {
	if r.Runner != nil {
		r.Close()
	}
	var err error
	r.Runner, err = NewRunner(Options{
		RunDir: r.dir + "/run", StateDir: r.dir + "/state", Kinds: r.kind, Report: r.record,
		LeaseUntil: func() clock.Instant { return clock.Instant(r.lease.Load()) },
		Log:        slog.New(slog.DiscardHandler),
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) kind(name string) (Kind, bool) {
	return Kind{Name: name, New: func(h Host, _ param.Values) Driver {
		f := fake{r, h.Resource}
		return map[string]Driver{"plain": f, "vip": fakeAddress{f}, "db": fakeDatabase{f}}[name]
	}}, name != "future"
}

func (r *rig) record(rep Report) {
	names := []string{"", "reached", "failed", "stopfailed", "copied", "synced", "progressed", "noted"}
	text := fmt.Sprint(rep.Goal, " ", names[rep.Outcome], " ", rep.Replica.Lineage, " ", strings.Join(rep.Standbys, "+"), " ", rep.Text)
	r.locked(func() { r.reports = append(r.reports, strings.Join(strings.Fields(text), " ")) })
}

func (r *rig) locked(f func()) { r.mu.Lock(); defer r.mu.Unlock(); f() }

func (r *rig) on(call string, script func(context.Context) error) {
	r.locked(func() { r.scripts[call] = script })
}

// becomes changes a resource behind the Runner's back.
func (r *rig) becomes(name string, state State) {
	r.locked(func() {
		r.states[name] = state
		if changed := r.events[name]; changed != nil {
			changed()
		}
	})
}

// expect lets time pass, and checks the calls, and how the reports begin, since it last did.
func (r *rig) expect(after time.Duration, calls string, reports ...string) {
	r.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(slices.Compact(r.calls), ", "); got != calls {
		r.t.Errorf("calls are %q, want %q", got, calls)
	}
	if !slices.EqualFunc(r.reports, reports, strings.HasPrefix) {
		r.t.Errorf("reports are %q, want %q", r.reports, reports)
	}
	r.calls, r.reports = nil, nil
}

// skip forgets what has happened so far.
func (r *rig) skip() {
	synctest.Wait()
	r.locked(func() { r.calls, r.reports = nil, nil })
}

// goal is for a service of the named resources. "vip", "db" and "future" are kinds too.
func goal(id uint64, role Role, names ...string) Goal {
	def := &Definition{Digest: strings.Join(names, " "), Restarts: 2}
	for _, name := range names {
		kind := name
		if len(name) == 1 {
			kind = "plain"
		}
		def.Resources = append(def.Resources, Resource{Name: name, Kind: kind})
	}
	return Goal{Service: "web@a", ID: id, Role: role, Definition: def, Token: 7, Sync: Sync{Version: 1}}
}

func hang(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

type fake struct {
	r    *rig
	name string
}

func (f fake) act(ctx context.Context, verb, detail string, then State) error {
	var script func(context.Context) error
	f.r.locked(func() {
		if script = f.r.scripts[verb+" "+f.name]; verb != "probe" {
			f.r.calls = append(f.r.calls, strings.TrimSpace(verb+" "+f.name+" "+detail))
		}
	})
	if script != nil {
		if err := script(ctx); err != nil {
			return err
		}
	}
	if then != Unknown {
		f.r.locked(func() { f.r.states[f.name] = then })
	}
	return nil
}

func (f fake) Probe(ctx context.Context) (state State, err error) {
	if err = f.act(ctx, "probe", "", Unknown); err == nil {
		f.r.locked(func() { state = max(f.r.states[f.name], Stopped) })
	}
	return state, err
}

func (f fake) Start(ctx context.Context, g Grant) error {
	return f.act(ctx, "start", g.Lineage+strings.Join(g.Required, "+"), Active)
}

func (f fake) Stop(ctx context.Context, urgent bool) error {
	if urgent {
		return f.act(ctx, "kill", "", Stopped)
	}
	return f.act(ctx, "stop", "", Stopped)
}

func (f fake) Watch(ctx context.Context, changed func()) {
	f.r.locked(func() { f.r.events[f.name] = changed })
	<-ctx.Done()
}

type fakeAddress struct{ fake }

func (f fakeAddress) Repair(ctx context.Context, _ Grant) error {
	return f.act(ctx, "repair", "", Active)
}
func (f fakeAddress) Announce() { _ = f.act(context.Background(), "announce", "", Unknown) }

type fakeDatabase struct{ fake }

func (f fakeDatabase) PrepareStop(ctx context.Context) error {
	return f.act(ctx, "prepare", "", Unknown)
}

func (f fakeDatabase) Follow(ctx context.Context, up Upstream) (Replica, error) {
	if err := f.act(ctx, "follow", up.Node, Standby); err != nil {
		return Replica{}, err
	}
	return f.Inspect(ctx)
}

func (f fakeDatabase) Inspect(context.Context) (replica Replica, _ error) {
	f.r.locked(func() { replica = f.r.copy })
	return replica, nil
}

// Synchronize shows in the calls only once a test has set inSync.
func (f fakeDatabase) Synchronize(ctx context.Context, required, _ []string) (standbys []string, _ error) {
	f.r.locked(func() { standbys = f.r.inSync })
	if standbys == nil {
		return required, nil
	}
	return standbys, f.act(ctx, "sync", strings.Join(required, "+"), Unknown)
}
