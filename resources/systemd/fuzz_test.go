package systemd

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

func FuzzPropertiesAreReadAsSystemdSentThem(f *testing.F) {
	f.Add("inactive", "/run/a b", uint32(0), uint64(90e6), "")
	f.Add("failed", "", uint32(7), uint64(math.MaxUint64), "")
	f.Add("active", "x", uint32(0), uint64(math.MaxUint64/1000+1), "") // in nanoseconds, it wraps to almost nothing
	f.Add("inactive", "x", uint32(0), uint64(1), "ActiveState")
	f.Add("inactive", "x", uint32(0), uint64(1), "EnvironmentFiles")
	f.Fuzz(func(t *testing.T, state, text string, job uint32, timeout uint64, mistyped string) {
		sent := map[string]any{
			"Id": text, "ActiveState": state, "Triggers": []string{text}, "Job": []any{job, "/job"},
			"EnvironmentFiles": [][]any{{text, true}}, "TimeoutStopUSec": timeout,
		}
		u := parseUnit(sent)
		if u.id != text || u.job != job || !slices.Equal(u.triggers, []string{text}) || !slices.Equal(u.environmentFiles, []string{text}) {
			t.Errorf("%v was read as %#v", sent, u)
		}
		if u.gone() != (job == 0 && (state == "inactive" || state == "failed")) || u.gone() && u.up() {
			t.Errorf("%v: gone is %v and up is %v", sent, u.gone(), u.up())
		}
		// A stop is given twice the limit. Only a very long one may count as none.
		const year = 365 * 24 * time.Hour
		exact := uint64(u.stopTimeout.Microseconds()) == timeout && 2*u.stopTimeout >= 0
		if !exact && (u.stopTimeout != 0 || timeout < uint64(year.Microseconds())) {
			t.Errorf("%d µs were read as %v", timeout, u.stopTimeout)
		}

		for _, other := range []any{nil, job, []any{}, [][]any{{job}}} {
			odd := maps.Clone(sent)
			odd[mistyped] = other
			if parseUnit(odd).gone() && !u.gone() && mistyped != "Job" {
				t.Errorf("%v passes for a stopped unit", odd)
			}
		}
	})
}

func FuzzAcceptedUnitNameIsOneFileName(f *testing.F) {
	for _, seed := range []string{"nginx", "postgresql@15-main", `srv-my\x2ddata.mount`, "../cron.service", "a\n.timer"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		v := param.Values{"unit": given}
		if _, problems := check(v); len(problems) > 0 {
			return
		}
		name := unitName(v)
		if filepath.Base(name) != name || len(strings.Fields(name)) != 1 || !strings.HasPrefix(name, given) || unitName(param.Values{"unit": name}) != name {
			t.Errorf("%q was accepted as %q", given, name)
		}
	})
}
