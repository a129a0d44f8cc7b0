package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/picket-ha/picket/resources"
)

type driver struct {
	host     resources.Host
	unit     string
	prepared bool // a probe has tried to install the drop-in
	running  bool // it was seen up, and has not been stopped since
}

func (d *driver) Probe(ctx context.Context) (resources.State, error) {
	if !booted() {
		return resources.Stopped, nil
	}
	u, err := inspect(ctx, d.unit)
	if err != nil {
		return resources.Unknown, err
	}
	if !d.prepared && u.load == "loaded" {
		// Every node is probed long before it takes over, which keeps a reload
		// of systemd out of the failover. Start tries again.
		d.prepared = true
		if err := d.install(ctx, u); err != nil {
			d.host.Log.Warn("cannot prepare the unit", "unit", d.unit, "error", err)
		}
	}
	if u.up() {
		d.running = true
		return resources.Active, nil
	}
	if !u.gone() || d.running && u.active == "failed" {
		return resources.Unknown, fmt.Errorf("%s; see journalctl -u %s", u, d.unit)
	}
	for _, name := range u.triggers {
		triggered, err := inspect(ctx, name)
		if err != nil {
			return resources.Unknown, err
		}
		if !triggered.gone() {
			return resources.Unknown, fmt.Errorf("%s, but %s", u, triggered)
		}
	}
	return resources.Stopped, nil
}

func (d *driver) Start(ctx context.Context, g resources.Grant) error {
	if !booted() {
		return errNoSystemd
	}
	u, err := inspect(ctx, d.unit)
	if err != nil {
		return err
	}
	if err := errors.Join(d.writeEnvironment(g.Token), d.install(ctx, u)); err != nil {
		return err
	}
	// Picket counts the restarts, so systemd's start limit begins afresh.
	if err := ignoreUnloaded(request(ctx, "ResetFailedUnit", d.unit)); err != nil {
		return fmt.Errorf("reset %s: %w", d.unit, err)
	}
	if err := request(ctx, "StartUnit", d.unit, "replace"); err != nil {
		return fmt.Errorf("start %s: %w", d.unit, err)
	}
	u, err = await(ctx, d.unit, func(u unit) bool { return u.job == 0 })
	switch {
	case err != nil:
		// A job that still waits for another unit must not run later. Should this
		// fail, Stop replaces the job.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = request(ctx, "CancelJob", u.job)
		return err
	case u.active == "inactive":
		return fmt.Errorf("%s after its start: it has already ended, or one of its conditions or dependencies failed; see journalctl -u %s", u, d.unit)
	case !u.up():
		return fmt.Errorf("%s; see journalctl -u %s", u, d.unit)
	}
	d.running = true
	return nil
}

// Stop goes by the unit's own rules even when urgent: killing its processes
// would leave behind whatever they stand for, such as a container.
func (d *driver) Stop(ctx context.Context, _ bool) error {
	if !booted() {
		return nil
	}
	d.running = false
	u, err := stopUnit(ctx, d.unit)
	if err != nil {
		return err
	}
	for _, name := range u.triggers {
		if _, err := stopUnit(ctx, name); err != nil {
			return err
		}
	}
	// Whoever starts the unit by hand gets no token. A spent one would be
	// refused anyway, so this cannot fail the stop.
	_ = os.Remove(d.environmentFile())
	return nil
}

func stopUnit(ctx context.Context, name string) (unit, error) {
	for {
		u, err := inspect(ctx, name)
		switch {
		case err != nil || u.gone():
			return u, err
		case u.down():
			// KillMode=process or none left these. Their end is checked, so a
			// signal that found nobody does not matter.
			_ = request(ctx, "KillUnit", name, "all", int32(syscall.SIGKILL))
		default:
			if err := ignoreUnloaded(request(ctx, "StopUnit", name, "replace")); err != nil {
				return u, fmt.Errorf("stop %s: %w", name, err)
			}
		}
		// Looking again also covers somebody's start that replaced the stop.
		wasDown := u.down()
		u, err = await(ctx, name, func(u unit) bool {
			if u.job != 0 && u.active != "deactivating" {
				overtakeDaemon(ctx, name)
			}
			return u.up() && u.job == 0 || u.gone() || u.down() && !wasDown
		})
		if err != nil {
			return u, err
		}
	}
}

// overtakeDaemon frees a stop job that waits for picketd's own, as the drop-in
// orders it to, while picketd waits for it. A failure is met again at the next look.
func overtakeDaemon(ctx context.Context, name string) {
	if daemon, err := inspect(ctx, daemonUnit); err == nil && daemon.job != 0 {
		_ = request(ctx, "StopUnit", name, "ignore-dependencies")
	}
}

// Watch reports the unit's events, and every new connection, before which some
// may have been missed.
func (d *driver) Watch(ctx context.Context, changed func()) {
	events, stop := system.listen(d.unit)
	defer stop()
	for booted() {
		var lost <-chan struct{}
		if system.do(ctx, func(c *connection) error { lost = c.raw.Context().Done(); return nil }) != nil {
			return
		}
		for connected := true; connected; {
			changed()
			select {
			case <-ctx.Done():
				return
			case <-lost:
				connected = false
			case <-events:
			}
		}
	}
}

// Timing lets systemd's own timeouts run out first.
func (d *driver) Timing(ctx context.Context) (resources.Timing, error) {
	const margin = 10 * time.Second
	timing := defaultTiming
	if !booted() {
		return timing, nil
	}
	u, err := inspect(ctx, d.unit)
	if u.startTimeout > 0 {
		timing.Start = u.startTimeout + margin
	}
	if u.stopTimeout > 0 {
		// It applies once to ExecStop, and again to the processes that remain.
		timing.Stop = 2*u.stopTimeout + margin
	}
	return timing, err
}
