//go:build bench

package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/labtest"
)

var runs = flag.Int("runs", 5, "fresh labs for each figure")

func TestMain(m *testing.M) { labtest.Main(m) }

// samples are one quantity, measured in several runs.
type samples []time.Duration

func (s samples) median() time.Duration {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) String() string {
	return fmt.Sprintf("median %.3f s (%.3f to %.3f)", s.median().Seconds(), slices.Min(s).Seconds(), slices.Max(s).Seconds())
}

// phase is a named part of a run's time.
type phase struct {
	name string
	took time.Duration
}

// measure calls run once in each of several subtests, one at a time. It prints
// the figure with its phases, and fails if the median is above a target other
// than 0. It returns the samples, for ratios between contenders.
func measure(t *testing.T, target time.Duration, run func(*testing.T) (time.Duration, []phase)) samples {
	t.Helper()
	var totals samples
	var names []string
	phases := map[string]samples{}
	for i := range *runs {
		ok := t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			total, parts := run(t)
			totals = append(totals, total)
			for _, p := range parts {
				if phases[p.name] == nil {
					names = append(names, p.name)
				}
				phases[p.name] = append(phases[p.name], p.took)
			}
		})
		if !ok {
			t.FailNow()
		}
	}
	if len(totals) == 0 {
		t.Fatal("no run was selected")
	}
	fmt.Printf("%s: %v in %d runs", t.Name(), totals, len(totals))
	if target != 0 {
		fmt.Printf(", target %.3f s", target.Seconds())
	}
	fmt.Println()
	for _, name := range names {
		fmt.Printf("    %-24s %v\n", name, phases[name])
	}
	if target != 0 && totals.median() > target {
		t.Errorf("the median misses the target by %v", totals.median()-target)
	}
	return totals
}
