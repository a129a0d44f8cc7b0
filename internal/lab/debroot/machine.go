package debroot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	System
	dir    string
	nspawn *exec.Cmd
	exited chan struct{}
}

// launch runs in a mount namespace of its own, so its mounts end with the machine.
// Each boot gets a new control group. Changes go to dir/disk, or without that to memory.
const launch = `set -e
dir=$1 lower=$2 hierarchy=$3 cgroup=$4
shift 4
echo $$ >"$(mktemp -d "$cgroup/boot.XXXXXX")/cgroup.procs"
mount --bind "$hierarchy" /sys/fs/cgroup
mkdir -p /run/systemd/nspawn
mount -t tmpfs tmpfs /run/systemd/nspawn
cd "$dir"
mkdir -p lower root
mount --bind "$lower" lower
[ -d disk ] || { mkdir disk; mount -t tmpfs tmpfs disk; }
mkdir -p -m 755 disk/upper disk/work
mount -t overlay -o lowerdir=lower,upperdir=disk/upper,workdir=disk/work overlay root
rm -f root/etc/hostname root/etc/resolv.conf
: >root/etc/machine-id
exec systemd-nspawn --directory=root "$@"`

// launcher returns the command line that boots a machine.
func (o Options) launcher(dir, root, hierarchy, cgroup string) []string {
	network := "--private-network"
	if o.NetNS != "" {
		network = "--network-namespace-path=" + o.NetNS
	}
	argv := []string{"sh", "-c", launch, "sh", dir, root, hierarchy, cgroup,
		"--boot", "--register=no", "--keep-unit", "--console=read-only", "--link-journal=no", "--resolv-conf=off",
		// With a namespace that it did not make, nspawn would withhold the right to set addresses.
		"--machine=" + cmp.Or(o.Hostname, "debian"), network, "--capability=CAP_NET_ADMIN"}
	for _, bind := range o.Binds {
		argv = append(argv, "--bind="+bind)
	}
	return argv
}

// prepare returns the Debian root for a machine, and a new control group as newCgroup does.
func prepare(ctx context.Context) (root, cgroup, hierarchy string, err error) {
	if err := require("systemd-nspawn", "systemd-container"); err != nil {
		return "", "", "", err
	}
	if root, err = Ensure(ctx); err != nil {
		return "", "", "", err
	}
	cgroup, hierarchy, err = newCgroup()
	return root, cgroup, hierarchy, err
}

// Boot starts a machine and returns once systemd has finished starting up. Its
// changes to the file system are kept in memory. The context bounds only the boot.
func Boot(ctx context.Context, options Options) (_ *Machine, err error) {
	root, cgroup, hierarchy, err := prepare(ctx)
	if err != nil {
		return nil, err
	}
	m := &Machine{System: System{cgroup: cgroup}, exited: make(chan struct{})}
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

	argv := options.launcher(m.dir, root, hierarchy, cgroup)
	nspawn := exec.Command(argv[0], argv[1:]...)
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
		if m.booted(ctx) == nil {
			return nil
		}
	}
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
