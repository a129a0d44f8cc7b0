package sandbox

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/vishvananda/netlink"
)

// Init returns at once, unless this process is the first of a sandbox. Then it
// prepares the namespaces, runs the program, reaps orphans and never returns.
func Init() {
	if os.Args[0] != initName || os.Getpid() != 1 {
		return
	}
	status, err := supervise(os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "cannot prepare the namespaces: %v\n%s\n", err, remedy)
		status = 1
	}
	syscall.Exit(status) // os.Exit lingers for a second under the race detector
}

func supervise(argv []string) (int, error) {
	if err := prepare(); err != nil {
		return 0, err
	}
	child, err := syscall.ForkExec("/proc/self/exe", argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, err
	}
	defer forwardSignals(child)()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
		if pid == child {
			return exitStatus(status), nil
		}
	}
}

func prepare() error {
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	if err := MountPrivate(); err != nil {
		return err
	}
	if err := os.Mkdir(Scratch, 0o755); err != nil {
		return err
	}
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
}

// MountPrivate gives the caller's mount namespace a /proc that matches its PID
// namespace and an empty /run, which also hides the machine's own sockets.
func MountPrivate() error {
	if err := syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=0755"); err != nil {
		return fmt.Errorf("mount /run: %w", err)
	}
	return nil
}
