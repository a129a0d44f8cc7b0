// Package sim drives Picket's real member, ledger, planner and controller through
// a simulated network, disks, clocks, resources and fence devices. A seed fixes
// everything, so one seed replays one failure:
//
//	go test ./tests/sim -run Seeds -seed 42 -v
package sim

import (
	"container/heap"
	"crypto/ed25519"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// signer stands for the cluster key.
var signer = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// World is one cluster and everything around it.
type World struct {
	rng    *rand.Rand
	now    time.Duration
	queue  queue
	serial uint64
	trace  io.Writer // nil for none

	hosts  []*host
	byName map[string]*host
	net    network
	speed  speeds
	// watchdogTimeout stays as it is when the tolerance changes.
	watchdogTimeout time.Duration

	config *config.Config         // what a new host is given
	models map[string]*plan.Model // by document
	data   map[string]*database   // by service

	revision uint64 // of config in the ledger
	// What the operator has been through.
	lostState, changedVoters bool

	ambushes int           // still to come
	quarry   *host         // the victim of the one under way
	calmAt   time.Duration // when the last fault ends

	judge judge
	// Reached counts the rare states that this world got into.
	Reached map[string]int
}

// speeds bound how long things take. Each takes a random part of its bound.
type speeds struct {
	disk, resource, device, boot time.Duration
	compactEvery                 int
}

// NewWorld returns a world whose hosts are all off.
func NewWorld(seed uint64, c *config.Config, trace io.Writer) *World {
	t := c.Cluster.Tolerance
	w := &World{
		rng: rand.New(rand.NewPCG(seed, 0)), trace: trace,
		byName: map[string]*host{}, models: map[string]*plan.Model{}, data: map[string]*database{}, Reached: map[string]int{},
		net:   network{delay: t / 1000, cut: map[link]int{}},
		speed: speeds{disk: t / 500, resource: t / 100, device: t / 100, boot: t},
		judge: newJudge(), watchdogTimeout: 3 * t,
	}
	w.adopt(c)
	return w
}

// adopt makes a configuration known, and builds the hosts that it adds.
func (w *World) adopt(c *config.Config) *plan.Model {
	c.Text = fmt.Sprint("configuration ", len(w.models))
	c.Digest = c.Text
	model := plan.NewModel(c)
	w.config, w.models[c.Text] = c, model
	for _, m := range model.LedgerConfig(0, "").Members {
		if w.byName[m.Name] == nil {
			h := newHost(w, m.Name, m.Witness)
			w.hosts, w.byName[m.Name] = append(w.hosts, h), h
		}
	}
	return model
}

func (w *World) tolerance() time.Duration { return w.config.Cluster.Tolerance }

// upTo returns a random duration below limit.
func (w *World) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(max(limit, 1))))
}

func (w *World) chance(p float64) bool { return p > 0 && w.rng.Float64() < p }

func pick[T any](w *World, from []T) T { return from[w.rng.IntN(len(from))] }

func (w *World) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%7.3fs %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// after schedules something that happens whatever becomes of any host.
func (w *World) after(d time.Duration, f func()) {
	w.serial++
	heap.Push(&w.queue, &event{at: w.now + max(d, 0), serial: w.serial, run: f})
}

// Run lets d pass, or less if a promise is broken.
func (w *World) Run(d time.Duration) {
	end := w.now + d
	for w.judge.broken == nil && len(w.queue) > 0 && w.queue[0].at <= end {
		e := heap.Pop(&w.queue).(*event)
		w.now = e.at
		e.run()
	}
	if w.judge.broken == nil {
		w.now = end
	}
}

// Broken returns the first promise that was broken, or nil.
func (w *World) Broken() error { return w.judge.broken }

// state returns the newest ledger that a running daemon has, or nil.
func (w *World) state() *ledger.State {
	var newest *ledger.State
	for _, h := range w.hosts {
		if h.daemon != nil {
			if s := h.daemon.member.State(); s != nil && (newest == nil || s.Index > newest.Index) {
				newest = s
			}
		}
	}
	return newest
}

// members returns the hosts in the latest configuration, and nodes those of them that hold data.
func (w *World) members() []*host {
	addresses := w.config.Addresses()
	return slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { _, ok := addresses[h.name]; return !ok })
}

func (w *World) nodes() []*host {
	return slices.DeleteFunc(w.members(), func(h *host) bool { return h.witness })
}

type event struct {
	at     time.Duration
	serial uint64
	run    func()
}

type queue []*event

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(e any)   { *q = append(*q, e.(*event)) }

func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].serial < q[j].serial
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
