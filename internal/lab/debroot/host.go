package debroot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// Host is a lab host that boots Debian whenever it gets power. It has the lab
// host's network interfaces, and its files outlast its reboots.
type Host struct {
	System
	Hardware *lab.Host

	lab *lab.Lab
}

// AddHost adds a host to the lab, and returns once it has booted. A lab has no
// route to a mirror, so Ensure must have been called outside it.
func AddHost(ctx context.Context, l *lab.Lab, name string, binds ...string) (*Host, error) {
	root, cgroup, hierarchy, err := prepare(ctx)
	if err != nil {
		return nil, err
	}
	l.Defer(func() { l.Check(removeCgroup(cgroup)) })
	// A lab host has a /sys of its own, without the hierarchy.
	shown, err := os.MkdirTemp(sandbox.Scratch, "cgroups")
	if err != nil {
		return nil, err
	}
	if err := unix.Mount(hierarchy, shown, "", unix.MS_BIND, ""); err != nil {
		return nil, fmt.Errorf("share %s: %w", hierarchy, err)
	}

	h := &Host{System: System{cgroup: cgroup}, lab: l}
	if h.Hardware, err = l.AddHost(lab.HostSpec{Name: name}); err != nil {
		return nil, err
	}
	dir := h.Hardware.Path("machine")
	if err := os.MkdirAll(filepath.Join(dir, "disk"), 0o755); err != nil {
		return nil, err
	}
	options := Options{Hostname: name, NetNS: "/proc/1/ns/net", Binds: binds}
	argv := options.launcher(dir, root, shown, shown+cgroup[len(hierarchy):])
	if err := h.Hardware.Enable(lab.Program{Argv: append([]string{"unshare", "--mount"}, argv...)}); err != nil {
		return nil, err
	}
	return h, h.AwaitBoot(ctx)
}

// AwaitBoot must be called after the power has come back, before the host is used.
func (h *Host) AwaitBoot(ctx context.Context) error {
	return h.lab.Wait(ctx, func() error { return h.booted(ctx) })
}

// Reboot has systemd shut the host down in good order, and boots it again.
func (h *Host) Reboot(ctx context.Context) error {
	const rebooted = 133 // how systemd-nspawn exits then
	nspawn := h.Hardware.Process("unshare")
	_, asked := h.Run(ctx, "systemctl", "reboot") // the shutdown may kill it
	var exit *exec.ExitError
	if err := nspawn.Wait(ctx); !errors.As(err, &exit) || exit.ExitCode() != rebooted {
		return errors.Join(fmt.Errorf("%s did not shut down for a reboot", h.Hardware.Name), err, asked)
	}
	h.Hardware.PowerOff()
	h.Hardware.PowerOn()
	return h.AwaitBoot(ctx)
}
