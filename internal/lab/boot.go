package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const hostNamespaces = unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// boot is one life of a host: its init process and that process's namespaces.
type boot struct {
	init      *exec.Cmd
	pidfd     *os.File
	requests  *json.Encoder
	replies   *json.Decoder
	ports     map[Network]netlink.Link
	processes map[string]*Process // the latest of each name
}

func newBoot(log *os.File) (*boot, error) {
	var pidfd int
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{initRole}, Stderr: log,
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: hostNamespaces, Setsid: true, PidFD: &pidfd},
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &boot{
		init: cmd, pidfd: os.NewFile(uintptr(pidfd), "pidfd"),
		requests: json.NewEncoder(stdin), replies: json.NewDecoder(stdout),
		ports: map[Network]netlink.Link{}, processes: map[string]*Process{},
	}, nil
}

// ask sends a request to runInit and waits until it has been carried out.
func (b *boot) ask(request any) error {
	var failure string
	if err := errors.Join(b.requests.Encode(request), b.replies.Decode(&failure)); err != nil {
		return fmt.Errorf("no answer from init (does the program call lab.Init first?): %w", err)
	}
	if failure != "" {
		return errors.New(failure)
	}
	return nil
}

// do calls f on a thread that has joined the namespaces.
func (b *boot) do(f func() error) error {
	pidfd, err := b.pidfd.SyscallConn()
	if err != nil {
		return err
	}
	return onSpareThread(func() (err error) {
		// Threads share their root directory unless told otherwise.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		closed := pidfd.Control(func(fd uintptr) { err = unix.Setns(int(fd), hostNamespaces) })
		if err := errors.Join(closed, err); err != nil {
			return fmt.Errorf("enter the host (this needs Linux 5.8): %w", err)
		}
		return f()
	})
}

// kill returns when nothing is left: the kernel lets a namespace's init be
// reaped only after every other process in it.
func (b *boot) kill() {
	_ = b.init.Process.Kill() // fails only if it is dead already
	_ = b.init.Wait()         // reports the kill
	b.pidfd.Close()
}
