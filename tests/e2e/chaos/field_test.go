package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

var loggedPause = regexp.MustCompile(`this process was paused.* for=(\S+)`)

// pressed runs a test on a holder that is idle, and on one that is short of CPU and memory.
func pressed(t *testing.T, tolerance time.Duration, test func(*rig)) {
	t.Parallel()
	for name, pressure := range map[string]bool{"idle": false, "under pressure": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1, cluster.Options{Tolerance: tolerance}, "")
			r.a.Fence += `login_timeout = "1s"`
			if r.start(); pressure {
				defer r.a.BurnCPU(2)()
				defer r.a.ChurnMemory(64)()
			}
			test(r)
		})
	}
}

func TestShortPauseMovesNothingAndItsLengthIsLogged(t *testing.T) {
	const tolerance, pause = 3 * time.Second, 2 * time.Second
	pressed(t, tolerance, func(r *rig) {
		measured, err := r.a.Pause(r.ctx(), pause)
		r.must(err)
		r.must(r.Lab.Wait(r.ctx(), func() error {
			for _, match := range loggedPause.FindAllStringSubmatch(r.a.Log(), -1) {
				// The daemon counts from when it next meant to run.
				if logged, err := time.ParseDuration(match[1]); err == nil && (logged-measured).Abs() < tolerance/5 {
					return nil
				}
			}
			return fmt.Errorf("no pause of about %v is logged", measured)
		}))
		time.Sleep(tolerance)
		r.awaitRecovery()
		r.expectUndisturbed()
	})
}

func TestLongPauseIsTakenOverOnlyAfterTheFenceAndTheSleeperStops(t *testing.T) {
	const tolerance = time.Second
	pressed(t, tolerance, func(r *rig) {
		r.a.BMC.SetReachable(false)
		r.a.Freeze()
		r.Lab.Isolate(r.a.Host)
		r.silenced(r.a.Host, false)
		r.awaitStatus(r.b, func(s cluster.Status) bool { return s.Services["web"].State == "blocked" })
		r.must(r.Lab.Wait(r.ctx(), func() error {
			if holders := r.Lab.Holders(r.vip); len(holders) > 0 {
				return fmt.Errorf("the address has yet to expire on %s", holders[0].Name)
			}
			return nil
		}))

		r.a.Thaw()
		r.must(r.Lab.Wait(r.ctx(), func() error {
			if count, err := r.a.Run(r.ctx(), "pgrep", "--count", "--exact", filepath.Base(lab.EchoProgram)); count != "0\n" {
				return errors.Join(errors.New("a has not stopped"), err)
			}
			return nil
		}))
		time.Sleep(tolerance)
		if holds := r.Lab.Holds(r.vip); len(holds) != 1 {
			r.Errorf("the address came up again before any fence: %v", holds)
		}

		r.a.BMC.SetReachable(true)
		_, err := r.probe.Await(r.ctx(), r.b.Host)
		r.must(err)
		if count, err := r.judge(); count.afterPowerOff != 1 {
			r.Errorf("takeovers: %+v, %v", count, err)
		}
	})
}

func TestWitnessTroubleMovesNothingAndShowsInStatus(t *testing.T) {
	t.Parallel()
	const tolerance = time.Second
	r := newRig(t, 1, cluster.Options{Tolerance: tolerance}, "").start()
	w := r.Witness
	restart := func() { r.must(w.Restart(cluster.WitnessDaemon)) }
	good, err := os.ReadFile(w.Path(r.WitnessFile()))
	r.must(err)
	restartWith := func(text string) func() {
		return func() {
			r.must(w.WriteFile(r.WitnessFile(), text, 0o600))
			restart()
		}
	}
	for _, trouble := range []struct {
		name       string
		begin, end func()
	}{
		{"killed", func() { w.Process(cluster.WitnessDaemon).Kill() }, restart},
		{"hung", w.Freeze, w.Thaw},
		{"answering for another cluster", restartWith(strings.Replace(string(good), `"lab"`, `"other"`, 1)), restartWith(string(good))},
	} {
		t.Log("the witness is", trouble.name)
		trouble.begin()
		for _, n := range r.Nodes {
			r.awaitStatus(n, func(s cluster.Status) bool { return s.Quorate && s.Members["w"].State == "lost" && !s.Survives })
		}
		trouble.end()
		r.awaitRecovery()
	}
	r.expectUndisturbed()
	if lost := r.probe.Since(r.started).Lost(); lost > 0 {
		t.Errorf("the client lost %d questions", lost)
	}
}

func TestDriftedFileIsReportedAndNeverMakesASecondOwner(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, cluster.Options{Tolerance: time.Second}, "")
	stray := lab.LAN.ServiceAddr(1).Addr()
	drifted := strings.NewReplacer(r.vip.String(), stray.String(), `tolerance = "1s"`, `tolerance = "100ms"`).Replace(r.Config())
	restartWith := func(text string) {
		r.must(r.b.WriteFile(cluster.ConfigFile, text, 0o644))
		r.must(r.b.Restart(cluster.Daemon))
	}

	// Files that differ found no cluster.
	r.must(r.Install(r.ctx()))
	r.must(r.b.WriteFile(cluster.ConfigFile, drifted, 0o644))
	r.must(r.Enable())
	r.awaitLog(r.a.Host, "the configuration on b differs")
	if holds := r.Lab.Holds(r.vip); len(holds) > 0 {
		t.Errorf("the address is up already: %v", holds)
	}
	restartWith(r.Config())
	r.watch()

	// Later, the agreed copy rules.
	restartWith(drifted)
	r.awaitRecovery()
	if out, _ := r.b.Picket(r.ctx(), "doctor"); !strings.Contains(out, "differs from the configuration in force") {
		t.Errorf("doctor says nothing of the drift:\n%s", out)
	}
	_, err := r.a.Pause(r.ctx(), 400*time.Millisecond)
	r.must(err)
	r.awaitRecovery()
	r.expectUndisturbed()
	r.a.Crash()
	_, err = r.probe.Await(r.ctx(), r.b.Host)
	r.must(err)
	if holds := r.Lab.Holds(stray); len(holds) > 0 {
		t.Errorf("the address in the drifted file came up: %v", holds)
	}
}
