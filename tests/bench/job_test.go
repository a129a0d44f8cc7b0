//go:build bench

package bench

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

// samples are one duration, measured in several runs.
type samples []time.Duration

func (s samples) median() time.Duration { return median(s) }

// phase is a named part of a run's time.
type phase struct {
	name string
	took time.Duration
}

// trial is one run. It returns its time and the phases of that.
type trial = func(*testing.T) (time.Duration, []phase)

// recordTrial does one run for the figure of that name.
func recordTrial(t *testing.T, name string, run trial) time.Duration {
	total, phases := run(t)
	record(name, inSeconds, total.Seconds())
	for _, p := range phases {
		record(name+": "+p.name, inSeconds, p.took.Seconds())
	}
	t.Log(total, phases)
	return total
}

func (p phase) String() string { return p.name + " " + inSeconds.format(p.took.Seconds()) }

// measure calls run once in each of several subtests, one at a time, for a
// figure with the test's name. It fails if the median is above a target other
// than 0, and returns the samples.
func measure(t *testing.T, target time.Duration, run trial) samples {
	t.Helper()
	totals := repeat(t, *runs, run)
	if target != 0 && totals.median() > target {
		t.Errorf("the median of %v misses the target of %v", totals.median(), target)
	}
	return totals
}

// repeat is measure for a given number of runs. It ends at the first that fails.
func repeat(t *testing.T, count int, run trial) (totals samples) {
	name := t.Name()
	for i := range count {
		needTime(t)
		if !t.Run(fmt.Sprint(i+1), func(t *testing.T) { totals = append(totals, recordTrial(t, name, run)) }) {
			t.FailNow()
		}
	}
	if len(totals) == 0 {
		t.Skip("-run selects none of its runs")
	}
	return totals
}

// moreRuns is for a figure that varies much, and manyRuns for one whose runs
// cost little.
func moreRuns() int { return 2*(*runs) - 1 }
func manyRuns() int { return 4*(*runs) - 3 }

// job makes one figure or a few. Its name is unique, and ends theirs.
type job struct {
	name string
	do   func(*testing.T)
}

// oneByOne is a job whose runs each have the machine to themselves.
func oneByOne(name string, run trial) job { return repeated(name, *runs, run) }

func repeated(name string, count int, run trial) job {
	return job{name, func(t *testing.T) { repeat(t, count, run) }}
}

// allAtOnce is a job whose runs mostly wait, and do so side by side.
func allAtOnce(name string, count int, run trial) job {
	return job{name, func(t *testing.T) {
		runsAtOnce(t, count, func(sub *testing.T) { recordTrial(sub, t.Name(), run) })
	}}
}

func runsAtOnce(t *testing.T, count int, run func(*testing.T)) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { t.Run(fmt.Sprint(i+1), run) })
	}
	all.Wait()
}

// inTurn does each job in a subtest, whatever becomes of the others.
func inTurn(t *testing.T, jobs ...job) {
	for _, j := range jobs {
		t.Run(j.name, func(t *testing.T) {
			needTime(t)
			j.do(t)
		})
	}
}

// sideBySide is inTurn for all the jobs at once.
func sideBySide(t *testing.T, jobs ...job) {
	var all sync.WaitGroup
	for _, j := range jobs {
		all.Go(func() { inTurn(t, j) })
	}
	all.Wait()
}
