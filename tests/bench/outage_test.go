//go:build bench

package bench

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

var (
	tolerance = flag.Duration("tolerance", 0, "measure the outage at this tolerance only")
	target    = flag.Duration("target", 0, "the longest median outage at -tolerance, if not the project's own")
)

// outageTargets are the longest median outages, by tolerance.
var outageTargets = map[time.Duration]time.Duration{
	3 * time.Second:        3200 * time.Millisecond,
	500 * time.Millisecond: 600 * time.Millisecond,
	100 * time.Millisecond: 150 * time.Millisecond,
}

// fault is done to the first node of a subject.
type fault struct {
	name   string
	inject func(subject)
}

var faults = []fault{
	{"crash", func(s subject) { s.Nodes[0].Crash() }},
	{"partition", func(s subject) { s.Lab.Isolate(s.Nodes[0].Host) }},
}

func TestOutage(t *testing.T) {
	tolerances := slices.Sorted(maps.Keys(outageTargets))
	if *tolerance != 0 {
		tolerances = []time.Duration{*tolerance}
	}
	for _, tolerance := range slices.Backward(tolerances) {
		for _, f := range faults {
			t.Run(f.name+"@"+tolerance.String(), func(t *testing.T) {
				measure(t, cmp.Or(*target, outageTargets[tolerance]), func(t *testing.T) (time.Duration, []phase) {
					return outage(t, picket(tolerance), f)
				})
			})
		}
	}
}

// outage is the time from the active node's last answer to the standby's first.
func outage(t *testing.T, start contender, f fault) (time.Duration, []phase) {
	s := start(t)
	active, standby := s.Nodes[0], s.Nodes[1]
	probe, err := s.Client.Probe(s.address, time.Millisecond)
	labtest.Must(t, err)
	first, err := probe.Await(labtest.Context(t), active.Host)
	labtest.Must(t, err)

	time.Sleep(time.Second + rand.N(s.period)) // to land anywhere between two heartbeats
	if holds := s.Lab.Holds(s.address); len(holds) != 1 || !holds[0].Until.IsZero() {
		t.Fatalf("the address moved before any fault: %v", holds)
	}
	f.inject(s)
	_, err = probe.Await(labtest.Context(t), standby.Host)
	labtest.Must(t, err)
	labtest.Must(t, s.Lab.OneHolder(s.address))

	answers := probe.Since(first.At)
	i := slices.IndexFunc(answers, func(a lab.Answer) bool { return a.Host == standby.Name })
	gap := lab.Gap{Before: answers[i-1], After: answers[i]}
	off, fenced := active.BMC.PoweredOff(first.At)
	holds := s.Lab.Holds(s.address)
	up := holds[slices.IndexFunc(holds, func(h lab.Hold) bool { return h.Host == standby.Host })].From
	if !fenced || !off.Before(up) {
		t.Fatalf("the address moved before the power was off: %v, %+v", holds, active.BMC.Commands())
	}
	return gap.Duration(), []phase{
		{"silence to power off", off.Sub(gap.Before.At)},
		{"power off to address up", up.Sub(off)},
		{"address up to answer", gap.After.At.Sub(up)},
	}
}
