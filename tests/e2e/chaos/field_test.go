package chaos

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

const driftReport = "differs from the configuration in force"

var loggedPause = regexp.MustCompile(`this process was paused.* for=(\S+)`)

// pressed runs a test on a holder that is idle, and on one that is short of CPU and memory.
func pressed(t *testing.T, tolerance time.Duration, test func(*rig)) {
	t.Parallel()
	for name, pressure := range map[string]bool{"idle": false, "under pressure": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1, cluster.Options{Tolerance: tolerance}, "")
			r.A.Fence += `login_timeout = "1s"`
			r.Settings = `check_interval = "2s"` // a busy machine may fail one check with so short a timeout
			if r.start(); pressure {
				defer r.A.BurnCPU(2)()
				defer r.A.ChurnMemory(64)()
			}
			test(r)
		})
	}
}

func TestShortPauseMovesNothingAndItsLengthIsLogged(t *testing.T) {
	const tolerance, pause = 3 * time.Second, 2 * time.Second
	pressed(t, tolerance, func(r *rig) {
		measured, err := r.A.Pause(r.Ctx(), pause)
		r.Must(err)
		r.Must(r.Lab.Wait(r.Ctx(), func() error {
			for _, match := range loggedPause.FindAllStringSubmatch(r.A.Log(), -1) {
				// The daemon counts from when it next meant to run.
				if logged, err := time.ParseDuration(match[1]); err == nil && (logged-measured).Abs() < tolerance/5 {
					return nil
				}
			}
			return fmt.Errorf("no pause of about %v is logged", measured)
		}))
		time.Sleep(tolerance)
		r.awaitRecovery()
		r.ExpectUndisturbed()
	})
}

// The lease leaps forward after the first pause, and the address's lifetime must follow at once.
func TestPausesInQuickSuccessionKeepTheAddress(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, cluster.Options{}, "").start()
	_, err := r.A.Run(r.Ctx(), "bash", "-c", `chrt --fifo --pid 1 $$
		for _ in 1 2 3; do kill -STOP -1; sleep 2.6; kill -CONT -1; sleep 0.3; done`)
	r.Must(err)
	r.awaitRecovery()
	r.expectNothingMoved()
}

func TestLongPauseIsTakenOverOnlyAfterTheFenceAndTheSleeperStops(t *testing.T) {
	const tolerance = time.Second
	pressed(t, tolerance, func(r *rig) {
		r.A.BMC.SetReachable(false)
		r.A.Freeze()
		r.Lab.Isolate(r.A.Host)
		r.silenced(r.A.Host, false)
		r.AwaitStatus(r.B, func(s cluster.Status) bool { return s.Services["web"].State == "blocked" })
		r.Must(r.Lab.Wait(r.Ctx(), func() error {
			if holders := r.Lab.Holders(r.VIP); len(holders) > 0 {
				return fmt.Errorf("the address has yet to expire on %s", holders[0].Name)
			}
			return nil
		}))

		r.A.Thaw()
		r.AwaitStopped(r.A)
		time.Sleep(tolerance)
		if holds := r.Lab.Holds(r.VIP); len(holds) != 1 {
			r.Errorf("the address came up again before any fence: %v", holds)
		}

		r.A.BMC.SetReachable(true)
		r.ExpectFencedTakeover()
	})
}

func TestWitnessTroubleMovesNothingAndShowsInStatus(t *testing.T) {
	t.Parallel()
	const tolerance = time.Second
	r := newRig(t, 1, cluster.Options{Tolerance: tolerance}, "").start()
	w := r.Witness
	restart := func() { r.Must(w.Restart(cluster.WitnessDaemon)) }
	good, err := os.ReadFile(w.Path(r.WitnessFile()))
	r.Must(err)
	restartWith := func(text string) func() {
		return func() {
			r.Must(w.WriteFile(r.WitnessFile(), text, 0o600))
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
			r.AwaitStatus(n, func(s cluster.Status) bool { return s.Quorate && s.Members["w"].State == "lost" && !s.Survives })
		}
		trouble.end()
		r.awaitRecovery()
	}
	r.ExpectUndisturbed()
}

func TestDriftedFileIsReportedAndNeverMakesASecondOwner(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, cluster.Options{Tolerance: time.Second}, "")
	stray := lab.LAN.ServiceAddr(1).Addr()
	drifted := strings.NewReplacer(r.VIP.String(), stray.String(), `tolerance = "1s"`, `tolerance = "100ms"`).Replace(r.Config())
	restartWith := func(text string) {
		r.Must(r.B.WriteFile(cluster.ConfigFile, text, 0o644))
		r.Must(r.B.Restart(cluster.Daemon))
	}

	// Files that differ found no cluster.
	r.Must(r.Install(r.Ctx()))
	r.Must(r.B.WriteFile(cluster.ConfigFile, drifted, 0o644))
	r.Must(r.Enable())
	r.AwaitText("the configuration on b differs", r.A.Log)
	if holds := r.Lab.Holds(r.VIP); len(holds) > 0 {
		t.Errorf("the address is up already: %v", holds)
	}
	restartWith(r.Config())
	r.watch()

	// Later, the agreed copy rules.
	restartWith(drifted)
	r.awaitRecovery()
	if out, _ := r.B.Picket(r.Ctx(), "doctor"); !strings.Contains(out, driftReport) {
		t.Errorf("doctor says nothing of the drift:\n%s", out)
	}
	_, err := r.A.Pause(r.Ctx(), 400*time.Millisecond)
	r.Must(err)
	r.awaitRecovery()
	r.ExpectUndisturbed()
	r.A.Crash()
	r.ExpectFencedTakeover()
	if holds := r.Lab.Holds(stray); len(holds) > 0 {
		t.Errorf("the address in the drifted file came up: %v", holds)
	}
}

func TestWatchdogTimeoutThatDoesNotFitTheToleranceIsRefusedBeforeItApplies(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, cluster.Options{Tolerance: 3 * time.Second}, "").start()
	r.B.Fence += "[[node.b.fence]]\nagent = \"watchdog\"\ndevice = \"/run/no-watchdog\"\ntimeout = \"2s\"\n"
	const proposed = cluster.ConfigDir + "/proposed.toml"
	r.Must(r.A.WriteFile(proposed, r.Config(), 0o644))
	out, err := r.A.Picket(r.Ctx(), "apply", "--yes", proposed)
	if err == nil || !strings.Contains(out+err.Error(), `set timeout = "4s" or more`) {
		t.Errorf("apply did not refuse with the remedy: %v\n%s", err, out)
	}
	if out, _ := r.A.Picket(r.Ctx(), "doctor"); strings.Contains(out, driftReport) {
		t.Errorf("the configuration in force changed:\n%s", out)
	}
	r.ExpectUndisturbed()
}
