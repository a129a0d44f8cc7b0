package ocf

import (
	"context"
	"fmt"

	"github.com/picket-ha/picket/resources"
)

// replicated drives a promotable agent.
type replicated struct{ *driver }

// Start promotes the resource, starting it first if need be.
func (d replicated) Start(ctx context.Context, g resources.Grant) error {
	if err := d.begin(ctx); err != nil {
		return err
	}
	state, err := d.ensureRunning(ctx)
	if err != nil {
		return err
	}
	if err := d.remember(func(r *record) { r.Token = g.Token }); err != nil || state == resources.Active {
		return err
	}
	if replica := d.replica(state); !replica.Promotable {
		return fmt.Errorf("%s cannot be promoted here: %s", d.agent, replica.Detail)
	}
	if err := d.changeUpstream(ctx, ""); err != nil {
		return err
	}
	return d.changeRole(ctx, "promote", resources.Active)
}

// Follow runs the resource unpromoted. Its monitor is what keeps the score fresh.
func (d replicated) Follow(ctx context.Context, up resources.Upstream) (resources.Replica, error) {
	if err := d.begin(ctx); err != nil {
		return resources.Replica{}, err
	}
	state, err := d.ensureRunning(ctx)
	if err == nil && state == resources.Active {
		err = d.changeRole(ctx, "demote", resources.Standby)
	}
	if err == nil {
		err = d.remember(func(r *record) { r.Token = 0 })
	}
	if err == nil && up.Node != d.host.Node {
		err = d.changeUpstream(ctx, up.Node)
	}
	if err != nil {
		return resources.Replica{}, err
	}
	return d.replica(resources.Standby), nil
}

// Inspect monitors the resource and reads its score.
func (d replicated) Inspect(ctx context.Context) (resources.Replica, error) {
	state, err := d.Probe(ctx)
	if err != nil {
		return resources.Replica{}, err
	}
	return d.replica(state), nil
}

// ensureRunning starts a stopped resource and restarts a broken one.
func (d replicated) ensureRunning(ctx context.Context) (resources.State, error) {
	state, err := d.monitor(ctx)
	if err == nil && state != resources.Stopped {
		return state, nil
	}
	if ctx.Err() != nil {
		return resources.Unknown, ctx.Err()
	}
	if err != nil || d.record.Started {
		d.host.Log.Warn("restarting a copy that has failed", "error", err)
		if err := d.stop(ctx, false); err != nil {
			return resources.Unknown, err
		}
	}
	if err := d.start(ctx); err != nil {
		return resources.Unknown, err
	}
	// Many agents give their first score in the first monitor.
	if state, err = d.monitor(ctx); state == resources.Stopped {
		return state, fmt.Errorf("%s is not running after a successful start", d.agent)
	}
	return state, err
}

// changeRole promotes or demotes, and checks by a monitor that it happened.
func (d replicated) changeRole(ctx context.Context, action string, want resources.State) error {
	done := d.announce(ctx, action, d.host.Node)
	if err := d.remember(func(r *record) { r.Promoted = true }); err != nil {
		return err
	}
	if err := d.run(ctx, action).failure(); err != nil {
		return err
	}
	done()
	monitor := d.run(ctx, "monitor")
	if state, _ := d.interpret(monitor); state != want {
		return fmt.Errorf("%s had no effect: %w", action, monitor.err)
	}
	return nil
}

// changeUpstream tells the agent, after the fact, that the active node is another.
func (d replicated) changeUpstream(ctx context.Context, node string) error {
	former := d.record.Upstream
	if former == node {
		return nil
	}
	tell := func(operation, subject, upstream string) error {
		if subject == "" {
			return nil
		}
		d.announce(ctx, operation, subject)()
		// An interrupted notification is sent again.
		if err := ctx.Err(); err != nil {
			return err
		}
		return d.remember(func(r *record) { r.Upstream = upstream })
	}
	if err := tell("demote", former, ""); err != nil {
		return err
	}
	return tell("promote", node, node)
}

func (d replicated) replica(state resources.State) resources.Replica {
	replica := resources.Replica{
		WasActive: state == resources.Active,
		Following: state == resources.Standby && d.record.Upstream != "",
	}
	score, err := d.score()
	switch {
	case state == resources.Stopped:
		replica.Detail = "not running"
	case err != nil:
		replica.Detail = err.Error()
	case score < 0:
		replica.Detail = "its promotion score is negative"
	default:
		replica.Promotable, replica.Offset = true, uint64(score)
	}
	return replica
}
