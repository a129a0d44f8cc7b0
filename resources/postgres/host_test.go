package postgres

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

func TestDebianClusterIsAdoptedAndCloned(t *testing.T) {
	cl, nodes := newCluster(t, map[string]any{"clients": []any{"192.0.2.7/24"}})
	a, b := nodes[0], nodes[1]
	for _, dir := range []string{"/etc/postgresql", "/var/log/postgresql"} {
		mountTmpfs(t, dir, "")
	}
	major := filepath.Base(filepath.Dir(must(a.findPrograms(0))(t)))
	etc := "/etc/postgresql/" + major + "/shop"
	ok(t, os.MkdirAll("/run/postgresql", 0o755))
	command(t, "chown", "postgres", "/run/postgresql")
	command(t, "pg_createcluster", "--locale=C.UTF-8", "--port=5499", "--datadir", a.dataDir, major, "shop")
	ok(t, os.WriteFile(etc+"/conf.d/tuning.conf", []byte("max_connections = 123\n"), 0o644))
	appendTo(t, etc+"/pg_hba.conf", "host shop mine 198.51.100.0/24 scram-sha-256\n")
	command(t, "pg_ctlcluster", "--skip-systemctl-redirect", major, "shop", "start")

	if problems := fmt.Sprint(Kind.CheckHost(cl.ctx, a.values)); !strings.Contains(problems, etc+"/start.conf") {
		t.Errorf("problems: %s", problems)
	}
	ok(t, os.WriteFile(etc+"/start.conf", []byte("# auto\r\nmanual\r\n"), 0o644))
	if problems := Kind.CheckHost(cl.ctx, a.values); len(problems) > 0 {
		t.Errorf("problems: %v", problems)
	}

	_, err := a.Probe(cl.ctx)
	wantError(t, err, "something other than Picket")
	ok(t, a.Stop(cl.ctx, false))
	listing := func() string { return command(t, "ls", "-lR", "--full-time", a.dataDir, etc) }
	before := listing()
	if r := must(a.followOnce(nil, true))(t); !r.WasActive || !r.Promotable || listing() != before {
		t.Fatalf("looking at the user's data must change nothing: %+v", r)
	}

	a.found(b)
	a.crash()
	b.start()
	rules := b.sql("SELECT string_agg(address, ' ') FROM pg_hba_file_rules WHERE user_name IN ('{mine}', '{all}')")
	if got := b.sql("SHOW max_connections"); got != "123" || !strings.HasSuffix(rules, "198.51.100.0 192.0.2.0") {
		t.Errorf("the clone has max_connections %s and rules for %s", got, rules)
	}

	// The distribution's scripts can no longer make a second primary.
	must(a.followOnce(nil, false))(t)
	command(t, "pg_ctlcluster", "--skip-systemctl-redirect", major, "shop", "start")
	if state := must(a.readControl(cl.ctx))(t).state; !strings.Contains(state, "recovery") {
		t.Errorf("the old primary is %q", state)
	}
	a.join(b, true)
	a.wantState(resources.Standby)
}

func TestCheckHostNamesWhatIsMissing(t *testing.T) {
	dir := t.TempDir()
	mountTmpfs(t, "/etc/systemd/system", "")
	ok(t, os.WriteFile(dir+"/unit", []byte("[Service]\nEnvironment=PGDATA=/var/lib/pgsql/data\nExecStart=/usr/bin/postmaster -D ${PGDATA}\n"), 0o644))
	ok(t, os.Mkdir("/etc/systemd/system/multi-user.target.wants", 0o755))
	ok(t, os.Symlink(dir+"/unit", "/etc/systemd/system/multi-user.target.wants/postgresql.service"))
	ok(t, os.WriteFile(dir+"/password", []byte("pässword\n"), 0o600))
	values, _ := param.Check(Kind.Params, map[string]any{
		"data_dir": "/var/lib/pgsql/data", "password_file": dir + "/password", "bin_dir": dir, "user": "no-such-user",
	})
	problems := fmt.Sprint(Kind.CheckHost(t.Context(), values))
	for _, want := range []string{"no-such-user", "has no program postgres", "printable ASCII", "systemctl disable postgresql.service"} {
		if !strings.Contains(problems, want) {
			t.Errorf("%q is missing from %s", want, problems)
		}
	}
}

func TestWrongDataIsRefusedAndLeftAlone(t *testing.T) {
	cl, nodes := newCluster(t, nil)
	a, b, c := nodes[0], nodes[1], nodes[2]
	b.start()
	ok(t, b.Stop(cl.ctx, false))
	cl.lineage = ""
	a.start()
	grant := resources.Grant{Lineage: cl.lineage}

	wantError(t, c.Start(cl.ctx, grant), "is empty")
	if r := must(c.followOnce(a, false))(t); !r.Empty {
		t.Errorf("cloned without leave: %+v", r)
	}
	ok(t, os.MkdirAll(c.path("photos"), 0o755))
	wantError(t, c.Start(cl.ctx, resources.Grant{}), "no PostgreSQL database")
	_, err := c.followOnce(a, true)
	wantError(t, err, "no PostgreSQL database")

	wantError(t, b.Start(cl.ctx, grant), "another database")
	for _, primary := range []*node{nil, a} {
		r, err := b.followOnce(primary, true)
		wantError(t, err, "another database")
		if r.Promotable || must(b.Inspect(cl.ctx))(t).Promotable || exists(b.path(standbySignal)) || exists(b.asideDir) || !exists(c.path("photos")) {
			t.Errorf("foreign data was touched, or reports %+v", r)
		}
	}

	appendTo(t, b.path("postgresql.conf"), "no_such_setting = 1\n")
	wantError(t, b.Start(cl.ctx, resources.Grant{}), "no_such_setting")
}

