// Package sim drives Picket's real member, ledger, planner and controller through
// a simulated network, disks, clocks, resources and fence devices. A seed fixes
// everything, so one seed replays one failure:
//
//	go test ./tests/sim -run Seeds -seed 42 -v
package sim

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
)

// keys stand for the cluster key, and the one that it is rotated to and from.
var keys = map[string]ed25519.PrivateKey{
	"":      ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
	"other": ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize)),
}

// World is one cluster and everything around it.
type World struct {
	rng   *rand.Rand
	now   time.Duration
	queue queue
	trace io.Writer // nil for none

	hosts  []*host
	byName map[string]*host
	net    network
	speed  speeds
	// wallStep is the size of a typical step of a wall clock.
	wallStep time.Duration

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
		judge: newJudge(), wallStep: 12 * time.Hour,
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
	w.queue.push(event{at: w.now + max(d, 0), run: f})
}

// Run lets d pass, or less if a promise is broken.
func (w *World) Run(d time.Duration) {
	end := w.now + d
	for w.judge.broken == nil && len(w.queue) > 0 && w.queue.first().at <= end {
		e := w.queue.pop()
		if w.now = e.at; e.run != nil {
			e.run()
		} else {
			e.to.receive(e.envelope)
		}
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

// event is a call, or the arrival of an envelope: most are, and need no closure.
type event struct {
	at       time.Duration
	run      func()
	to       *host
	envelope *quorum.Envelope
}

// queue is sorted with the next event last. Nearly all are due soon, so they go in near the end.
type queue []event

func (q queue) first() *event { return &q[len(q)-1] }

func (q *queue) push(e event) {
	i := len(*q)
	for i > 0 && (*q)[i-1].at <= e.at {
		i--
	}
	*q = slices.Insert(*q, i, e)
}

func (q *queue) pop() event {
	e := *q.first()
	*q = (*q)[:len(*q)-1]
	return e
}
