//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strings"
)

// row compares two figures, which it names.
type row struct {
	title        string
	ours, theirs string
	peer         string  // who made theirs
	limit        float64 // the most for our median, if not 0
	ratio        float64 // the least for their median over ours, if not 0
	within       float64 // the most by which our median may exceed theirs, as a fraction, if not 0
	noWorse      bool    // our median must not exceed their worst run
	freeze       string  // the figure of the freeze that ours survives, if its name does not say
	headline     bool    // it is in the chart
}

const ourDefaults = "Picket, plain lab"

var table = []row{
	{title: "Crash, defaults", ours: "picket-crash", peer: "Pacemaker", theirs: "pacemaker-crash", limit: 3.2, ratio: 3.5, headline: true},
	{title: "Partition, defaults", ours: "picket-partition", peer: "Pacemaker", theirs: "pacemaker-partition", limit: 3.2, ratio: 3.5},
	{title: "Crash, tolerance 6 s", ours: "picket-6s-crash", peer: "Pacemaker", theirs: "pacemaker-crash", ratio: 2},
	{title: "Partition, tolerance 6 s", ours: "picket-6s-partition", peer: "Pacemaker", theirs: "pacemaker-partition", ratio: 2},
	{title: "Crash, tolerance 500 ms", ours: "picket-500ms-crash", peer: "Pacemaker, tuned", theirs: "pacemaker-tuned-crash", limit: 0.6, ratio: 2.5, headline: true},
	{title: "Partition, tolerance 500 ms", ours: "picket-500ms-partition", peer: "Pacemaker, tuned", theirs: "pacemaker-tuned-partition", limit: 0.6, ratio: 2.5},
	{title: "Crash, tolerance 100 ms", ours: "picket-100ms-crash", peer: "keepalived, no fence", theirs: "keepalived-crash", limit: 0.15, headline: true},
	{title: "Partition, tolerance 100 ms", ours: "picket-100ms-partition", peer: "keepalived, no fence", theirs: "keepalived-partition", limit: 0.15},
	{title: "Crash, BMC login of 2 s", ours: "picket-slow-login-crash", peer: ourDefaults, theirs: "picket-crash", noWorse: true},
	{title: "Crash, syncs 10 ms longer, witness 50 ms away", ours: "picket-far-crash", peer: ourDefaults, theirs: "picket-crash"},
	{title: "Planned move of an address", ours: "picket-move", peer: "Pacemaker, tuned", theirs: "pacemaker-move", limit: 0.025, headline: true},
	{title: "PostgreSQL crash to first write", ours: "TestPostgres/crash", peer: "Patroni, tuned", theirs: "patroni-crash", freeze: "picket-postgres-freeze", ratio: 6, headline: true},
	{title: "Cold start to service", ours: "picket-start", peer: "Pacemaker, tuned", theirs: "pacemaker-start", limit: 1, headline: true},
	{title: "200 OCF Dummy services moved, tuned", ours: "picket-dummies", peer: "Pacemaker, tuned", theirs: "pacemaker-dummies", ratio: 2},
	{title: "1,000 addresses moved, defaults", ours: "picket-addresses", limit: defaultTolerance.Seconds() + 1},
	{title: "Crash, 32 nodes", ours: "picket-32-crash", peer: ourDefaults, theirs: "picket-crash", within: 0.1},
	{title: "Memory per node", ours: "picket-memory", peer: "Pacemaker", theirs: "pacemaker-memory", limit: 25, headline: true},
	{title: "Idle CPU per node", ours: "picket-cpu", peer: "Pacemaker", theirs: "pacemaker-cpu", limit: 0.7},
	{title: "Witness memory, 1 cluster", ours: "witness-1", limit: 15},
	{title: "Witness memory, 100 clusters", ours: "witness-100", limit: 64},
}

// The verdicts on a row.
const (
	verdictMet     = "met"
	verdictMissed  = "MISSED"
	verdictUnknown = "not measured"
)

// judge words the row's target and gives the verdict. Theirs may be nil.
func (r row) judge(ours, theirs *figure) (target, verdict string) {
	var targets, verdicts []string
	check := func(text string, comparison bool, met func() bool) {
		targets = append(targets, text)
		if comparison && theirs == nil {
			verdicts = append(verdicts, verdictUnknown)
		} else if met() {
			verdicts = append(verdicts, verdictMet)
		} else {
			verdicts = append(verdicts, verdictMissed)
		}
	}
	if r.limit != 0 {
		check("≤ "+ours.Unit.format(r.limit), false, func() bool { return ours.median() <= r.limit })
	}
	if r.ratio != 0 {
		check(fmt.Sprintf("≥ %g×", r.ratio), true, func() bool { return theirs.median() >= r.ratio*ours.median() })
	}
	if r.within != 0 {
		check(fmt.Sprintf("within %g%%", 100*r.within), true, func() bool { return ours.median() <= (1+r.within)*theirs.median() })
	}
	if r.noWorse {
		check("≤ its slowest run", true, func() bool { return ours.median() <= slices.Max(theirs.Values) })
	}
	for _, worst := range []string{verdictMissed, verdictUnknown, verdictMet} {
		if slices.Contains(verdicts, worst) {
			return strings.Join(targets, ", "), worst
		}
	}
	return "", ""
}

// survivedBy returns the longest freeze of the configuration that had the named
// outage, or nil.
func survivedBy(outage string) *figure {
	for _, fault := range []string{"-crash", "-partition"} {
		if configuration, ok := strings.CutSuffix(outage, fault); ok {
			return find(configuration + "-freeze")
		}
	}
	return nil
}
