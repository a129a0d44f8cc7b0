package process

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/lab/nstest"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

const chatty = `echo $$ > main; while :; do echo tick; sleep 0.05; done`

func TestMain(m *testing.M) {
	Keep()
	if dir := os.Getenv("PROCESS_TEST_DAEMON"); dir != "" {
		if scripted(dir, chatty, nil).Start(context.Background(), resources.Grant{}) == nil {
			_ = unix.Kill(os.Getpid(), unix.SIGKILL)
		}
		os.Exit(1)
	}
	nstest.Main(m)
}

func scripted(dir, script string, more map[string]any) *driver {
	values := param.Values{"command": []string{"sh", "-c", script}, "directory": dir, "stop_signal": "TERM", "stop_grace": time.Minute}
	for key, value := range more {
		values[key] = value
	}
	host := resources.Host{Service: "web", Node: "a", RunDir: dir, StateDir: dir, Log: slog.Default(), Note: func(string) {}}
	return newDriver(host, values).(*driver)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func started(t *testing.T, script string, more map[string]any) *driver {
	t.Helper()
	d := scripted(t.TempDir(), script, more)
	t.Cleanup(func() { must(t, d.Stop(context.Background(), true)) })
	must(t, d.Start(t.Context(), resources.Grant{Token: 42}))
	return d
}

// read waits for a file to hold more than least bytes, ending in a newline.
func read(t *testing.T, path string, least int) string {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if data, _ := os.ReadFile(path); len(data) > least && data[len(data)-1] == '\n' {
			return string(data)
		}
	}
	t.Fatalf("%s did not grow past %d bytes", path, least)
	return ""
}

// pidIn identifies the running process that has written its pid to a file.
func pidIn(t *testing.T, d *driver, name string) proc.ID {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(read(t, d.file(name), 0)))
	must(t, err)
	info, err := proc.Stat(pid)
	must(t, err)
	return info.ID
}

func wantState(t *testing.T, d *driver, want resources.State) {
	t.Helper()
	if got, err := d.Probe(t.Context()); got != want || err != nil {
		t.Fatalf("the state is %d, %v; want %d", got, err, want)
	}
}

func TestProgramGetsItsSettingsAndNothingElse(t *testing.T) {
	t.Setenv("SECRET", "leak")
	d := started(t, `echo "$PICKET_TOKEN $PICKET_SERVICE $PICKET_NODE $GREETING$SECRET $PWD" $(ls /proc/self/fd) >&2; sleep 600`,
		map[string]any{"environment": map[string]string{"GREETING": "$(hello)"}})
	if got, want := read(t, d.logFile(), 0), "42 web a $(hello) "+d.RunDir+" 0 1 2 3\n"; got != want { // 3 is ls's own
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestProgramRunsAsItsUser(t *testing.T) {
	d := started(t, `echo $(id -un) $USER; sleep 600`, map[string]any{"user": "nobody", "directory": "/"})
	if got := read(t, d.logFile(), 0); got != "nobody nobody\n" {
		t.Error(got)
	}
}

func TestProgramHasOrdinaryPriority(t *testing.T) {
	runtime.LockOSThread() // for good, so that the thread ends with the test
	if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_RR, Priority: 1}, 0); err != nil {
		must(t, unix.Setpriority(unix.PRIO_PROCESS, 0, -5))
	}
	d := started(t, `echo $$ > main; sleep 600`, nil)
	attr, err := unix.SchedGetAttr(pidIn(t, d, "main").PID, 0)
	if must(t, err); attr.Policy != unix.SCHED_NORMAL || attr.Nice != 0 {
		t.Errorf("got %+v", attr)
	}
}

func TestProgramOutlivesAKilledDaemon(t *testing.T) {
	dir := t.TempDir()
	daemon := exec.Command(os.Args[0])
	daemon.Env = append(os.Environ(), "PROCESS_TEST_DAEMON="+dir)
	if out, err := daemon.CombinedOutput(); err == nil || err.Error() != "signal: killed" {
		t.Fatalf("%v: %s", err, out)
	}
	d := scripted(dir, chatty, nil)
	main := pidIn(t, d, "main")
	wantState(t, d, resources.Active)
	must(t, d.Start(t.Context(), resources.Grant{}))
	read(t, d.logFile(), len(read(t, d.logFile(), 0)))
	if pidIn(t, d, "main") != main {
		t.Error("it was restarted")
	}
	must(t, d.Stop(t.Context(), false))
	wantState(t, d, resources.Stopped)
	if _, err := main.Open(); !errors.Is(err, proc.ErrGone) {
		t.Errorf("it survived the stop: %v", err)
	}
}

