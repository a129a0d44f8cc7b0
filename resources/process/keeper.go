package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/proc"
)

// keeperName is the first argument that makes this program a keeper.
const keeperName = "picket-keeper"

// What a daemon asks of a keeper. With the files of the run directory, this is
// all that passes between the two once the program runs, and they may be of
// different versions.
const (
	askToStop = unix.SIGTERM
	askToKill = unix.SIGINT
)

const (
	killAgain  = 20 * time.Millisecond
	flushLimit = 250 * time.Millisecond
)

// Keep must be the first call in main. It returns at once, unless this process
// was started as a keeper: then it does that job and exits.
func Keep() {
	if len(os.Args) == 0 || os.Args[0] != keeperName {
		return
	}
	const heldFD, daemonFD = 3, 4
	daemon := os.NewFile(daemonFD, "daemon")
	var k keeper
	if _, err := os.NewFile(heldFD, "held").Read(make([]byte, 1)); err != nil || json.NewDecoder(daemon).Decode(&k.order) != nil {
		os.Exit(1) // the daemon died first
	}
	var refusal string
	if err := k.start(); err != nil {
		refusal = fmt.Sprintf("cannot run %s: %v", k.Command[0], err)
	}
	_ = json.NewEncoder(daemon).Encode(refusal) // without the daemon, the next one adopts it
	daemon.Close()
	if refusal == "" {
		proc.ShedCode()
		k.supervise()
	}
	k.write(cleanFile, "")
	unix.Exit(0)
}

// keeper is the parent of the program and, as a subreaper, of all its orphans. So
// it alone can be sure that none is left: the kernel says it has no children.
type keeper struct {
	order
	pid     int // the program's, and its process group's
	asked   chan os.Signal
	exits   chan os.Signal
	flushed chan struct{}
}

func (k *keeper) start() error {
	k.asked, k.exits, k.flushed = make(chan os.Signal, 4), make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(k.asked, askToStop, askToKill)
	signal.Notify(k.exits, unix.SIGCHLD, unix.SIGHUP)          // a hang-up changes nothing
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0) // only for ps
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	self, err := proc.Stat(os.Getpid())
	if err != nil {
		return err
	}
	if _, err := os.Stat(k.Dir); err != nil {
		return err
	}
	path, err := k.program()
	if err != nil {
		return err
	}
	if err := hideDescriptors(); err != nil {
		return err
	}
	log := &logFile{path: k.LogFile, limit: logLimit}
	if err := log.open(); err != nil {
		return err
	}
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	go func() { _, _ = io.Copy(log, output); close(k.flushed) }()
	cmd := &exec.Cmd{
		Path: path, Args: k.Command, Dir: k.Dir, Stdout: input, Stderr: input,
		Env:         append(k.Env, markVariable+"="+self.String()),
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Credential: k.Account.Credential},
	}
	if err := cmd.Start(); errors.Is(err, unix.ENOENT) {
		return errors.New("its interpreter is missing; if it is a script, check its first line, and that its lines do not end in CRLF")
	} else if err != nil {
		return err
	}
	k.pid = cmd.Process.Pid
	return nil
}

// hideDescriptors keeps from the program every file that the keeper inherited.
func hideDescriptors() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// supervise returns when the program and all its descendants have ended.
func (k *keeper) supervise() {
	var stopping, killing bool
	var again <-chan time.Time
	for !k.reap() {
		// What a program leaves behind is killed, unless it is using its grace.
		if killing = killing || k.pid == 0 && !stopping; killing {
			k.signalAll(unix.SIGKILL)
			again = time.After(killAgain)
		}
		select {
		case <-k.exits:
		case <-again:
		case sig := <-k.asked:
			if sig == askToKill {
				killing = true
			} else if !stopping {
				stopping = true
				k.signalAll(k.StopSignal, unix.SIGCONT)
			}
		}
	}
	select {
	case <-k.flushed:
	case <-time.After(flushLimit): // a stalled disk must not hold up the stop
	}
}

// reap collects the children that have ended, and reports whether none is left.
func (k *keeper) reap() bool {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return errors.Is(err, unix.ECHILD)
		case pid == k.pid && status.Signaled():
			k.pid = 0
			k.write(endedFile, "was ended by "+unix.SignalName(status.Signal()))
		case pid == k.pid:
			k.pid = 0
			k.write(endedFile, fmt.Sprintf("exited with status %d", status.ExitStatus()))
		}
	}
}

func (k *keeper) signalAll(signals ...unix.Signal) {
	if signals[0] == unix.SIGKILL && k.pid != 0 {
		_ = unix.Kill(-k.pid, unix.SIGKILL) // most of them, without waiting for the list
	}
	all, _ := proc.List() // whatever is missed is found when killing is repeated
	for _, p := range family(all, func(p proc.Info) bool { return p.Parent == os.Getpid() }) {
		for _, sig := range signals {
			_ = p.Signal(sig)
		}
	}
}

// write leaves word for the daemon, which assumes the worst without it.
func (k *keeper) write(name, text string) {
	path := filepath.Join(k.RunDir, name)
	if os.WriteFile(path+".new", []byte(text), 0o600) == nil {
		_ = os.Rename(path+".new", path)
	}
}
