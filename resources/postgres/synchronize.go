package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/resources"
)

// Synchronize makes commits wait for required and for the wanted standbys that
// keep up, and returns those that hold every acknowledged commit.
func (d *driver) Synchronize(ctx context.Context, required, wanted []string) ([]string, error) {
	if err := d.prepare(); err != nil {
		return nil, err
	}
	server, running := d.findPostmaster()
	if !running || !server.ours {
		return nil, errors.New("PostgreSQL is not running")
	}
	if err := d.removeOverrides(); err != nil {
		return nil, err
	}
	o, err := d.observe(ctx, required, wanted)
	if err != nil {
		return nil, fmt.Errorf("read the state of replication: %w", err)
	}
	// Nothing is decided on the word of a primary that is going down, for its
	// standbys are the first to disappear.
	if slices.ContainsFunc(required, func(node string) bool { return !o.senders[node].streaming }) {
		if err := d.confirmAlive(ctx, server); err != nil {
			return nil, err
		}
	}
	next := d.standbys.step(o, required, wanted, d.host.Tolerance())
	if d.mode == resources.Asynchronous {
		next.holders = withinLag(o, wanted, d.maxLag)
	}
	r := role{primary: true, waitFor: next.waitFor}
	if err = d.reconfigure(ctx, server, r); err == nil {
		err = d.awaitStandbyNames(ctx, r)
	}
	if err == nil && len(r.waitFor) > 0 && o.setting != d.standbyNames(r) {
		// Waiting commits are looked at again only when a standby reports something.
		err = d.testWrite(ctx)
	}
	if err != nil {
		d.standbys.keepOnly(required)
		return nil, err
	}
	// The sender of a standby that lost power keeps its slot, which holds up that
	// standby's return and can block checkpoints. With a full socket it ends only at
	// the second signal, which the next call sends.
	for _, pid := range next.stalled {
		if _, err := d.query(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_replication WHERE pid = $1::int", strconv.Itoa(pid)); err != nil {
			return nil, err
		}
	}
	chores := []func(context.Context) error{d.ensureRole, d.ensureSlots, d.mirrorConfig}
	// A checkpoint in a hurry would delay the release of commits that wait for a lost standby.
	if d.mode != resources.Synchronous || slices.Equal(next.holders, next.waitFor) {
		chores = append(chores, d.checkpointNewTimeline)
	}
	d.upkeep(ctx, chores...)
	return next.holders, nil
}

func (d *driver) observe(ctx context.Context, required, wanted []string) (observation, error) {
	rows, err := d.query(ctx, `SELECT application_name, pid, state = 'streaming', sync_state = 'sync', flush_lsn
		FROM pg_stat_replication WHERE usename = $1 AND state IN ('catchup', 'streaming')`, replicationRole)
	if err != nil {
		return observation{}, err
	}
	o := observation{now: clock.Now(), senders: map[string]sender{}}
	nodes := slices.Concat(required, wanted)
	for _, peer := range d.host.Peers() {
		nodes = append(nodes, peer.Name) // a lost node's sender must still be ended
	}
	for _, node := range nodes {
		for _, r := range rows {
			if r[0] == slotName(node) {
				o.senders[node] = sender{pid: r.int(1), streaming: r.bool(2), sync: r.bool(3), flushed: r.lsn(4)}
			}
		}
	}
	r, err := only(d.query(ctx, `SELECT current_setting('synchronous_standby_names'), EXISTS (SELECT FROM pg_stat_activity
		WHERE backend_type = 'checkpointer' AND wait_event IN ('CheckpointerMain', 'CheckpointWriteDelay'))`))
	if err != nil {
		return observation{}, err
	}
	o.setting, o.settled = r[0], r.bool(1)
	if d.mode != resources.Asynchronous && !waitsForAll(o.setting, d.standbys.trusted(required)) {
		d.standbys.distrust()
	}
	// This fails on a standby.
	if r, err = only(d.query(ctx, "SELECT pg_current_wal_flush_lsn()")); err != nil {
		return observation{}, err
	}
	o.flushed = r.lsn(0)
	return o, nil
}

// confirmAlive checks that the same postmaster still takes connections and writes.
func (d *driver) confirmAlive(ctx context.Context, was postmaster) error {
	if err := d.testPrimary(ctx, was); err != nil {
		return err
	}
	if server, running := d.findPostmaster(); !running || server.ID != was.ID || server.status == "stopping" {
		return errors.New("PostgreSQL is shutting down")
	}
	return nil
}

// awaitStandbyNames waits until the server has taken up a role's standbys.
func (d *driver) awaitStandbyNames(ctx context.Context, r role) error {
	const patience, askAgain = 5 * time.Second, 50 * time.Millisecond
	var effective string
	asked := time.Now()
	err := pollFor(ctx, patience, func() (bool, error) {
		answer, err := only(d.query(ctx, "SELECT current_setting('synchronous_standby_names')"))
		if err != nil {
			return false, err
		}
		if effective = answer[0]; effective == d.standbyNames(r) {
			return true, nil
		}
		// An earlier daemon may have written the file and died before its signal.
		if server, running := d.findPostmaster(); running && time.Since(asked) > askAgain {
			asked = time.Now().Add(time.Second)
			err = server.Signal(syscall.SIGHUP)
		}
		return false, err
	})
	if err == nil && effective != d.standbyNames(r) {
		err = misconfigured(fmt.Sprintf("synchronous_standby_names is still %q, not %q; correct the configuration, which the server refuses to load: %s",
			effective, d.standbyNames(r), d.lastWords()))
	}
	return err
}

// checkpointNewTimeline asks for the checkpoint that a rewind from a promoted
// primary must wait for. The server finishes it in its own time.
func (d *driver) checkpointNewTimeline(ctx context.Context) error {
	r, err := only(d.query(ctx, `SELECT timeline_id < `+currentTimeline+`
		AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'picket' AND query = 'CHECKPOINT' AND state = 'active')
		FROM pg_control_checkpoint()`))
	if err != nil || !r.bool(0) {
		return err
	}
	s, err := d.connectLocally(ctx)
	if err != nil {
		return err
	}
	go func() {
		defer s.close()
		_, _ = s.query(context.WithoutCancel(ctx), "CHECKPOINT") // the next upkeep sees whether it worked
	}()
	return nil
}
