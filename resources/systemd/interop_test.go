//go:build interop

package systemd

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/debroot"
	"github.com/picket-ha/picket/resources"
	dt "github.com/picket-ha/picket/resources/internal/drivertest"
)

// inMachine reruns the test inside a freshly booted Debian, and reports whether
// this is that run.
func inMachine(t *testing.T) bool {
	const marker = "PICKET_TEST_IN_MACHINE"
	if os.Getenv(marker) != "" {
		return true
	}
	self, err := os.Executable()
	dt.Must(t, err)
	ctx := dt.Within(t, 20*time.Minute)
	machine, err := debroot.Boot(ctx, debroot.Options{Binds: []string{self + ":/test"}})
	dt.Must(t, err)
	defer machine.Close()
	out, err := machine.Run(ctx, "env", marker+"=1", "/test", "-test.v", "-test.run=^"+t.Name()+"$")
	dt.Must(t, err)
	if !strings.Contains(out, "--- PASS: "+t.Name()) {
		t.Fatal(out)
	}
	return false
}

func sh(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.CommandContext(dt.Patient(t), "sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func expect(t *testing.T, script, want string) {
	t.Helper()
	if got := sh(t, script); got != want {
		t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func install(t *testing.T, unit, text string) *dt.Resource {
	dt.Must(t, writeFile("/etc/systemd/system/"+unit, text))
	return dt.New(t, Kind, "a", dt.Settings{"unit": unit})
}

const sleeper = "[Service]\nType=exec\nExecStart=sleep 600\n"

func TestInteropTokenReachesTheUnitWithoutAReloadAtFailover(t *testing.T) {
	if !inMachine(t) {
		return
	}
	r := install(t, "app.service", sleeper)
	// Being referred to keeps the unit loaded, without the drop-in.
	install(t, "anchor.service", "[Unit]\nAfter=app.service\n"+sleeper).MustStart(1)
	r.Expect(resources.Stopped)
	const lastReload = "systemctl show -p UnitsLoadTimestampMonotonic; stat -c %y /run/systemd/generator"
	const environment = "tr '\\0' '\\n' </proc/$(systemctl show -P MainPID app)/environ | grep ^PICKET | sort | xargs"
	before := sh(t, lastReload)
	r.MustStart(7)
	expect(t, environment, "PICKET_NODE=a PICKET_SERVICE=web PICKET_TOKEN=7")
	r.Restart()
	r.Expect(resources.Active)
	r.MustStop()
	// More often than systemd's start limit allows.
	for range 6 {
		r.MustStart(8)
		expect(t, environment, "PICKET_NODE=a PICKET_SERVICE=web PICKET_TOKEN=8")
		r.MustStop()
	}
	expect(t, lastReload, before)
	expect(t, "systemctl show -P ActiveState app", "inactive")
}

func TestInteropCrashIsReportedWithoutDBusAndAfterReexec(t *testing.T) {
	if !inMachine(t) {
		return
	}
	sh(t, "systemctl mask --now dbus.socket dbus.service")
	r := install(t, "app.service", sleeper+"Restart=always\n")
	var events atomic.Int64
	go r.Driver.(resources.Watcher).Watch(t.Context(), func() { events.Add(1) })
	for _, upset := range []string{"true", "systemctl daemon-reexec", "systemctl daemon-reload"} {
		r.MustStart(1)
		sh(t, upset)
		r.Expect(resources.Active)
		dt.Await(t, "quiet", func() bool {
			before := events.Swap(0)
			r.Expect(resources.Active)
			time.Sleep(100 * time.Millisecond)
			return before == 0 && events.Load() == 0
		})
		sh(t, "kill -9 $(cat /sys/fs/cgroup/system.slice/app.service/cgroup.procs)")
		dt.Await(t, "an event", func() bool { return events.Load() > 0 })
		dt.Await(t, "the failure", func() bool {
			_, err := r.Probe(dt.Patient(t))
			return err != nil && strings.Contains(err.Error(), "failed) with result signal")
		})
		r.MustStop()
	}
}

func TestInteropStartAndStopSurviveAReexec(t *testing.T) {
	if !inMachine(t) {
		return
	}
	r := install(t, "app.service", sleeper+"ExecStartPre=systemctl daemon-reexec\nExecStop=systemctl daemon-reexec\n")
	r.MustStart(1)
	r.MustStop()
}

func TestInteropFailedStartsSayWhy(t *testing.T) {
	if !inMachine(t) {
		return
	}
	for want, r := range map[string]*dt.Resource{
		"exit-code":  install(t, "broken.service", "[Service]\nType=oneshot\nExecStart=false\n"),
		"conditions": install(t, "skipped.service", "[Unit]\nConditionPathExists=/absent\n"+sleeper),
		"not found":  dt.New(t, Kind, "a", dt.Settings{"unit": "absent"}),
	} {
		r.MustStop()
		dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), want)
		r.MustStop()
	}
}

func TestInteropStopLeavesNoJobAndNoProcess(t *testing.T) {
	if !inMachine(t) {
		return
	}
	t.Run("a start that waits for another unit", func(t *testing.T) {
		install(t, "slow.service", "[Service]\nType=oneshot\nExecStart=sleep 600\n")
		r := install(t, "queued.service", "[Unit]\nWants=slow.service\nAfter=slow.service\n"+sleeper)
		const jobs = "systemctl list-jobs --no-legend queued.service | wc -l"
		sh(t, "systemctl start --no-block queued")
		_, err := r.Probe(dt.Patient(t))
		dt.Fails(t, err, "job pending")
		r.MustStop()
		expect(t, jobs, "0")
		dt.Fails(t, r.Start(dt.Within(t, time.Second), resources.Grant{Token: 1}), context.DeadlineExceeded.Error())
		expect(t, jobs, "0")
	})
	t.Run("processes that systemd spares", func(t *testing.T) {
		r := install(t, "leaky.service", "[Service]\nKillMode=process\nExecStartPre=rm -f /run/leaked\nExecStart=sh -c 'sleep 601 & touch /run/leaked; exec sleep 600'\n")
		r.MustStart(1)
		sh(t, "until [ -e /run/leaked ]; do sleep 0.01; done; systemctl stop leaky")
		_, err := r.Probe(dt.Patient(t))
		dt.Fails(t, err, "processes left")
		r.MustStop()
		expect(t, "pgrep -cfx 'sleep 601' || true", "0")
	})
	t.Run("what a timer has set off", func(t *testing.T) {
		install(t, "job.service", sleeper)
		r := install(t, "job.timer", "[Timer]\nOnActiveSec=0\nAccuracySec=1ms\n")
		r.MustStart(1)
		sh(t, "until systemctl -q is-active job.service; do sleep 0.01; done")
		r.MustStop()
		expect(t, "systemctl show -P ActiveState job.service", "inactive")
	})
	t.Run("a mount", func(t *testing.T) {
		r := install(t, "srv.mount", "[Mount]\nWhat=tmpfs\nWhere=/srv\nType=tmpfs\n")
		r.MustStart(1)
		expect(t, "findmnt -no FSTYPE /srv", "tmpfs")
		r.MustStop()
		expect(t, "findmnt /srv || true", "")
	})
	t.Run("a stop that hangs is not verified", func(t *testing.T) {
		r := install(t, "stubborn.service", sleeper+"ExecStop=sleep 600\n")
		r.MustStart(1)
		dt.Fails(t, r.Stop(dt.Within(t, 500*time.Millisecond), false), "stubborn.service")
	})
}

func TestInteropCheckAndTimingReadTheUnit(t *testing.T) {
	if !inMachine(t) {
		return
	}
	r := install(t, "fine.service", sleeper+"TimeoutStartSec=5min\nTimeoutStopSec=20\n")
	install(t, "eager.service", sleeper+"[Install]\nWantedBy=multi-user.target\nAlias=nickname.service\n")
	install(t, "timed.service", sleeper)
	install(t, "timed.timer", "[Timer]\nOnBootSec=1d\n[Install]\nWantedBy=timers.target\n")
	sh(t, "systemctl enable eager timed.timer; systemctl mask hidden")
	for unit, want := range map[string]string{
		"absent": "not installed", "eager": "systemctl disable eager.service", "timed": "systemctl disable timed.timer",
		"nickname": "an alias", "hidden": "masked",
	} {
		_, err := dt.Problems(t, Kind, dt.Settings{"unit": unit})
		dt.Fails(t, err, want)
	}
	_, err := dt.Problems(t, Kind, dt.Settings{"unit": "fine"})
	dt.Must(t, err)
	if timing, err := r.Driver.(resources.Timer).Timing(t.Context()); timing.Start != 310*time.Second || timing.Stop != 50*time.Second {
		t.Errorf("timing %+v, %v", timing, err)
	}
}
