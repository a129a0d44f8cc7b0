package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// settleTime is how many tolerances, plus settleExtra, a cluster gets to become
// whole once nothing is wrong any more.
const (
	settleTime  = 60
	settleExtra = 15 * time.Second
)

// Settle mends what needs an operator, and waits until the cluster is whole.
func (w *World) Settle() {
	deadline := w.now + settleTime*w.tolerance() + settleExtra
	for w.judge.broken == nil {
		w.mend()
		w.Run(w.tolerance() / 2)
		if why := w.unhealthy(); why == "" {
			w.judge.agree(w)
			return
		} else if w.now > deadline {
			w.judge.breaks("progress: long after the last fault, %s", why)
		}
	}
}

// RunSeed makes up a cluster and its misfortunes, and returns the world after them.
func RunSeed(seed uint64, trace io.Writer) *World {
	w := randomWorld(seed, trace)
	w.live()
	if err := w.judge.broken; err != nil {
		w.judge.broken = fmt.Errorf("seed %d, at %v: %w", seed, w.now.Round(time.Millisecond), err)
	}
	return w
}

func randomWorld(seed uint64, trace io.Writer) *World {
	return NewWorld(seed, randomCluster(&World{rng: rand.New(rand.NewPCG(seed, 1))}), trace)
}

func (w *World) live() {
	t := w.tolerance()
	w.logf("tolerance %v, nodes %v, %d witnesses, services %+v", t, w.config.Nodes, len(w.config.Witness), w.config.Services)
	w.speed.compactEvery = pick(w, []int{0, 0, 12, 32})
	if w.chance(0.15) {
		w.testPatience()
	} else {
		w.testFaults()
	}
}

// testFaults lets faults overlap freely, the cluster's birth included.
func (w *World) testFaults() {
	t := w.tolerance()
	w.net.delay = pick(w, []time.Duration{t / 1000, t / 100, t / 20})
	w.speed.disk = pick(w, []time.Duration{t / 500, t / 50, t / 5})
	w.speed.resource = pick(w, []time.Duration{t / 100, t / 4, t})
	if w.chance(0.9) {
		w.Settle()
	} else {
		w.mend()
	}
	// A few kinds at a time reach further than all kinds at once.
	kinds := faults
	if w.chance(0.7) {
		kinds = nil
		for range 2 + w.rng.IntN(5) {
			kinds = append(kinds, pick(w, faults))
		}
	}
	w.ambushes = w.rng.IntN(3)
	for range 2 + w.rng.IntN(6) {
		// Most lengths and gaps are near the tolerance, where the races are.
		lengths := []time.Duration{w.upTo(t / 4), t + w.upTo(t/2), t + w.upTo(t/2), w.upTo(5 * t)}
		d := pick(w, lengths)
		w.inflict(pick(w, kinds), d)
		w.Run(pick(w, []time.Duration{w.upTo(t / 20), w.upTo(t), t + w.upTo(t/2)}))
	}
	for w.ambushes = 0; w.now <= w.calmAt && w.judge.broken == nil; {
		w.Run(w.calmAt - w.now + 1)
	}
	w.logf("no more faults")
	w.Settle()
}

// testPatience has one fault at a time, of those that must disturb nothing.
func (w *World) testPatience() {
	t := w.tolerance()
	w.Settle()
	w.Run(t)
	w.judge.patient = true
	for range 3 {
		s := w.state()
		bystander := pick(w, w.members())
		switch {
		case w.chance(0.7):
			w.inflict(pick(w, brief), t-w.upTo(t/20)-1)
			w.Run(t)
		case len(s.Holds(bystander.name)) > 0:
			w.inflict(cutPair, 3*t)
			w.Run(3 * t)
		default:
			w.inflict(func(*World) (string, func()) {
				bystander.crash()
				return "crash the bystander " + bystander.name, bystander.revive
			}, 2*t)
			w.Run(2 * t)
		}
		w.Settle()
		w.Run(w.upTo(t / 2))
	}
}
