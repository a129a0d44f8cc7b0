//go:build bench

package bench

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// fault is done to the active node of a subject.
type fault func(subject, *cluster.Node)

func byCrash(_ subject, n *cluster.Node)     { n.Crash() }
func byPartition(s subject, n *cluster.Node) { s.Lab.Isolate(n.Host) }

// failover is a trial of the outage in a fresh lab.
func failover(start contender, f fault) trial {
	return func(t *testing.T) (time.Duration, []phase) {
		s := start.ready(t)
		takeTurn()
		return s.outage(t, f)
	}
}

// watched is a subject under a client's eyes.
type watched struct {
	subject
	probe  *lab.Probe
	first  lab.Answer
	active *cluster.Node
	holds  int // of the address, when the active node had it
}

// watch returns at a random moment between two heartbeats.
func (s subject) watch(t *testing.T) watched {
	// Dozens of slow contenders run at once, so they are asked less often.
	probe, err := s.Client.Probe(s.address, max(time.Millisecond, s.period/1500))
	labtest.Must(t, err)
	t.Cleanup(probe.Stop)
	w := watched{subject: s, probe: probe}
	w.first, err = probe.Await(patiently(t))
	labtest.Must(t, err)
	w.active, w.holds = s.Node(w.first.Host), len(s.Lab.Holds(s.address))
	time.Sleep(time.Second + rand.N(s.period))
	if w.disturbed() {
		t.Fatalf("the address moved before any fault: %v", s.Lab.Holds(s.address))
	}
	return w
}

// disturbed reports whether the address has left the active node, or any node
// has been fenced.
func (w watched) disturbed() bool {
	holds := w.Lab.Holds(w.address)
	return len(holds) != w.holds || !slices.Contains(w.Lab.Holders(w.address), w.active.Host) ||
		slices.ContainsFunc(w.Nodes, func(n *cluster.Node) bool {
			_, fenced := n.BMC.PoweredOff(w.first.At)
			return fenced
		})
}

// handover waits for another node to answer, and returns the silence before that.
func (w watched) handover(t *testing.T) lab.Gap {
	others := slices.DeleteFunc(w.Members(), func(h *lab.Host) bool { return h == w.active.Host })
	_, err := w.probe.Await(patiently(t), others...)
	labtest.Must(t, err)
	answers := w.probe.Since(w.first.At)
	i := slices.IndexFunc(answers, func(a lab.Answer) bool { return a.Host != w.active.Name })
	return lab.Gap{Before: answers[i-1], After: answers[i]}
}

// outage is the time from the active node's last answer to another's first.
func (s subject) outage(t *testing.T, inject fault) (time.Duration, []phase) {
	w := s.watch(t)
	inject(s, w.active)
	gap := w.handover(t)
	if !s.fences {
		return gap.Duration(), nil
	}
	labtest.Must(t, s.Lab.OneHolder(s.address))
	up := s.Lab.Holds(s.address)[w.holds].From
	off, fenced := w.active.BMC.PoweredOff(w.first.At)
	if !fenced || !off.Before(up) {
		t.Fatalf("the address moved before the power was off: %v, %+v", s.Lab.Holds(s.address), w.active.BMC.Commands())
	}
	if !s.history {
		return gap.Duration(), phasesFrom(gap.Before.At, milestone{"power off", off}, milestone{"address", up}, milestone{"answer", gap.After.At})
	}
	events, err := s.Node(gap.After.Host).History(patiently(t))
	labtest.Must(t, err)
	when := func(kind string) time.Time {
		i := slices.IndexFunc(events, func(e cluster.Event) bool { return e.Kind == kind && e.Time.After(gap.Before.At) })
		if i < 0 {
			t.Fatalf("the history has no %q: %+v", kind, events)
		}
		return events[i].Time
	}
	return gap.Duration(), phasesFrom(gap.Before.At,
		milestone{"silence", when("accused")}, milestone{"verdict", when("verdict")}, milestone{"power off", off},
		milestone{"confirmation", when("fenced")}, milestone{"grant", when("granted")}, milestone{"address", up},
		milestone{"answer", gap.After.At})
}

// milestone is the end of a phase.
type milestone struct {
	name string
	at   time.Time
}

func phasesFrom(since time.Time, ends ...milestone) (phases []phase) {
	for _, end := range ends {
		phases, since = append(phases, phase{end.name, end.at.Sub(since)}), end.at
	}
	return phases
}

// ladder is a series of ever longer freezes of the active node.
type ladder struct {
	steps  []float64     // in seconds
	settle time.Duration // how long a freeze may take to have consequences
}

func picketLadder(tolerance time.Duration) ladder {
	s := tolerance.Seconds()
	return ladder{[]float64{0.5 * s, 0.9 * s, s, 1.1 * s, 1.25 * s, 1.5 * s, 2 * s}, time.Second}
}

// climb returns the last freeze before one that moved or fenced anything.
func (l ladder) climb(t *testing.T, s subject) (survived time.Duration, _ []phase) {
	w := s.watch(t)
	w.probe.Stop()
	for _, step := range l.steps {
		needTime(t)
		freeze := time.Duration(step * float64(time.Second))
		w.active.Freeze()
		time.Sleep(freeze)
		w.active.Thaw()
		time.Sleep(l.settle + rand.N(s.period))
		if w.disturbed() {
			return survived, nil
		}
		survived = freeze
	}
	t.Errorf("even a freeze of %v had no effect; the ladder needs more steps", survived)
	return survived, nil
}

// freezes is the job that finds the longest freeze that a contender survives.
func freezes(name string, start contender, l ladder) job {
	return allAtOnce(name+"-freeze", *runs, func(t *testing.T) (time.Duration, []phase) { return l.climb(t, start.ready(t)) })
}
