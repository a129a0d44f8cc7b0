//go:build interop

package watchdog_test

import (
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/qemu"
)

// timeout is what the feeder's 1.5 s becomes. Its feed and wait steps last three times as long.
const timeout = 2 * time.Second

func boot(t *testing.T, driver, steps string) *qemu.Machine {
	t.Parallel()
	guest := qemu.Guest{
		Command: append([]string{"/feeder"}, strings.Fields(steps)...),
		Files:   map[string]string{"/feeder": qemu.Build(t, "./testdata/feeder")},
		Modules: []string{"watchdog", driver},
	}
	if driver == "i6300esb" {
		guest.Devices = []string{driver}
	}
	return qemu.Boot(t, guest)
}

func expect(t *testing.T, m *qemu.Machine, step, result string) {
	t.Helper()
	if line := m.Expect(step + ": "); !strings.Contains(line, result) {
		t.Fatalf("got %q, want %q", line, result)
	}
}

func expectResetOnTime(t *testing.T, m *qemu.Machine) {
	t.Helper()
	expectResetAfter(t, m, timeout*3/4)
}

// expectResetAfter checks that a starved guest lives no longer than the timeout,
// and returns its last lines.
func expectResetAfter(t *testing.T, m *qemu.Machine, earliest time.Duration) []string {
	t.Helper()
	var lived time.Duration
	console := m.AwaitReset()
	for _, line := range console {
		if after, err := time.ParseDuration(strings.TrimPrefix(line, "alive after ")); err == nil {
			lived = max(lived, after)
		}
	}
	// The emulated chip's clock, and the kernel's timers, are a few per cent off.
	if lived < earliest || lived > timeout*11/10 {
		t.Errorf("the guest was last alive %s after the last feeding, want about %s", lived, timeout)
	}
	return console
}

func TestInteropHostLivesWhileFedOrDisarmedAndIsResetWhenStarved(t *testing.T) {
	m := boot(t, "i6300esb", "check check-numbered wait arm-for-a-year wait arm feed arm disarm wait arm starve")
	expect(t, m, "check", "[]")
	expect(t, m, "check-numbered", "[]")
	expect(t, m, "wait", "done")
	expect(t, m, "arm-for-a-year", "refuses a timeout")
	expect(t, m, "wait", "done")
	expect(t, m, "arm", "2s")
	expect(t, m, "feed", "done")
	expect(t, m, "arm", "another program holds it")
	expect(t, m, "disarm", "done")
	expect(t, m, "wait", "done")
	expect(t, m, "arm", "2s")
	expectResetOnTime(t, m)
}

func TestInteropKilledFeederLeavesTheWatchdogRunning(t *testing.T) {
	m := boot(t, "i6300esb", "kill-feeder starve")
	expect(t, m, "kill-feeder", `"arm: 2s\n", then signal: killed`)
	expectResetOnTime(t, m)
}

func TestInteropAbandonedWatchdogIsTakenOverAndSurvivesAFailedArm(t *testing.T) {
	// A child that had inherited the device would keep the second arm out.
	m := boot(t, "softdog", "arm spawn abandon arm feed abandon arm-for-a-year starve")
	expect(t, m, "abandon", "done")
	expect(t, m, "arm", "2s")
	expect(t, m, "feed", "done")
	expect(t, m, "arm-for-a-year", "refuses a timeout")
	expectResetOnTime(t, m)
}

func TestInteropNoWayOutIsReported(t *testing.T) {
	m := boot(t, "softdog nowayout=1", "arm disarm starve")
	expect(t, m, "disarm", "nowayout")
	expectResetOnTime(t, m)
}

func TestInteropWatchdogThatWouldNotResetIsRefused(t *testing.T) {
	m := boot(t, "softdog soft_noboot=1", "check arm")
	expect(t, m, "check", "soft_noboot")
	expect(t, m, "arm", "soft_noboot")
}
