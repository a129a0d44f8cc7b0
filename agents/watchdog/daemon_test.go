//go:build interop

package watchdog_test

import (
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/qemu"
)

// Both nodes share the guest, so the reset that fences a ends b too. What shows
// is that it comes before b would take over.
func TestInteropPicketdFeedsTheWatchdog(t *testing.T) {
	files := map[string]string{"/site": qemu.Build(t, "./testdata/site")}
	for _, name := range []string{"picket", "picketd", "picket-witness"} {
		files["/"+name] = qemu.Build(t, "../../cmd/"+name)
	}
	found := func(t *testing.T, steps string) *qemu.Machine {
		t.Parallel()
		m := qemu.Boot(t, qemu.Guest{
			Command: append([]string{"/site", "found"}, strings.Fields(steps)...),
			Files:   files, Modules: []string{"watchdog", "i6300esb"}, Devices: []string{"i6300esb"},
		})
		m.Expect("serving on a")
		expect(t, m, "found", "is active")
		return m
	}
	// The last feeding may have been a little before the fault.
	const earliest = timeout / 2

	t.Run("until it is frozen", func(t *testing.T) {
		m := found(t, "wait freeze-a starve")
		expect(t, m, "wait", "is active")
		expectNoTakeover(t, expectResetAfter(t, m, earliest))
	})
	t.Run("until it is killed", func(t *testing.T) {
		expectNoTakeover(t, expectResetAfter(t, found(t, "kill-a starve"), earliest))
	})
	t.Run("and b takes over behind a dead BMC once it must have fired", func(t *testing.T) {
		line := found(t, "kill-a outlive").Expect("outlive: ")
		if waited, err := time.ParseDuration(strings.TrimPrefix(line, "outlive: ")); err != nil || waited < 2*timeout {
			t.Errorf("got %q, want a wait of at least two timeouts", line)
		}
	})
	t.Run("and disarms it after a hand-over", func(t *testing.T) {
		m := found(t, "stop-a wait")
		m.Expect("serving on b")
		expect(t, m, "wait", "is inactive")
	})
	// Without a majority it cannot release its hold, so the others may be counting on the reset.
	t.Run("until it loses the majority", func(t *testing.T) {
		m := found(t, "kill-b kill-w starve")
		m.Expect("no majority")
		m.AwaitReset()
	})
}

func expectNoTakeover(t *testing.T, console []string) {
	t.Helper()
	if strings.Contains(strings.Join(console, "\n"), "serving on b") {
		t.Error("b took over before the reset")
	}
}
