package ocf

import (
	"context"
	"errors"
	"fmt"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

type driver struct {
	host       resources.Host
	values     param.Values
	agent      agent
	promotable bool

	described  *metadata
	secrets    map[string]string
	record     record
	running    bool // the resource is expected to run, so a monitor is no probe
	degraded   bool // the history knows
	toolsReady bool
}

func newDriver(host resources.Host, v param.Values) resources.Driver {
	a, _ := parseAgent(v.String("agent"))
	d := &driver{host: host, values: v, agent: a, promotable: v.Bool("promotable"), secrets: map[string]string{}}
	if d.promotable {
		return replicated{d}
	}
	return d
}

// Timing follows the agent's metadata.
func (d *driver) Timing(ctx context.Context) (resources.Timing, error) {
	m, err := d.agent.metadata(ctx)
	if errors.Is(err, errNotInstalled) {
		err = nil
	}
	return m.timing(d.promotable), err
}

func (d *driver) Probe(ctx context.Context) (resources.State, error) {
	if err := d.begin(ctx); err != nil {
		return resources.Unknown, err
	}
	return d.monitor(ctx)
}

func (d *driver) monitor(ctx context.Context) (resources.State, error) {
	return d.interpret(d.run(ctx, "monitor"))
}

func (d *driver) interpret(monitor outcome) (resources.State, error) {
	state := monitor.code.state(d.promotable)
	if monitor.code.refusal() && !d.record.Started {
		state = resources.Stopped
	}
	if state == resources.Unknown {
		return state, monitor.err
	}
	d.running = state != resources.Stopped
	isDegraded := monitor.code == degraded || monitor.code == degradedPromoted
	if isDegraded && !d.degraded {
		d.host.Note(monitor.err.Error())
	}
	d.degraded = isDegraded
	if d.running {
		// Somebody else may have started it. If this is not saved, a stop finds
		// it by the same monitor.
		_ = d.remember(func(r *record) {
			r.Started, r.Promoted = true, d.promotable && state == resources.Active
		})
	}
	return state, nil
}

func (d *driver) Start(ctx context.Context, g resources.Grant) error {
	if err := d.begin(ctx); err != nil {
		return err
	}
	if err := d.remember(func(r *record) { r.Token = g.Token }); err != nil {
		return err
	}
	return d.start(ctx)
}

// start runs the start action, which leaves a promotable resource unpromoted.
func (d *driver) start(ctx context.Context) error {
	if err := d.readSecrets(); err != nil {
		return err
	}
	d.described = nil
	startedBefore := d.record.Started
	if err := d.remember(func(r *record) { r.Started = true }); err != nil {
		return err
	}
	done := d.announce(ctx, "start", d.host.Node)
	started := d.run(ctx, "start")
	if started.code.refusal() && !startedBefore && d.runAside(ctx, "stop").code.refusal() {
		// An agent that will do neither has started nothing. Were that a failed
		// stop, a mistake in the configuration would fence one node after another.
		return errors.Join(started.err, d.remember(func(r *record) { r.Started = false }))
	}
	if err := started.failure(); err != nil {
		return err
	}
	d.running = true
	done()
	return nil
}

func (d *driver) Stop(ctx context.Context, urgent bool) error {
	if err := d.begin(ctx); err != nil {
		return err
	}
	return d.stop(ctx, urgent)
}

func (d *driver) stop(ctx context.Context, urgent bool) error {
	d.running = false
	promoted := d.record.Promoted
	// A plain resource that was started is stopped without asking. A promotable
	// one may have been promoted behind Picket's back.
	if !d.record.Started || d.promotable && !promoted {
		state, _ := d.interpret(d.runAside(ctx, "monitor"))
		if state == resources.Stopped && !d.record.Started {
			return d.forget()
		}
		promoted = d.promotable && (state == resources.Active || state == resources.Unknown)
	}
	announce := func(operation string) (done func()) {
		if urgent {
			return func() {}
		}
		d.running = true
		return d.announce(ctx, operation, d.host.Node)
	}
	if promoted {
		done := announce("demote")
		if err := d.runAside(ctx, "demote").failure(); err != nil {
			d.host.Log.Warn("stopping without a demotion", "error", err)
		}
		d.record.Promoted = false
		done()
	}
	done := announce("stop")
	stopped := d.run(ctx, "stop")
	if stopped.code == noExit {
		return stopped.err
	}
	d.running = false
	// A successful stop is the agent's word, which only seeing the resource
	// overrules. A failed one is believed even if the monitor sees nothing: what
	// it failed to remove may be just what the monitor does not look at.
	after := d.runAside(ctx, "monitor")
	switch {
	case stopped.code != success && (stopped.code != notRunning || after.code != notRunning):
		return stopped.err
	case after.code.present():
		return fmt.Errorf("still there after a successful stop: %w", after.err)
	}
	done()
	if err := proc.KillRecorded(ctx, d.recordDir()); err != nil {
		return err
	}
	return d.forget()
}
