package debroot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Options describe a machine. The zero value is one with only loopback.
type Options struct {
	Hostname string
	NetNS    string   // path of a network namespace to join
	Binds    []string // host paths to share, as "PATH" or "HOST:INSIDE"
}

// Machine is a booted overlay of the Debian root.
type Machine struct {
	dir, cgroup string
	nspawn      *exec.Cmd
	exited      chan struct{}
	init        *os.Process
}

// launch runs in a mount namespace of its own, so its mounts end with the machine.
const launch = `set -e
dir=$1 lower=$2 hierarchy=$3 cgroup=$4
shift 4
echo $$ >"$cgroup/cgroup.procs"
mount --bind "$hierarchy" /sys/fs/cgroup
mkdir -p /run/systemd/nspawn
mount -t tmpfs tmpfs /run/systemd/nspawn
cd "$dir"
mkdir lower memory root
mount --bind "$lower" lower
mount -t tmpfs tmpfs memory
mkdir -m 755 memory/upper memory/work
mount -t overlay -o lowerdir=lower,upperdir=memory/upper,workdir=memory/work overlay root
rm -f root/etc/hostname root/etc/resolv.conf
: >root/etc/machine-id
exec systemd-nspawn --directory=root "$@"`

// Boot starts a machine and returns once systemd has finished starting up. Its
// changes to the file system are kept in memory. The context bounds only the boot.
func Boot(ctx context.Context, options Options) (_ *Machine, err error) {
	if err := require("systemd-nspawn", "systemd-container"); err != nil {
		return nil, err
	}
	root, err := Ensure(ctx)
	if err != nil {
		return nil, err
	}
	cgroup, hierarchy, err := newCgroup()
	if err != nil {
		return nil, err
	}
	m := &Machine{cgroup: cgroup, exited: make(chan struct{})}
	defer func() {
		if err != nil {
			err = errors.Join(err, m.Close())
		}
	}()
	if m.dir, err = os.MkdirTemp("", "debroot"); err != nil {
		return nil, err
	}
	console, err := os.Create(filepath.Join(m.dir, "console"))
	if err != nil {
		return nil, err
	}
	defer console.Close()

	network := "--private-network"
	if options.NetNS != "" {
		network = "--network-namespace-path=" + options.NetNS
	}
	nspawn := exec.Command("sh", "-c", launch, "sh", m.dir, root, hierarchy, cgroup,
		"--boot", "--register=no", "--keep-unit", "--console=read-only", "--link-journal=no", "--resolv-conf=off",
		"--machine="+cmp.Or(options.Hostname, "debian"), network)
	for _, bind := range options.Binds {
		nspawn.Args = append(nspawn.Args, "--bind="+bind)
	}
	nspawn.Stdout, nspawn.Stderr = console, console
	nspawn.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGTERM}
	if err := nspawn.Start(); err != nil {
		return nil, err
	}
	m.nspawn = nspawn
	go func() {
		_ = nspawn.Wait()
		close(m.exited)
	}()
	if err := m.awaitBoot(ctx); err != nil {
		text, _ := os.ReadFile(console.Name())
		return nil, fmt.Errorf("boot Debian: %w\n%s", err, text)
	}
	return m, nil
}

func (m *Machine) awaitBoot(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.exited:
			return fmt.Errorf("systemd-nspawn ended: %s", m.nspawn.ProcessState)
		case <-time.After(50 * time.Millisecond):
		}
		if m.init == nil {
			m.init = m.findInit()
			continue
		}
		if state, _ := m.Run(ctx, "systemctl", "is-system-running", "--wait"); state == "running" || state == "degraded" {
			return nil
		}
	}
}

// findInit returns nil until systemd runs. Its generators share its control
// group, so it is told by its process id inside the machine.
func (m *Machine) findInit() *os.Process {
	members, _ := os.ReadFile(filepath.Join(m.cgroup, "payload", "init.scope", "cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		status, _ := os.ReadFile(filepath.Join("/proc", member, "status"))
		if pid, _ := strconv.Atoi(member); strings.Contains(string(status), "\nNSpid:\t"+member+"\t1\n") {
			process, _ := os.FindProcess(pid)
			return process
		}
	}
	return nil
}

// Command prepares a command that runs as root inside the machine.
func (m *Machine) Command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--all", "--target", strconv.Itoa(m.init.Pid), "--"}, argv...)...)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8"}
	// nsenter forks, and the child must end with the context too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Run runs a command inside the machine and returns its output, trimmed.
func (m *Machine) Run(ctx context.Context, argv ...string) (string, error) {
	return output(m.Command(ctx, argv...))
}

// Path returns where the host sees a file of the running machine.
func (m *Machine) Path(inside string) string {
	return filepath.Join("/proc", strconv.Itoa(m.init.Pid), "root", inside)
}

// Close ends the machine as a power cut would, and discards its files.
func (m *Machine) Close() error {
	if m.cgroup == "" {
		return nil
	}
	if m.init != nil {
		_ = m.init.Kill()
	} else if m.nspawn != nil {
		_ = os.WriteFile(filepath.Join(m.cgroup, "cgroup.kill"), []byte("1"), 0)
		_ = m.nspawn.Process.Kill()
	}
	if m.nspawn != nil {
		<-m.exited
	}
	err := errors.Join(removeCgroup(m.cgroup), os.RemoveAll(m.dir))
	m.cgroup = ""
	return err
}
