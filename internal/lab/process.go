package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const searchPath = binDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Program is something to run on a host.
type Program struct {
	Argv  []string
	Env   []string // added to an environment that holds only PATH
	User  string   // root if empty; others need sandbox.HasUsers
	Stdin string
}

// name is how Host.Process and Host.Restart know the program.
func (p Program) name() string { return filepath.Base(p.Argv[0]) }

// Process is a program that was started on a host.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Enable starts p now, unless the host is down, and at every later boot.
func (h *Host) Enable(p Program) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot != nil {
		if _, err := h.startLogged(p); err != nil {
			return err
		}
	}
	h.enabled = append(h.enabled, p)
	return nil
}

// Start starts p for this boot only. Its output goes to the host's log.
func (h *Host) Start(p Program) (*Process, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.startLogged(p)
}

// Process returns the latest run, in this boot, of the program with that file
// name, or nil if Start and Enable have started none.
func (h *Host) Process(name string) *Process {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot == nil {
		return nil
	}
	return h.boot.processes[name]
}

// Restart kills an enabled program with SIGKILL, if it still runs, and starts
// it again. Its children are left alone.
func (h *Host) Restart(name string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.enabled, func(p Program) bool { return p.name() == name })
	if i < 0 || h.boot == nil {
		return fmt.Errorf("cannot restart %s: it is not enabled on %s, or the host is down", name, h.Name)
	}
	h.boot.processes[name].Kill()
	_, err := h.startLogged(h.enabled[i])
	return err
}

// Run is Output for a plain command line.
func (h *Host) Run(ctx context.Context, argv ...string) (string, error) {
	return h.Output(ctx, Program{Argv: argv})
}

// Output runs p to its end and returns its standard output. An error includes
// its standard error, and wraps an *exec.ExitError if it ran and failed.
func (h *Host) Output(ctx context.Context, p Program) (string, error) {
	b, err := h.current()
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	process, err := b.start(p, &stdout, &stderr)
	if err != nil {
		return "", fmt.Errorf("%s: %w", h.Name, err)
	}
	err = process.Wait(ctx)
	process.Kill()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return stdout.String(), fmt.Errorf("%s on %s: %w: %s", strings.Join(p.Argv, " "), h.Name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), nil
}

// PID is the process's number as seen from outside the host.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig to the process, unless it has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill sends SIGKILL to the process alone, and waits until it is dead.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Wait returns nil once the process has exited with status 0.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startLogged needs h.mu held.
func (h *Host) startLogged(p Program) (*Process, error) {
	if h.boot == nil {
		return nil, fmt.Errorf("host %s is down", h.Name)
	}
	h.note("starting " + p.name())
	process, err := h.boot.start(p, h.log, h.log)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.Name, err)
	}
	h.boot.processes[p.name()] = process
	go func() {
		<-process.done
		h.note(fmt.Sprintf("%s ended: %v", p.name(), process.cmd.ProcessState))
	}()
	return process, nil
}

func (b *boot) start(p Program, stdout, stderr io.Writer) (*Process, error) {
	cmd := &exec.Cmd{
		Args: p.Argv, Env: append([]string{"PATH=" + searchPath}, p.Env...),
		Stdout: stdout, Stderr: stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay: 5 * time.Second, // a daemon that it leaves behind may keep the pipes
	}
	if p.Stdin != "" {
		cmd.Stdin = strings.NewReader(p.Stdin)
	}
	if p.User != "" {
		uid, gid, err := UserIDs(p.User)
		if err != nil {
			return nil, err
		}
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	err := b.do(func() (err error) {
		if cmd.Path, err = lookPath(p.Argv[0]); err != nil {
			return err
		}
		return cmd.Start()
	})
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name(), err)
	}
	process := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		process.err = cmd.Wait()
		close(process.done)
	}()
	return process, nil
}

// lookPath searches a host's PATH, which is not this process's.
func lookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}

// UserIDs returns the user and group numbers of one of the machine's users.
func UserIDs(name string) (uid, gid int, err error) {
	u, err := user.Lookup(name)
	if err != nil {
		return 0, 0, err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return uid, gid, errors.Join(uidErr, gidErr)
}
