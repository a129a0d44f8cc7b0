package agents_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
)

const (
	uuidA = "4c4c4544-0042-3510-8051-b3c04f564d32"
	uuidB = "4c4c4544-0042-3510-8051-b3c04f564d33"
)

func TestConformance(t *testing.T) {
	agenttest.Run(t, func(t *testing.T, host *agenttest.Host) agents.Configured {
		return (&fake{host: host}).configured(t, "bmc")
	})
}

func target(t *testing.T, levels ...[]*fake) agents.Target {
	all := agents.Target{Node: "a", Identity: agents.Identity{SystemUUID: uuidA}}
	for _, level := range levels {
		var devices []agents.Configured
		for _, f := range level {
			devices = append(devices, f.configured(t, "bmc"))
		}
		all.Levels = append(all.Levels, devices)
	}
	return all
}

func newFencer(t *testing.T, target agents.Target) *agents.Fencer {
	f := agents.NewFencer(target)
	t.Cleanup(f.Close)
	return f
}

// powerOff makes one pass, which must end as wanted, and returns the answers.
func powerOff(t *testing.T, f *agents.Fencer, want bool) []agents.Answer {
	t.Helper()
	proof, answers, err := f.PowerOff(t.Context(), agenttest.Allow)
	if proof.Covers("a") != want || (err == nil) != want || proof.Covers("b") {
		t.Fatalf("confirmed %t with error %v, want confirmed %t; answers %+v", proof.Covers("a"), err, want, answers)
	}
	return answers
}

// scenario runs on virtual time, so that real timeouts cost nothing and times are exact.
func scenario(t *testing.T, name string, run func(t *testing.T, a, b *fake)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { run(t, newFake(), newFake()) }) })
}

func TestZeroEvidenceCoversNobody(t *testing.T) {
	if (agents.ConfirmedOff{}).Covers("") {
		t.Error("the zero value is evidence")
	}
}

func TestLevels(t *testing.T) {
	scenario(t, "none, or an empty one, confirms nothing", func(t *testing.T, _, _ *fake) {
		powerOff(t, newFencer(t, target(t)), false)
		powerOff(t, newFencer(t, target(t, nil)), false)
	})
	scenario(t, "a working first level spares the second and takes no time", func(t *testing.T, a, b *fake) {
		answers := powerOff(t, newFencer(t, target(t, []*fake{a}, []*fake{b})), true)
		if want := (agents.Answer{Device: "fake bmc", Level: 1, Text: `reads "off"`, OK: true}); len(answers) != 1 || answers[0] != want || b.host.Commands() != 0 {
			t.Errorf("answers %+v, and %d commands to level 2", answers, b.host.Commands())
		}
	})
	scenario(t, "a dead first level costs login_timeout", func(t *testing.T, a, b *fake) {
		a.host.SetFault(agenttest.Silent)
		answers := powerOff(t, newFencer(t, target(t, []*fake{a}, []*fake{b})), true)
		if answers[0].Took != agents.DefaultLoginTimeout || !strings.Contains(answers[0].Text, "unreachable") || answers[1].Level != 2 {
			t.Errorf("answers %+v", answers)
		}
	})
	scenario(t, "the slowest pass ends by the deadline", func(t *testing.T, a, b *fake) {
		for _, f := range []*fake{a, b} {
			f.loginTime, f.host.Stuck = agents.DefaultLoginTimeout-time.Millisecond, true
		}
		both, started := target(t, []*fake{a}, []*fake{b}), time.Now()
		answers := powerOff(t, newFencer(t, both), false)
		if spare := both.Deadline() - time.Since(started); spare < 0 || spare > time.Second || !strings.Contains(answers[1].Text, `still reads "on"`) {
			t.Errorf("ended %s before the deadline with %+v", spare, answers)
		}
	})
	scenario(t, "two supplies are read only after both commands", func(t *testing.T, a, b *fake) {
		b.set = func(to agents.Power) error { time.Sleep(time.Second); b.host.Set(to); return nil }
		a.read = func() agents.Power {
			if b.host.Commands() == 0 {
				t.Error("read before the other command")
			}
			return a.host.Read()
		}
		powerOff(t, newFencer(t, target(t, []*fake{a, b})), true)
	})
	scenario(t, "two supplies that are off by turns confirm nothing", func(t *testing.T, a, b *fake) {
		for _, f := range []*fake{a, b} {
			reads := 0
			f.read = func() agents.Power { reads++; return []agents.Power{agents.On, agents.Off}[reads%2] }
		}
		powerOff(t, newFencer(t, target(t, []*fake{a, b})), false)
	})
	scenario(t, "one supply is not cut if the other cannot be", func(t *testing.T, a, b *fake) {
		b.host.SetFault(agenttest.Rejecting)
		if answers := powerOff(t, newFencer(t, target(t, []*fake{a, b})), false); a.host.Commands() != 0 || answers[0].OK {
			t.Errorf("%d commands, answers %+v", a.host.Commands(), answers)
		}
	})
}

