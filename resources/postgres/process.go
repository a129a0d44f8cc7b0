package postgres

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/picket-ha/picket/internal/proc"
)

const pidName = "postmaster.pid"

// postmaster is the server's first process.
type postmaster struct {
	proc.ID
	status string // "starting", "ready" (a standby too) or "stopping"; empty at the very first
	ours   bool   // it reads Picket's configuration
}

func (p postmaster) accepts() bool { return p.status == "ready" }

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
	if strings.TrimSuffix(cwd, " (deleted)") != dir || !seesOurFiles(base, dir) {
		return false, false
	}
	cmdline, _ := os.ReadFile(base + "/cmdline")
	ours = slices.Contains(strings.Split(string(cmdline), "\x00"), o.configArgument())
	return named || ours, ours
}

// seesOurFiles tells a server on dir from one in a container that has a directory
// of the same name. The first test needs no disk, which may be dead.
func seesOurFiles(procDir, dir string) bool {
	theirs, _ := os.Readlink(procDir + "/ns/mnt")
	if ours, _ := os.Readlink("/proc/self/ns/mnt"); ours == theirs {
		return true
	}
	cwd, _ := os.Stat(procDir + "/cwd")
	data, _ := os.Stat(dir)
	return os.SameFile(cwd, data)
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

var receiverTitle = regexp.MustCompile(`^postgres: (.*: )?walreceiver( +(streaming|restarting|idle|stopping)\b.*)?[ \x00]*$`)

// receivers finds the WAL receiver by its title, which needs no connection.
func (o options) receivers() ([]proc.Info, error) {
	processes, err := o.serverProcesses()
	return slices.DeleteFunc(processes, func(p proc.Info) bool {
		title, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/cmdline")
		return !receiverTitle.Match(title)
	}), err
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
	if err := d.claimLostAndFound(); err != nil {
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

var programError = regexp.MustCompile(`pg_(rewind|basebackup): (error|fatal): `)

// run runs one of PostgreSQL's programs, or with an empty dir one on the PATH, as
// the database's user, and returns its output.
func (d *driver) run(ctx context.Context, dir, name string, progress io.Writer, args ...string) (string, error) {
	result, err := proc.Run(ctx, proc.Cmd{
		Path: filepath.Join(dir, name), Args: args, Env: []string{"LC_ALL=C"},
		User: d.user, RecordDir: d.host.RunDir, Tee: progress,
	})
	if err == nil && result.Err() != nil {
		// Lines of progress would crowd out the cause.
		if at := programError.FindIndex(result.Stderr); at != nil {
			result.Stderr = result.Stderr[at[1]:]
		}
		err = fmt.Errorf("%s: %w", name, result.Err())
	}
	return string(result.Stdout), err
}

// Watch reports each postmaster that appears or ends.
func (d *driver) Watch(ctx context.Context, changed func()) {
	for ctx.Err() == nil {
		if server, found := d.findPostmaster(); found {
			changed()
			if server.Wait(ctx) == nil {
				changed()
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}
