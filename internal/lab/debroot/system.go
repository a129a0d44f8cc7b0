package debroot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// System is the way into a running machine.
type System struct {
	cgroup string
	init   *os.Process
}

// booted returns nil once systemd has finished starting up.
func (s *System) booted(ctx context.Context) error {
	if s.init = s.findInit(); s.init == nil {
		return errors.New("systemd does not run")
	}
	if state, _ := s.Run(ctx, "systemctl", "is-system-running", "--wait"); state != "running" && state != "degraded" {
		return fmt.Errorf("systemd says: %s", state)
	}
	return nil
}

var firstProcess = regexp.MustCompile(`(?m)^NSpid:.*\t1$`)

// findInit returns nil until systemd runs. Its generators share its control
// group, so it is told by its process id inside the machine.
func (s *System) findInit() *os.Process {
	boots, _ := os.ReadDir(s.cgroup)
	for _, boot := range boots {
		members, _ := os.ReadFile(filepath.Join(s.cgroup, boot.Name(), "payload", "init.scope", "cgroup.procs"))
		for member := range strings.FieldsSeq(string(members)) {
			status, _ := os.ReadFile(filepath.Join("/proc", member, "status"))
			if pid, _ := strconv.Atoi(member); firstProcess.Match(status) {
				process, _ := os.FindProcess(pid)
				return process
			}
		}
	}
	return nil
}

// Command prepares a command that runs as root inside the machine.
func (s *System) Command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--all", "--target", strconv.Itoa(s.init.Pid), "--"}, argv...)...)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8"}
	// nsenter forks, and the child must end with the context too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Run runs a command inside the machine and returns its output, trimmed.
func (s *System) Run(ctx context.Context, argv ...string) (string, error) {
	return output(s.Command(ctx, argv...))
}

// Path returns where the host sees a file of the running machine.
func (s *System) Path(inside string) string {
	return filepath.Join("/proc", strconv.Itoa(s.init.Pid), "root", inside)
}