func TestExitIsNoticedAndLeavesNoZombie(t *testing.T) {
	d := started(t, `trap 'exit 3' USR1; echo $$ > main; sleep 600 & wait`, nil)
	keeper, err := d.keeper()
	must(t, err)
	changed := make(chan struct{}, 1)
	successor := scripted(d.RunDir, "", nil) // as after a re-exec
	go successor.Watch(t.Context(), func() { changed <- struct{}{} })
	must(t, pidIn(t, d, "main").Signal(unix.SIGUSR1))
	<-changed
	if _, err := proc.Stat(keeper.PID); !errors.Is(err, proc.ErrGone) {
		t.Errorf("the keeper is left: %v", err)
	}
	if _, err := successor.Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "exited with status 3") {
		t.Errorf("got %v", err)
	}
}

func TestCommandThatCannotRunFailsTheStart(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "crlf"), []byte("#!/bin/sh\r\nsleep 600\r\n"), 0o755))
	for cause, more := range map[string]map[string]any{
		"no executable program": {"command": []string{"no-such-program"}},
		"interpreter":           {"command": []string{"./crlf"}},
		"/no/such/directory":    {"directory": "/no/such/directory"},
		"no-such-user":          {"user": "no-such-user"},
	} {
		d := scripted(dir, "sleep 600", more)
		if err := d.Start(t.Context(), resources.Grant{}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
		wantState(t, d, resources.Stopped)
	}
}

func TestStopEndsEveryDescendant(t *testing.T) {
	for _, how := range []string{"urgently", "after the grace", "with a frozen keeper", "with a killed keeper"} {
		t.Run(how, func(t *testing.T) {
			hide := "env -i"
			if how == "with a killed keeper" {
				hide = ""
			}
			d := started(t, `trap '' TERM; (setsid `+hide+` /bin/sh -c 'echo $$ > escaped; exec sleep 600' &); echo $$ > main; exec env -i sleep 600`,
				map[string]any{"stop_grace": 50 * time.Millisecond})
			keeper, err := d.keeper()
			must(t, err)
			all := []proc.ID{keeper, pidIn(t, d, "main"), pidIn(t, d, "escaped")}
			bystander := started(t, "sleep 600", nil)
			switch how {
			case "with a frozen keeper":
				must(t, keeper.Signal(unix.SIGSTOP))
			case "with a killed keeper":
				must(t, keeper.Signal(unix.SIGKILL))
			}
			must(t, d.Stop(t.Context(), how == "urgently"))
			for _, id := range all {
				if _, err := id.Open(); !errors.Is(err, proc.ErrGone) {
					t.Errorf("%v of %v survived: %v", id, all, err)
				}
			}
			wantState(t, d, resources.Stopped)
			wantState(t, bystander, resources.Active)
		})
	}
}

func TestProgramBehindAWrapperGetsItsSignalAndGrace(t *testing.T) {
	d := started(t, `sh -c 'trap "sleep 0.2; echo tidy > done; exit" USR2; echo $$ > main; while :; do sleep 0.05; done'; true`,
		map[string]any{"stop_signal": "USR2"})
	pidIn(t, d, "main")
	must(t, d.Stop(t.Context(), false))
	if _, err := os.Stat(d.file("done")); err != nil {
		t.Error(err)
	}
}

func TestProgramThatCannotBeRecordedNeverRuns(t *testing.T) {
	d := scripted(t.TempDir(), "touch ran", nil)
	d.RunDir += "/missing"
	if d.Start(t.Context(), resources.Grant{}) == nil {
		t.Error("no error")
	}
	if left, _ := os.ReadDir(d.StateDir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestOutputIsRotated(t *testing.T) {
	log := &logFile{path: filepath.Join(t.TempDir(), "log"), limit: 4}
	must(t, log.open())
	for _, line := range []string{"one\n", "two\n", "three\n"} {
		_, _ = log.Write([]byte(line))
	}
	if got := read(t, log.path+".1", 0) + read(t, log.path, 0); got != "two\nthree\n" {
		t.Error(got)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for key, value := range map[string]any{
		"command": []string{}, "directory": "here", "stop_timeout": time.Second,
		"environment": map[string]string{"PICKET_TOKEN": "1"},
	} {
		if _, problems := check(scripted("/", "true", map[string]any{key: value}).values); len(problems) != 1 || problems[0].Key != key {
			t.Errorf("%s: %v", key, problems)
		}
	}
	if problems := checkHost(t.Context(), scripted("/", "", map[string]any{"command": []string{"sleep 600"}}).values); len(problems) != 1 {
		t.Errorf("a command in one string: %v", problems)
	}
}
