package postgres

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

// promoteSignal is the file by which pg_ctl, too, asks for promotion.
const promoteSignal = "promote"

// unblockReplay ends a standby's open transactions if replay is waiting for one,
// which it would otherwise do for max_standby_streaming_delay.
const unblockReplay = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE backend_type = 'client backend' AND xact_start IS NOT NULL AND pid <> pg_backend_pid()
	AND EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'startup'
		AND (wait_event_type IN ('Lock', 'BufferPin') OR starts_with(wait_event, 'RecoveryConflict')))`

// Start makes this node the primary, by creating, starting or promoting the
// server. Commits wait for g.Required from the first one on.
func (d *driver) Start(ctx context.Context, g resources.Grant) error {
	if err := d.prepare(); err != nil {
		return err
	}
	d.lineage = g.Lineage
	r := role{primary: true, waitFor: g.Required}
	live := d.askServer(ctx)
	lineage := live.replica.Lineage
	server, running := d.findPostmaster()
	warm := running && server.ours && server.status != "stopping" && !d.broken && !exists(d.markerPath())
	if warm && lineage == "" {
		c, err := d.readControl(ctx)
		if err != nil {
			return err
		}
		lineage = c.lineage
	}
	if err := d.checkLineage(lineage, g.Lineage); err != nil {
		return err
	}
	var err error
	if warm {
		d.reloadDue = true // an earlier daemon may have written the file and no more
		err = d.reconfigure(ctx, server, r)
	} else {
		server.ID, err = d.startStopped(ctx, g, r)
	}
	if err != nil {
		return err
	}
	if err := d.becomePrimary(ctx, server.ID, r); err != nil {
		if !warm || !live.primary {
			// A promotion cannot be called off, and must not finish unobserved.
			err = errors.Join(err, d.Stop(context.WithoutCancel(ctx), true))
		}
		return err
	}
	if warm {
		// The slots and the role are there already, and clients are waiting.
		d.nextUpkeep = clock.Now().Add(time.Second)
	} else {
		d.upkeep(ctx, d.ensureRole, d.ensureSlots, d.mirrorConfig)
	}
	return nil
}

func (d *driver) startStopped(ctx context.Context, g resources.Grant, r role) (proc.ID, error) {
	if err := d.Stop(ctx, false); err != nil {
		return proc.ID{}, err
	}
	h, err := d.examine(ctx)
	switch {
	case err != nil:
	case h.rebuilding:
		err = fmt.Errorf("%s cannot become the primary: %s", d.dataDir, h.replica().Detail)
	case h.empty && g.Lineage != "":
		err = fmt.Errorf("%s is empty, but the service has a database (system identifier %s); mount or restore it, or start the service on a node that has it",
			d.dataDir, g.Lineage)
	case h.empty:
		err = d.create(ctx)
	default:
		if err = d.checkLineage(h.lineage, g.Lineage); err != nil {
			break
		}
		if h.wasActive {
			err = d.owner.remove(d.path(standbySignal)) // it goes on with its own timeline
		} else {
			err = d.prepareStandby(h)
		}
	}
	if err != nil {
		return proc.ID{}, err
	}
	return d.launch(ctx, r)
}

// becomePrimary promotes the server if it is a standby, and waits until it
// commits. PostgreSQL replays all the WAL on its disk before it obeys.
func (d *driver) becomePrimary(ctx context.Context, id proc.ID, r role) error {
	const askAgain, slow = 100 * time.Millisecond, 2 * time.Second
	began, announced := time.Now(), false
	var asked time.Time
	err := d.await(ctx, id, func(server postmaster) (bool, error) {
		if time.Since(began) > slow && !announced {
			announced = true
			d.host.Progress("replaying WAL")
		}
		standby := exists(d.path(standbySignal))
		// A postmaster without a status has yet to install its signal handlers.
		if server.status != "" && time.Since(asked) > askAgain && standby {
			asked = time.Now()
			if _, err := d.owner.update(d.path(promoteSignal), "", volatile); err != nil {
				return false, err
			}
			if err := server.Signal(syscall.SIGUSR1); err != nil {
				return false, err
			}
		}
		if !server.accepts() {
			return false, nil
		}
		promoted, err := d.confirmPrimary(ctx, r)
		// A backend may crash at any step, and promotion needs no session.
		if err != nil && (standby || isTransient(err)) {
			return false, nil
		}
		if err == nil && !promoted && time.Since(began) > askAgain {
			_, _ = d.query(ctx, unblockReplay) // it is tried again in a moment
		}
		return promoted, err
	})
	if announced {
		d.host.Progress("")
	}
	if err != nil {
		return err
	}
	return d.owner.remove(d.path(promoteSignal))
}

// confirmPrimary says whether the server has left recovery, and if so checks that
// it has taken up the role and commits.
func (d *driver) confirmPrimary(ctx context.Context, r role) (promoted bool, err error) {
	answer, err := only(d.query(ctx, "SELECT pg_is_in_recovery(), current_setting('wal_level'), current_setting('max_wal_senders')"))
	switch {
	case err != nil:
		return false, fmt.Errorf("log in as superuser %s: %w", d.user, err)
	case answer[1] == "minimal" || answer.int(2) == 0:
		return false, misconfigured("the configuration forbids replication; set wal_level to replica or logical, and max_wal_senders to 10")
	case answer.bool(0):
		return false, nil
	}
	if err := d.awaitStandbyNames(ctx, r); err != nil {
		return false, err
	}
	return true, d.testWrite(ctx)
}

// PrepareStop writes out dirty pages and lets the standbys replay, so that the
// shutdown and the promotion after it have little left to do.
func (d *driver) PrepareStop(ctx context.Context) error {
	const replayPatience = 5 * time.Second
	if !d.askServer(ctx).primary {
		return nil
	}
	// The second takes what clients wrote during the first.
	for range 2 {
		if _, err := d.query(ctx, "CHECKPOINT"); err != nil {
			return fmt.Errorf("checkpoint: %w", err)
		}
	}
	end, err := only(d.query(ctx, "SELECT pg_current_wal_flush_lsn()"))
	if err != nil {
		return err
	}
	return pollFor(ctx, replayPatience, func() (bool, error) {
		behind, err := d.query(ctx, "SELECT 1 FROM pg_stat_replication WHERE usename = $1 AND state = 'streaming' AND replay_lsn < $2::pg_lsn",
			replicationRole, end[0])
		return len(behind) == 0, err
	})
}
