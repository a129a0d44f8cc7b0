package agenttest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

// Start starts a fake for the host, stops it with t.Cleanup, and returns the
// device that reaches it. The suite sets the timeouts itself.
type Start func(t *testing.T, host *Host) agents.Configured

const (
	// ample bounds what must succeed, even on a busy machine; brief, what cannot.
	ample = 30 * time.Second
	brief = 500 * time.Millisecond
	// grace is how long after its deadline a pass counts as hung.
	grace = 10 * time.Second
)

// Allow is the permission callback of a caller that never objects.
func Allow() error { return nil }

// Run checks that a device confirms every real power-off, and that no fault
// makes it report a false one, hang, panic or show its password.
func Run(t *testing.T, start Start) {
	for name, host := range map[string]*Host{
		"healthy":            {},
		"slow":               {Lag: 2},
		"slow, in two steps": {Lag: 2, Transitional: true},
		"already off":        {off: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mustWork(t, host, within(start(t, host), ample, ample))
		})
	}
	for name, host := range map[string]*Host{
		"stuck on":                   {Stuck: true},
		"transitional for ever":      {Stuck: true, Transitional: true},
		"garbage after the command":  {Stuck: true, After: Garbage},
		"timeout after the command":  {Stuck: true, After: Silent},
		"rejected after the command": {Stuck: true, After: Rejecting},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mustFail(t, within(start(t, host), ample, brief))
		})
	}
	for name, host := range map[string]*Host{
		"garbage":         {fault: Garbage},
		"timeout":         {fault: Silent},
		"bad credentials": {fault: Rejecting},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			device := within(start(t, host), brief, brief)
			mustFail(t, device)
			health := agents.Check(t.Context(), device, agents.Identity{})
			if health.Problem == "" || health.Power != agents.Unknown {
				t.Errorf("the periodic check found %+v, want a problem and no power state", health)
			}
			noSecret(t, health)
		})
	}
}

func within(device agents.Configured, login, power time.Duration) agents.Configured {
	device.Agent.Timing = func(param.Values) agents.Timing { return agents.Timing{Login: login, Power: power, Read: login} }
	return device
}

// Target is a node named "a" with one device.
func Target(device agents.Configured) agents.Target {
	return agents.Target{Node: "a", Levels: [][]agents.Configured{{device}}}
}

func mustWork(t *testing.T, host *Host, device agents.Configured) {
	want := agents.Health{Power: host.Read()}
	if health := agents.Check(t.Context(), device, agents.Identity{}); health != want || host.Commands() != 0 {
		t.Fatalf("the periodic check found %+v and sent %d commands, want %+v and none", health, host.Commands(), want)
	}
	fencer := agents.NewFencer(Target(device))
	defer fencer.Close()
	fencer.Prepare(t.Context())
	proof, answers, err := fencer.PowerOff(t.Context(), Allow)
	if err != nil || !proof.Covers("a") || !host.IsOff() {
		t.Fatalf("power off: confirmed %t, really off %t, error %v", proof.Covers("a"), host.IsOff(), err)
	}
	noSecret(t, answers)
	if _, err := fencer.PowerOn(t.Context(), Allow); err != nil || host.IsOff() {
		t.Fatalf("power on: still off %t, error %v", host.IsOff(), err)
	}
}

func mustFail(t *testing.T, device agents.Configured) {
	target := Target(device)
	ended := make(chan struct{})
	var proof agents.ConfirmedOff
	var answers []agents.Answer
	var err error
	go func() {
		defer close(ended)
		fencer := agents.NewFencer(target)
		defer fencer.Close()
		proof, answers, err = fencer.PowerOff(t.Context(), Allow)
	}()
	select {
	case <-ended:
	case <-time.After(target.Deadline() + grace):
		t.Fatalf("still busy %s after its deadline", grace)
	}
	if err == nil || proof.Covers("a") {
		t.Fatalf("a host that is on was confirmed off: %+v", answers)
	}
	if len(answers) != 1 || answers[0].OK || answers[0].Text == "" {
		t.Fatalf("answers %+v, want one that explains the failure", answers)
	}
	if strings.Contains(answers[0].Text, "crashed the agent") {
		t.Errorf("the device panicked: %s", answers[0].Text)
	}
	noSecret(t, answers, err)
	t.Log(answers[0].Text)
}

func noSecret(t *testing.T, shown ...any) {
	t.Helper()
	if text := fmt.Sprint(shown...); strings.Contains(text, Password) {
		t.Errorf("the password shows in %s", text)
	}
}
