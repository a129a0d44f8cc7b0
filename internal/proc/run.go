// Package proc runs outside programs so that none outlives its deadline or is
// lost to a later daemon, and keeps track of processes that are not children.
package proc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// DefaultPath is the PATH of a program that is given none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const (
	defaultMaxOutput = 1 << 20
	// killPatience is how long Run waits for killed processes to go.
	killPatience = 5 * time.Second
)

// gate holds a new process back until it is on record and has lost the daemon's
// privileges with the scheduler. If the daemon dies first, the program never runs.
const gate = `read -r _ <&3 && exec "$@" 3<&-`

// Cmd describes one run of a program.
type Cmd struct {
	Path string   // looked up in the daemon's PATH if it has no slash
	Args []string // without the program's name
	// Env adds NAME=value entries to PATH and, with User, to HOME, USER and
	// LOGNAME. Nothing else is inherited. Names must be valid in a shell.
	Env   []string
	Dir   string // "/" if empty
	Stdin []byte
	User  string // name or number; empty for the daemon's own
	// RecordDir, if set, holds a record of the run while it lasts, for
	// KillRecorded. It must not survive a reboot, and may hold other files.
	RecordDir string
	MaxOutput int       // bytes kept of each stream; 1 MiB if zero
	Tee       io.Writer // if set, gets standard error as it arrives
}

// Result is how a program ended.
type Result struct {
	Code   int    // the exit status, or -1 if there is none
	Stdout []byte // its beginning, if too long
	Stderr []byte // its end, if too long
}

// Err is nil for status 0, and otherwise gives the status and the program's last words.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	const most = 500
	words := bytes.TrimSpace(r.Stderr)
	if len(words) == 0 {
		return fmt.Errorf("exit status %d", r.Code)
	}
	text := strings.ToValidUTF8(string(words[max(0, len(words)-most):]), "")
	return fmt.Errorf("exit status %d: %s", r.Code, strings.Join(strings.Fields(text), " "))
}

// Run runs a program in a session of its own, at ordinary priority, and returns
// when it exits, leaving alone whatever it put in the background. Any exit
// status is a Result, not an error: see Result.Err. An error means that the
// program did not start, died of a signal, or was killed with its whole session
// because ctx ended; it then wraps the context's error, and ErrStuck if
// something would not die.
func Run(ctx context.Context, c Cmd) (Result, error) {
	result, err := run(ctx, c)
	if err != nil {
		result.Code = -1
		err = fmt.Errorf("run %s: %w", c.Path, err)
	}
	return result, err
}

func run(ctx context.Context, c Cmd) (result Result, err error) {
	if ctx.Err() != nil {
		return result, ctx.Err()
	}
	cmd, err := c.command()
	if err != nil {
		return result, err
	}
	limit := cmp.Or(c.MaxOutput, defaultMaxOutput)
	stdout, stderr := &head{limit: limit}, &tail{limit: limit, tee: c.Tee}
	outPipe, err := newCapture(stdout)
	if err != nil {
		return result, err
	}
	defer func() { outPipe.finish(); result.Stdout = stdout.data }()
	errPipe, err := newCapture(stderr)
	if err != nil {
		return result, err
	}
	defer func() { errPipe.finish(); result.Stderr = stderr.data }()
	cmd.Stdout, cmd.Stderr = outPipe.w, errPipe.w
	if len(c.Stdin) > 0 {
		r, w, err := os.Pipe()
		if err != nil {
			return result, err
		}
		defer r.Close()
		defer w.Close()
		cmd.Stdin = r
		go func() { _, _ = w.Write(c.Stdin); w.Close() }() // the program need not read it
	}

	id, err := StartHeld(cmd, func(id ID) error { return record(c.RecordDir, id) })
	if err != nil {
		return result, err
	}
	if err := id.Wait(ctx); err != nil {
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), killPatience)
		defer cancel()
		if stuck := killAndForget(patience, c.RecordDir, id); stuck != nil {
			go func() { _ = cmd.Wait() }()
			return result, fmt.Errorf("%w, and %w", err, stuck)
		}
		_ = cmd.Wait()
		return result, err
	}
	err = cmd.Wait()
	forget(c.RecordDir, id)
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return result, err
	}
	return Result{Code: cmd.ProcessState.ExitCode()}, nil
}

func (c Cmd) command() (*exec.Cmd, error) {
	path, err := exec.LookPath(c.Path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	account, err := LookupAccount(c.User)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", gate, "sh", path}, c.Args...)...)
	cmd.Dir = cmp.Or(c.Dir, "/")
	cmd.Env = append(account.Environment(), c.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: account.Credential}
	return cmd, nil
}

// StartHeld starts a program that does nothing until it has read a line from
// file descriptor 3. The line is sent once the process has ordinary priority and
// keep has recorded it. On success the caller must wait for cmd.
func StartHeld(cmd *exec.Cmd, keep func(ID) error) (ID, error) {
	held, release, err := os.Pipe()
	if err != nil {
		return ID{}, err
	}
	defer held.Close()
	defer release.Close()
	cmd.ExtraFiles = append([]*os.File{held}, cmd.ExtraFiles...)
	if err := cmd.Start(); err != nil {
		return ID{}, err
	}
	info, err := Stat(cmd.Process.Pid)
	if err == nil {
		err = makeOrdinary(info.PID)
	}
	if err == nil {
		err = keep(info.ID)
	}
	if err == nil {
		_, err = release.WriteString("\n")
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return ID{}, err
	}
	return info.ID, nil
}
