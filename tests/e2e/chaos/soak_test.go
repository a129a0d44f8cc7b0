//go:build soak

package chaos

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/cluster"
)

var (
	faultCount = flag.Int("faults", 1000, "how many random faults to do")
	duration   = flag.Duration("duration", time.Hour, "how long to provoke a false fence")
)

func TestSoakRandomFaultsKeepThePromises(t *testing.T) { randomFaults(t, *faultCount, 8) }

func TestSoakLoadLossAndPausesFenceNobody(t *testing.T) {
	const (
		tolerance = 3 * time.Second // the default
		longest   = tolerance * 9 / 10
		saturated = 0.95
	)
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	r := newRig(t, 1, cluster.Options{}, "").start()
	history := r.history()
	defer r.Client.BurnCPU(2 * runtime.NumCPU())()
	r.Lab.LoseEverywhere(5)

	var pauses, full, overshot, runnable int
	var longestMeasured time.Duration
	began, before := time.Now(), r.cpuTimes()
	for time.Since(began) < *duration && !t.Failed() {
		h, length := r.Members()[random.IntN(len(r.Members()))], min(longest, time.Duration(random.Int64N(int64(longest*3/2))))
		runnable += r.runnable()
		measured, err := h.Pause(r.Ctx(), length)
		if err == nil && measured >= tolerance {
			// Picket may act on such a pause, so what follows is not held against it.
			t.Logf("the test let a pause of %s last %v instead of %v", h.Name, measured, length)
			overshot++
			time.Sleep(2 * tolerance)
			r.awaitRecovery()
			r.started, history = time.Now(), r.history()
			continue
		} else if err != nil {
			t.Errorf("a pause of %v did not end, so the test overshot it or the host was fenced within it: %v", length, err)
		}
		pauses, longestMeasured = pauses+1, max(longestMeasured, measured)
		if length == longest {
			full++
		}
		time.Sleep(tolerance/10 + time.Duration(random.Int64N(int64(tolerance/2))))
		r.expectNothingMoved()
	}
	after := r.cpuTimes()
	busy := 1 - float64(after.idle-before.idle)/float64(after.all-before.all)
	t.Logf("%.1f threads were runnable on average", float64(runnable)/float64(pauses+overshot))
	t.Logf("%v with 5%% loss and %d cores %.1f%% busy: %d pauses, %d of them of %v, the longest measured %v; %d more overshot the tolerance and were not judged",
		time.Since(began).Round(time.Second), runtime.NumCPU(), 100*busy, pauses, full, longest, longestMeasured.Round(time.Millisecond), overshot)

	time.Sleep(2 * tolerance)
	r.awaitRecovery()
	r.expectNothingMoved()
	for _, e := range r.history()[len(history):] {
		// A device check that a pause interrupts may fail, which moves nothing.
		if t.Logf("the cluster recorded %s: %s", e.Kind, e.Text); !strings.HasPrefix(e.Kind, "device-") {
			t.Fail()
		}
	}
	if busy < saturated {
		t.Error("the run proves nothing, since the cores were not saturated")
	}
	if overshot > pauses/100 {
		t.Error("the run proves nothing, since the test overshot too many pauses")
	}
}

func (r *rig) history() []cluster.Event {
	r.Helper()
	events, err := r.A.History(r.Ctx())
	r.Must(err)
	return events
}

type cpuTimes struct{ idle, all int64 }

// cpuTimes reads the ticks of all the machine's cores; see proc_stat(5).
func (r *rig) cpuTimes() cpuTimes {
	r.Helper()
	stat, err := os.ReadFile("/proc/stat")
	r.Must(err)
	var user, nice, system, idle, iowait, irq, softirq, steal int64
	_, err = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal)
	r.Must(err)
	return cpuTimes{idle + iowait, user + nice + system + idle + iowait + irq + softirq + steal}
}

// runnable counts the machine's threads that have or want a core.
func (r *rig) runnable() int {
	r.Helper()
	stat, err := os.ReadFile("/proc/stat")
	r.Must(err)
	n, err := numberAfter("\nprocs_running ", stat)
	r.Must(err)
	return n
}
