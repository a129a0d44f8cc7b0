package report_test

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

func FuzzTextIsOnePrintableLine(f *testing.F) {
	f.Add("a\x1b]0;title\a\n\xff\u2028é")
	f.Fuzz(func(t *testing.T, s string) {
		if clean := report.Text(s); strings.ContainsFunc(clean, func(r rune) bool { return !unicode.IsPrint(r) }) || report.Text(clean) != clean {
			t.Errorf("%q", clean)
		}
	})
}

func FuzzOnlyAServiceOrAnInstanceIsExplained(f *testing.F) {
	v := apitest.New(f, two, apitest.Process("web", "")+apitest.Process("cache", "everywhere = true")).View()
	known := []string{"web", "cache", "cache@a", "cache@b"}
	for _, seed := range append(known, "web@a", "cache@", "cache@w", "cache@a@b", "@", "a", "\x1b[2J") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		e, err := report.Why(v, name)
		if (err == nil) != slices.Contains(known, name) || err == nil && e.State != report.Running || err != nil && report.Text(err.Error()) != err.Error() {
			t.Errorf("%q: %+v, %v", name, e, err)
		}
	})
}

// The ledger keeps the length of a silence only in the words of the accusation.
func FuzzSilenceIsReadBackFromAnAccusation(f *testing.F) {
	start := apitest.New(f, two, apitest.Process("web", "")).View().State
	for _, seed := range []time.Duration{3 * time.Second, 100500 * time.Microsecond, 1, 0, 25 * time.Hour} {
		f.Add(int64(seed))
	}
	f.Fuzz(func(t *testing.T, nanoseconds int64) {
		s, silence := start, time.Duration(nanoseconds)
		for _, voter := range []string{"b", "w"} {
			var err error
			if s, err = s.Try(s.Member(voter).ID, ledger.Accuse{Target: "a", Incarnation: s.Member("a").Incarnation, Number: 1, Silence: silence}); err != nil {
				t.Fatal(err)
			}
		}
		var got float64
		if first := report.Failovers(s)[0].Phases[0]; first.Name == "silence" {
			got = first.Seconds
		}
		if want := max(silence, 0).Round(time.Millisecond).Seconds(); got != want {
			t.Errorf("a silence of %v is read as %vs", silence, got)
		}
	})
}