func TestEvidence(t *testing.T) {
	scenario(t, "a refusal is overruled by a reading of off, unless acceptance is needed", func(t *testing.T, a, _ *fake) {
		a.host.Set(agents.Off)
		a.set = func(agents.Power) error { return agents.ErrRefused }
		one := target(t, []*fake{a})
		powerOff(t, newFencer(t, one), true)
		one.Levels[0][0].Agent.NeedsAcceptance = true
		powerOff(t, newFencer(t, one), false)
	})
	scenario(t, "a refusal with the power on fails at once", func(t *testing.T, a, _ *fake) {
		a.set = func(agents.Power) error { return agents.ErrDenied }
		if answer := powerOff(t, newFencer(t, target(t, []*fake{a})), false)[0]; answer.Took != 0 || !strings.Contains(answer.Text, "denied") {
			t.Errorf("answer %+v", answer)
		}
	})
	scenario(t, "a flagged device is sent nothing", func(t *testing.T, a, _ *fake) {
		one := target(t, []*fake{a})
		one.Levels[0][0].Distrust = "it read off while its node was alive"
		f := newFencer(t, one)
		f.Prepare(t.Context())
		answers := powerOff(t, f, false)
		if _, err := f.PowerOn(t.Context(), agenttest.Allow); err == nil || a.logins.Load() != 0 || !strings.Contains(answers[0].Text, "node was alive") {
			t.Errorf("%d logins, power-on error %v, answers %+v", a.logins.Load(), err, answers)
		}
	})
	scenario(t, "another machine's device is sent no command", func(t *testing.T, a, _ *fake) {
		a.identity.SystemUUID = uuidB
		one := target(t, []*fake{a})
		powerOff(t, newFencer(t, one), false)
		if health := agents.Check(t.Context(), one.Levels[0][0], one.Identity); !health.Mismatch || a.host.Commands() != 0 {
			t.Errorf("health %+v, %d commands", health, a.host.Commands())
		}
	})
	scenario(t, "a panic in a device is a failure", func(t *testing.T, a, _ *fake) {
		a.read = func() agents.Power { panic("index out of range") }
		powerOff(t, newFencer(t, target(t, []*fake{a})), false)
	})
	scenario(t, "withdrawn permission ends the pass", func(t *testing.T, a, b *fake) {
		a.host.Set(agents.Off)
		lost := errors.New("the lease has run out")
		proof, _, err := newFencer(t, target(t, []*fake{a}, []*fake{b})).PowerOff(t.Context(), func() error { return lost })
		if proof.Covers("a") || !errors.Is(err, lost) || a.host.Commands() != 1 || b.logins.Load() != 0 {
			t.Errorf("confirmed %t, error %v", proof.Covers("a"), err)
		}
	})
	scenario(t, "a check reports a failed preflight along with the power", func(t *testing.T, a, _ *fake) {
		a.preflight = agents.ErrDenied
		if health := agents.Check(t.Context(), a.configured(t, "bmc"), agents.Identity{}); health.Power != agents.On || !strings.Contains(health.Problem, "denied") {
			t.Errorf("health %+v", health)
		}
	})
}

