package sim

import (
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	oneSeed   = flag.Uint64("seed", 0, "replay this seed alone, and print its trace")
	firstSeed = flag.Uint64("from", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 300, "how many seeds to run")
)

// enoughSeeds must be seen to reach every rare state.
const enoughSeeds = 3000

var rare = []string{
	"second executor", "verdict during a start", "rejoin during a fence", "failed stop", "watchdog reset",
	"second level", "late power-off", "key rotation", "copy rebuilt", "snapshot from the leader", "event: fence-failed", "event: retracted", "event: admitted", "event: dismissed",
}

func TestSeedsKeepThePromises(t *testing.T) {
	if *oneSeed != 0 {
		if err := RunSeed(*oneSeed, t.Output()).Broken(); err != nil {
			t.Fatal(err)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the heap is tiny, and all of it garbage
	var next, failures atomic.Uint64
	var mu sync.Mutex
	reached := map[string]int{}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= *seedCount && failures.Load() < 10; n = next.Add(1) {
				w := RunSeed(*firstSeed+n-1, nil)
				if err := w.Broken(); err != nil {
					failures.Add(1)
					t.Error(err)
				}
				mu.Lock()
				for state := range w.Reached {
					reached[state]++
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	for _, state := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%8d of %d seeds: %s", reached[state], *seedCount, state)
	}
	for _, state := range rare {
		if reached[state] == 0 && *seedCount >= enoughSeeds && !t.Failed() {
			t.Errorf("no seed reached %q", state)
		}
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(20) {
		var first, second strings.Builder
		RunSeed(seed, &first)
		RunSeed(seed, &second)
		if first.Len() == 0 || first.String() != second.String() {
			t.Fatalf("seed %d gave two different traces, or none", seed)
		}
	}
}

func TestStepsOfTheWallClockChangeNothing(t *testing.T) {
	stepped := 0
	for seed := range uint64(100) {
		story := func(step time.Duration) string {
			var trace strings.Builder
			w := randomWorld(seed, &trace)
			w.wallStep = step
			w.live()
			return trace.String()
		}
		still := story(0)
		if !strings.Contains(still, "step the wall clock") {
			continue
		}
		stepped++
		if story(5*time.Minute) != still || story(12*time.Hour) != still {
			t.Errorf("seed %d goes differently when wall clocks are stepped", seed)
		}
	}
	if stepped == 0 {
		t.Error("no seed stepped a clock")
	}
}