func TestBrokenServersAreFoundAndStopped(t *testing.T) {
	cl, nodes := newCluster(t, nil)
	a := nodes[0]
	a.found()
	restart := func(urgent bool) {
		t.Helper()
		processes := must(a.serverProcesses())(t)
		a.restartDaemon()
		ok(t, a.Stop(cl.ctx, urgent))
		for _, p := range processes {
			if info, err := proc.Stat(p.PID); err == nil && !info.Zombie {
				t.Fatalf("process %d survived the stop", p.PID)
			}
		}
		a.wantState(resources.Stopped)
		a.start()
	}
	// busyClient's backend does not notice the death of the postmaster.
	busyClient := func() <-chan error {
		done := make(chan error, 1)
		go func() { _, err := a.trySQL("SELECT pg_sleep(600)"); done <- err }()
		var pid string
		cl.eventually("a client is busy", func() bool {
			pid = a.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
			return pid != ""
		})
		command(t, "sh", "-c", "kill -STOP "+pid)
		return done
	}

	t.Log("a killed postmaster is noticed, and its backends are ended")
	changed := make(chan struct{}, 100)
	ctx, stopWatching := context.WithCancel(cl.ctx)
	defer stopWatching()
	go a.Watch(ctx, func() { changed <- struct{}{} })
	<-changed
	client := busyClient()
	ok(t, a.postmaster().Signal(syscall.SIGKILL))
	<-changed
	_, err := a.Probe(cl.ctx)
	wantError(t, err, "postmaster is gone")
	restart(false)
	if <-client == nil {
		t.Error("the client's statement succeeded")
	}

	t.Log("a hung postmaster fails the probe although its backends work")
	client = busyClient()
	ok(t, a.postmaster().Signal(syscall.SIGSTOP))
	brief, cancel := context.WithTimeout(cl.ctx, 200*time.Millisecond)
	defer cancel()
	_, err = a.Probe(brief)
	wantError(t, err, "does not answer")
	restart(true)
	if <-client == nil {
		t.Error("the client's statement succeeded")
	}

	t.Log("a slow server, or one that recovers from a backend's crash, passes")
	a.signal(syscall.SIGSTOP)
	frozen := must(a.serverProcesses())(t)
	time.AfterFunc(200*time.Millisecond, func() { signalAll(frozen, syscall.SIGCONT) })
	a.wantState(resources.Active)
	command(t, "sh", "-c", "kill -KILL "+fmt.Sprint(a.local.PID()))
	a.wantState(resources.Active)

	t.Log("a disk that takes no writes fails the probe")
	ok(t, os.Chmod(a.path(tempPrefix+"probe"), 0o400))
	_, err = a.Probe(cl.ctx)
	wantError(t, err, "permission denied")
	ok(t, os.Remove(a.path(tempPrefix+"probe")))

	t.Log("so does one that hangs")
	ok(t, a.owner.do(func() error { return syscall.Mkfifo(a.path(tempPrefix+"probe"), 0o600) }))
	cl.eventually("a probe waits for the disk in vain", func() bool {
		brief, cancel := context.WithTimeout(cl.ctx, 300*time.Millisecond)
		defer cancel()
		_, err := a.Probe(brief)
		return strings.Contains(fmt.Sprint(err), "the disk of")
	})
	must(os.ReadFile(a.path(tempPrefix + "probe")))(t)
	ok(t, os.Remove(a.path(tempPrefix+"probe")))

	t.Log("a stale pid that has passed to another process of the same user")
	a.crash()
	ok(t, a.prepare())
	bystander := exec.Command("sleep", "600")
	bystander.Dir, bystander.SysProcAttr = a.dataDir, &syscall.SysProcAttr{Credential: a.owner.Credential}
	ok(t, bystander.Start())
	defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
	for _, lock := range []string{a.path(pidName), a.socketPath() + ".lock"} {
		_, rest, _ := strings.Cut(string(must(os.ReadFile(lock))(t)), "\n")
		ok(t, os.WriteFile(lock, fmt.Appendf(nil, "%d\n%s", bystander.Process.Pid, rest), 0))
	}
	restart(false)
	if must(proc.Stat(bystander.Process.Pid))(t).Zombie {
		t.Error("the bystander was killed")
	}

	t.Log("a container's server in a directory of the same name is not this one")
	other := exec.Command("unshare", "--mount", "sh", "-c", `mount -t tmpfs tmpfs "$0" && cd "$0" && cp /bin/sleep postgres && exec ./postgres 600`, a.dataDir)
	ok(t, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	cl.eventually("it runs", func() bool {
		comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", other.Process.Pid))
		return string(comm) == "postgres\n"
	})
	restart(true)
	if must(proc.Stat(other.Process.Pid))(t).Zombie {
		t.Error("the container's server was killed")
	}

	t.Log("a program of an earlier daemon is ended")
	ended := make(chan error)
	go func(earlier *driver) { _, err := earlier.run(cl.ctx, "", "sleep", nil, "600"); ended <- err }(a.driver)
	cl.eventually("the program runs", func() bool { return len(entriesOf(a.host.RunDir)) > 0 })
	restart(true)
	wantError(t, <-ended, "killed")

	t.Log("the server does not inherit the daemon's priority")
	ok(t, a.Stop(cl.ctx, false))
	runtime.LockOSThread() // for good, so that the thread ends with the test
	ok(t, syscall.Setpriority(syscall.PRIO_PROCESS, 0, -5))
	a.start()
	if nice := 20 - must(syscall.Getpriority(syscall.PRIO_PROCESS, a.postmaster().PID))(t); nice != 0 {
		t.Errorf("the postmaster's nice value is %d", nice)
	}
}