func TestSessions(t *testing.T) {
	scenario(t, "a login under way is joined", func(t *testing.T, a, _ *fake) {
		a.loginTime = 3 * time.Second
		f := newFencer(t, target(t, []*fake{a}))
		f.Prepare(t.Context())
		time.Sleep(2 * time.Second)
		if f.Prepare(t.Context()); a.host.Commands() != 0 {
			t.Error("preparing sent a command")
		}
		answer := powerOff(t, f, true)[0]
		if f.Close(); answer.Took != time.Second || a.logins.Load() != 1 || a.logouts.Load() != 1 {
			t.Errorf("took %s, %d logins, %d logouts", answer.Took, a.logins.Load(), a.logouts.Load())
		}
	})
	scenario(t, "a joined login that fails is not repeated", func(t *testing.T, a, _ *fake) {
		a.host.SetFault(agenttest.Silent)
		f := newFencer(t, target(t, []*fake{a}))
		f.Prepare(t.Context())
		time.Sleep(2 * time.Second)
		if answer := powerOff(t, f, false)[0]; answer.Took != 3*time.Second {
			t.Errorf("took %s", answer.Took)
		}
	})
	scenario(t, "a login that was called off is repeated", func(t *testing.T, a, _ *fake) {
		a.loginTime = time.Second
		f := newFencer(t, target(t, []*fake{a}))
		ctx, cancel := context.WithCancel(t.Context())
		f.Prepare(ctx)
		time.AfterFunc(time.Millisecond, cancel)
		powerOff(t, f, true)
	})
	scenario(t, "a forgotten session is replaced, with permission asked again", func(t *testing.T, a, _ *fake) {
		f := newFencer(t, target(t, []*fake{a}))
		f.Prepare(t.Context())
		synctest.Wait()
		a.epoch.Add(1)
		asked := 0
		if _, _, err := f.PowerOff(t.Context(), func() error { asked++; return nil }); err != nil || asked != 2 {
			t.Errorf("error %v, asked %d times", err, asked)
		}
	})
	scenario(t, "an idle session is replaced before use", func(t *testing.T, a, _ *fake) {
		f := newFencer(t, target(t, []*fake{a}))
		f.Prepare(t.Context())
		time.Sleep(time.Minute)
		if powerOff(t, f, true); a.logins.Load() != 2 {
			t.Errorf("%d logins", a.logins.Load())
		}
	})
	scenario(t, "a corrected password file is used by the next pass", func(t *testing.T, a, _ *fake) {
		one := target(t, []*fake{a})
		f := newFencer(t, one)
		for _, password := range []string{"wrong", agenttest.Password} {
			if err := os.WriteFile(one.Levels[0][0].Values.String("password_file"), []byte(password), 0o600); err != nil {
				t.Fatal(err)
			}
			powerOff(t, f, password == agenttest.Password)
		}
		if a.logins.Load() != 2 {
			t.Errorf("%d logins; each wrong one counts towards a lock-out", a.logins.Load())
		}
	})
	scenario(t, "preparing again does not repeat a rejected login", func(t *testing.T, a, _ *fake) {
		a.host.SetFault(agenttest.Rejecting)
		f := newFencer(t, target(t, []*fake{a}))
		for range 3 {
			f.Prepare(t.Context())
			time.Sleep(time.Second)
		}
		if a.logins.Load() != 1 {
			t.Errorf("%d logins", a.logins.Load())
		}
	})
	scenario(t, "closing ends a pass", func(t *testing.T, a, _ *fake) {
		a.host.Stuck = true
		f := agents.NewFencer(target(t, []*fake{a}))
		time.AfterFunc(time.Second, f.Close)
		if answer := powerOff(t, f, false)[0]; answer.Took != time.Second {
			t.Errorf("took %s", answer.Took)
		}
	})
}

func TestPowerOn(t *testing.T) {
	scenario(t, "another node's cuts are undone, last level first", func(t *testing.T, a, b *fake) {
		a.host.Set(agents.Off)
		b.host.Set(agents.Off)
		answers, err := newFencer(t, target(t, []*fake{a}, []*fake{b})).PowerOn(t.Context(), agenttest.Allow)
		if err != nil || a.host.IsOff() || b.host.IsOff() || answers[0].Level != 2 {
			t.Errorf("error %v, answers %+v", err, answers)
		}
	})
	scenario(t, "a dead level that was never cut is no failure", func(t *testing.T, a, b *fake) {
		a.host.SetFault(agenttest.Silent)
		f := newFencer(t, target(t, []*fake{a}, []*fake{b}))
		powerOff(t, f, true)
		if _, err := f.PowerOn(t.Context(), agenttest.Allow); err != nil || b.host.IsOff() {
			t.Errorf("error %v", err)
		}
	})
	scenario(t, "a dead level that was cut is one", func(t *testing.T, a, b *fake) {
		f := newFencer(t, target(t, []*fake{a}, []*fake{b}))
		powerOff(t, f, true)
		a.host.SetFault(agenttest.Rejecting)
		if _, err := f.PowerOn(t.Context(), agenttest.Allow); err == nil || b.host.Commands() != 0 {
			t.Errorf("error %v, %d commands to a device that was on", err, b.host.Commands())
		}
	})
}
