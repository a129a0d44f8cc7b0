package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/picket-ha/picket/internal/proc"
)

const (
	pidName = "postmaster.pid"
	// quitPatience is how long processes get between SIGQUIT and SIGKILL.
	quitPatience = 250 * time.Millisecond
	// killPatience is how long a killed process may take to go.
	killPatience = 10 * time.Second
)

// postmaster is the server's first process.
type postmaster struct {
	proc.ID
	status string // "starting", "standby", "ready" or "stopping"; empty at the very first
	ours   bool   // it reads Picket's configuration
}

func (p postmaster) accepts() bool { return p.status == "ready" || p.status == "standby" }

func (o options) configArgument() string { return "--config-file=" + o.path(confName) }

// identify says whether a process belongs to a server on the data directory,
// whose real path is dir, and whether Picket started it.
func (o options) identify(pid int, dir string) (server, ours bool) {
	base := "/proc/" + strconv.Itoa(pid)
	comm, _ := os.ReadFile(base + "/comm")
	name := strings.TrimSpace(string(comm))
	named := name == "postgres" || name == "postmaster"
	if !named && name != "sh" { // a postmaster begins as a shell
		return false, false
	}
	cwd, _ := os.Readlink(base + "/cwd")
	if strings.TrimSuffix(cwd, " (deleted)") != dir {
		return false, false
	}
	cmdline, _ := os.ReadFile(base + "/cmdline")
	ours = slices.Contains(strings.Split(string(cmdline), "\x00"), o.configArgument())
	return named || ours, ours
}

// findPostmaster trusts postmaster.pid only if it names a live server on the
// data directory: after a reboot the number may be anyone's.
func (o options) findPostmaster() (postmaster, bool) {
	const statusLine = 7
	content, _ := os.ReadFile(o.path(pidName))
	lines := strings.Split(string(content), "\n")
	pid, _ := strconv.Atoi(lines[0])
	info, err := proc.Stat(pid)
	if err != nil || info.Zombie {
		return postmaster{}, false
	}
	p := postmaster{ID: info.ID}
	if len(lines) > statusLine {
		p.status = strings.TrimSpace(lines[statusLine])
	}
	var found bool
	found, p.ours = o.identify(pid, resolved(o.dataDir))
	return p, found
}

// pickServer chooses the server's processes, and the commands that they run.
func (o options) pickServer(all []proc.Info) []proc.Info {
	dir := resolved(o.dataDir)
	servers := map[int]bool{}
	for _, p := range all {
		servers[p.PID], _ = o.identify(p.PID, dir)
	}
	return slices.DeleteFunc(all, func(p proc.Info) bool { return !servers[p.PID] && !servers[p.Parent] && !servers[p.Session] })
}

func (o options) serverProcesses() ([]proc.Info, error) {
	all, err := proc.List()
	return o.pickServer(all), err
}

// hasReceiver looks for a WAL receiver by its title.
func (o options) hasReceiver() bool {
	processes, err := o.serverProcesses()
	return err != nil || slices.ContainsFunc(processes, func(p proc.Info) bool {
		title, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/cmdline")
		return strings.Contains(string(title), " walreceiver")
	})
}

