// Package sandbox runs this executable again inside fresh network, PID and
// mount namespaces, which have no route out and vanish with the caller.
package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// Scratch is a directory in memory that exists only inside the sandbox.
const Scratch = "/run/lab"

// initName is argv[0] of the sandbox's first process.
const initName = "lab-sandbox"

// Inside reports whether this process runs in a sandbox.
func Inside() bool {
	cmdline, err := os.ReadFile("/proc/1/cmdline")
	return err == nil && bytes.HasPrefix(cmdline, []byte(initName+"\x00"))
}

// Run runs this executable with argv in a new sandbox and returns its exit
// status. The executable must call Init before anything else.
//
// Root gets plain namespaces, so that other users still exist; anyone else
// becomes root of a user namespace. Everything inside is killed when the
// program ends, when ctx ends, and when the caller dies.
func Run(ctx context.Context, argv []string, stdout, stderr io.Writer) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Args = append([]string{initName}, argv...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.SysProcAttr = namespaces()

	// The parent-death signal follows the thread that forked, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot create namespaces: %w\n%s", err, remedy)
	}
	defer forwardSignals(cmd.Process.Pid)()
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case cmd.ProcessState == nil:
		return 0, err
	}
	return exitStatus(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

const remedy = "Run as root (with CAP_SYS_ADMIN in a container), or allow unprivileged user namespaces:\n" +
	"see the sysctls user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns"

func namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// forwardSignals passes requests to stop on to pid until stop is called.
// SIGQUIT is how go test asks a stuck binary for its stacks.
func forwardSignals(pid int) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	go func() {
		for s := range signals {
			_ = syscall.Kill(pid, s.(syscall.Signal)) // it may have just ended
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

// exitStatus follows the shell's convention for a death by signal.
func exitStatus(s syscall.WaitStatus) int {
	if s.Signaled() {
		return 128 + int(s.Signal())
	}
	return s.ExitStatus()
}

// HasUsers reports whether programs in the sandbox can run as users other than
// root, which they cannot in a user namespace of one.
func HasUsers() bool {
	uidMap, err := os.ReadFile("/proc/self/uid_map")
	fields := bytes.Fields(uidMap)
	return err == nil && (len(fields) != 3 || string(fields[2]) != "1")
}
