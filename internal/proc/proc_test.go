package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func shell(script string) Cmd { return Cmd{Path: "sh", Args: []string{"-c", script}} }

// lines hands over each write to standard error.
type lines chan string

func (l lines) Write(p []byte) (int, error) { l <- string(p); return len(p), nil }

func running(t *testing.T, pid string) (ID, bool) {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(pid))
	if err != nil {
		t.Fatal(err)
	}
	info, err := Stat(n)
	return info.ID, err == nil && !info.Zombie
}

func TestRunPassesInputAndReturnsOutputAndStatus(t *testing.T) {
	t.Setenv("HIDDEN", "leak")
	c := shell(`cat; echo "$GIVEN$HIDDEN $0 $PWD"; echo oh no >&2; exit 7`)
	c.Args = append(c.Args, "$(a b)")
	c.Stdin, c.Env = []byte("in "), []string{"GIVEN=x"}
	got, err := Run(t.Context(), c)
	if err != nil || string(got.Stdout) != "in x $(a b) /\n" || got.Err().Error() != "exit status 7: oh no" {
		t.Fatalf("got %q, %v, %v", got.Stdout, got.Err(), err)
	}
}

func TestOutputIsBounded(t *testing.T) {
	c := shell(`seq 100000; seq 100000 >&2`)
	c.MaxOutput = 7
	got, err := Run(t.Context(), c)
	if err != nil || string(got.Stdout) != "1\n2\n3\n4" || string(got.Stderr) != "100000\n" {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestNoExitStatusIsAnError(t *testing.T) {
	for _, c := range []Cmd{{Path: "/no/such/program"}, {Path: "true", User: "no-such-user"}, shell(`kill -9 $$`)} {
		if got, err := Run(t.Context(), c); err == nil || got.Code != -1 {
			t.Errorf("%v: got %d, %v", c, got.Code, err)
		}
	}
}

func TestBackgroundProgramIsNeitherAwaitedNorKilled(t *testing.T) {
	c := shell(`sleep 600 & echo $!`)
	c.RecordDir = t.TempDir()
	got, err := Run(t.Context(), c)
	if err := errors.Join(err, KillRecorded(t.Context(), c.RecordDir)); err != nil {
		t.Fatal(err)
	}
	id, alive := running(t, string(got.Stdout))
	if !alive {
		t.Fatal("the background program has ended")
	}
	if err := errors.Join(id.Signal(unix.SIGKILL), id.Wait(t.Context())); err != nil {
		t.Fatal(err)
	}
}

func TestWholeSessionIsKilled(t *testing.T) {
	for _, by := range []string{"context", "record"} {
		t.Run(by, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			// timeout moves to a process group of its own.
			c, said := shell(`timeout 600 sh -c 'echo $$ >&2; exec sleep 600' & wait`), make(lines, 8)
			c.Tee, c.RecordDir = said, t.TempDir()
			done := make(chan error)
			go func() { _, err := Run(ctx, c); done <- err }()
			pid := <-said
			if by == "context" {
				cancel()
			} else if err := KillRecorded(ctx, c.RecordDir); err != nil {
				t.Fatal(err)
			}
			if _, alive := running(t, pid); alive && by == "record" {
				t.Error("KillRecorded returned while a descendant lives")
				cancel()
			}
			if err := <-done; err == nil || errors.Is(err, context.Canceled) != (by == "context") {
				t.Errorf("got %v", err)
			}
			if _, alive := running(t, pid); alive {
				t.Error("a descendant survived")
			}
			if left, _ := os.ReadDir(c.RecordDir); len(left) > 0 {
				t.Errorf("records are left: %v", left)
			}
		})
	}
}

func TestProgramThatCannotBeRecordedNeverRuns(t *testing.T) {
	c := shell(`touch ran`)
	c.Dir, c.RecordDir = t.TempDir(), "/dev/null/records"
	if _, err := Run(t.Context(), c); err == nil {
		t.Error("no error")
	}
	if left, _ := os.ReadDir(c.Dir); len(left) > 0 {
		t.Error("it ran")
	}
}

func TestReusedPIDIsAnotherProcess(t *testing.T) {
	self, err := Stat(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := (ID{self.PID, self.Start + 1}).Open(); !errors.Is(err, ErrGone) {
		t.Fatalf("got %v", err)
	}
}

func TestPriorityIsNotInherited(t *testing.T) {
	if os.Getenv("PROC_TEST_FAVOURED") == "" {
		cmd := exec.Command("nice", "-n", "-5", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "PROC_TEST_FAVOURED=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	if attr, err := unix.SchedGetAttr(0, 0); err != nil || attr.Nice >= 0 {
		t.Fatalf("this test needs the right to raise its priority: %v", err)
	}
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-900"), 0) // where permitted
	got, err := Run(t.Context(), shell(`nice; cat /proc/self/oom_score_adj`))
	if err != nil || len(strings.Fields(string(got.Stdout))) != 2 || strings.Contains(string(got.Stdout), "-") {
		t.Fatalf("got %q, %v", got.Stdout, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("12-345")
	f.Add("7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99 0")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseID(text); err == nil && (id.PID <= 0 || id.String() != text) {
			t.Errorf("%q read as %v", text, id)
		}
		if info, err := parseStat(7, []byte(text)); err == nil && info.PID != 7 {
			t.Errorf("%q read as %v", text, info)
		}
	})
}