// Stop shuts the server down: cleanly, with the standbys receiving all of its
// WAL, unless it is urgent or the server has failed its probe.
func (d *driver) Stop(ctx context.Context, urgent bool) error {
	d.local.close()
	d.forgetServer()
	if !urgent && !d.broken {
		d.shutDown(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	// Every backend is told directly, since the postmaster may be dead or hung.
	processes, err := d.serverProcesses()
	if err != nil {
		return err
	}
	// The postmaster goes first, or it would take the others' exits for a crash.
	slices.SortFunc(processes, func(a, b proc.Info) int { return int(a.Start) - int(b.Start) })
	signalAll(processes, syscall.SIGQUIT)
	signalAll(processes, syscall.SIGCONT)
	grace, endGrace := context.WithTimeout(ctx, quitPatience)
	defer endGrace()
	for _, p := range processes {
		_ = p.Wait(grace)
	}
	// A process that has begun to exit can no longer be recognised afresh.
	_, err = proc.KillAll(ctx, func(all []proc.Info) []proc.Info {
		known := slices.DeleteFunc(slices.Clone(all), func(p proc.Info) bool {
			return !slices.ContainsFunc(processes, func(q proc.Info) bool { return p.ID == q.ID })
		})
		return append(known, d.pickServer(all)...)
	})
	if err = errors.Join(err, proc.KillRecorded(ctx, d.host.RunDir)); err != nil {
		return fmt.Errorf("stop PostgreSQL in %s: %w", d.dataDir, err)
	}
	d.broken = false
	return nil
}

// signalAll ignores failures: what survives is killed, and that is checked.
func signalAll(processes []proc.Info, sig syscall.Signal) {
	for _, p := range processes {
		_ = p.Signal(sig)
	}
}

// shutDown asks for a fast shutdown, and waits while that is worth it.
func (d *driver) shutDown(ctx context.Context) {
	server, running := d.findPostmaster()
	if !running || server.Signal(syscall.SIGINT) != nil {
		return
	}
	processes, _ := d.serverProcesses()
	signalAll(processes, syscall.SIGCONT)
	limit := time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline) * 3 / 4
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Once the last checkpoint is written, only a silent standby or a failing
	// archive can hold the server up. They get one more period.
	for written := false; ctx.Err() == nil; {
		period, endPeriod := context.WithTimeout(ctx, d.host.Tolerance())
		err := server.Wait(period)
		endPeriod()
		if err == nil || written {
			return
		}
		c, err := d.readControl(ctx)
		written = err == nil && c.state == stateShutDown
	}
}

// launch starts the postmaster, apart from the daemon so that it outlives it.
// Nothing of an earlier server may be left.
func (d *driver) launch(ctx context.Context, r role) (proc.ID, error) {
	dir, err := d.findPrograms(d.dataMajor())
	if err != nil {
		return proc.ID{}, err
	}
	if err := d.owner.makeDir(d.socketDir, 0o755); err != nil {
		return proc.ID{}, err
	}
	// A clone fails on a directory that the server cannot read.
	if err := ignoreMissing(d.owner.claim(d.path(lostAndFound), 0o700)); err != nil {
		return proc.ID{}, err
	}
	if _, err := d.configure(ctx, r); err != nil {
		return proc.ID{}, err
	}
	if err := d.removeStaleLocks(); err != nil {
		return proc.ID{}, err
	}
	log, err := d.openLog()
	if err != nil {
		return proc.ID{}, err
	}
	defer log.Close()
	cmd := exec.Command("/bin/sh", "-c", `read -r _ <&3 && exec "$@" 3<&-`, "sh",
		filepath.Join(dir, "postgres"), "-D", d.dataDir, d.configArgument())
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = d.dataDir, d.owner.Environment(), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: d.owner.Credential}
	id, err := proc.StartHeld(cmd, func(proc.ID) error { return nil })
	if err != nil {
		return proc.ID{}, fmt.Errorf("start PostgreSQL in %s as user %s: %w", d.dataDir, d.user, err)
	}
	go func() { _ = cmd.Wait() }()
	return id, nil
}

// removeStaleLocks removes the lock files of a dead server, which PostgreSQL
// would honour if their pid had passed to another process.
func (d *driver) removeStaleLocks() error {
	locks := []string{d.path(pidName)}
	// The socket's lock is left alone if it is another data directory's.
	content, _ := d.owner.read(d.socketPath() + ".lock")
	if lines := strings.Split(content, "\n"); len(lines) < 2 || resolved(lines[1]) == resolved(d.dataDir) {
		locks = append(locks, d.socketPath()+".lock")
	}
	return d.owner.remove(locks...)
}

// await polls until ready, which is asked only about the given postmaster, says
// so. It fails with the server's last words if that process ends.
func (d *driver) await(ctx context.Context, id proc.ID, ready func(postmaster) (bool, error)) error {
	return poll(ctx, func() (bool, error) {
		if info, err := proc.Stat(id.PID); err != nil || info.ID != id || info.Zombie {
			return false, fmt.Errorf("PostgreSQL exited: %s (see %s)", d.lastWords(), d.logPath())
		}
		if server, found := d.findPostmaster(); found && server.ID == id {
			return ready(server)
		}
		return false, nil
	})
}

// run runs one of PostgreSQL's programs, or with an empty dir one on the PATH, as
// the database's user, and returns its output.
func (d *driver) run(ctx context.Context, dir, name string, progress io.Writer, args ...string) (string, error) {
	result, err := proc.Run(ctx, proc.Cmd{
		Path: filepath.Join(dir, name), Args: args, Env: []string{"LC_ALL=C"},
		User: d.user, RecordDir: d.host.RunDir, Tee: progress,
	})
	if err == nil && result.Err() != nil {
		err = fmt.Errorf("%s: %w", name, result.Err())
	}
	return string(result.Stdout), err
}

// Watch reports each end of a postmaster.
func (d *driver) Watch(ctx context.Context, changed func()) {
	for ctx.Err() == nil {
		if server, found := d.findPostmaster(); found && server.Wait(ctx) == nil {
			changed()
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}
