package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/picket-ha/picket/resources"
	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

// standbyPatience is how long one Follow waits for a standby to open, or to stream.
const standbyPatience = 2 * time.Second

// Follow makes this node a standby of the upstream, or with none stops it
// receiving, and says what it holds.
func (d *driver) Follow(ctx context.Context, up resources.Upstream) (resources.Replica, error) {
	if d.lineage = up.Lineage; up.Node == "" && up.Lineage == "" {
		return d.Inspect(ctx) // the data is not Picket's yet
	}
	if err := d.prepare(); err != nil {
		return resources.Replica{}, err
	}
	waiting, err := d.follow(ctx, up)
	replica, unreadable := d.Inspect(ctx)
	if waiting != "" && !replica.Following {
		replica.Detail = waiting
	}
	return replica, cmp.Or(err, unreadable, d.checkLineage(replica.Lineage, up.Lineage))
}

// follow takes the next steps, and says what it is waiting for, if anything.
func (d *driver) follow(ctx context.Context, up resources.Upstream) (waiting string, err error) {
	server, running := d.findPostmaster()
	live := d.askServer(ctx)
	standby := running && server.ours && !d.broken && !live.primary && !d.meantAsPrimary() && exists(d.path(standbySignal))
	if standby && live.streaming && slices.Contains(d.addresses(up.Node), live.sender) {
		d.upkeep(ctx, d.ensureSlots, func(ctx context.Context) error { return d.advanceSlots(ctx, up.Node) })
		return "", d.reconfigure(ctx, server, role{conninfo: live.conninfo})
	}
	if !standby {
		err = d.Stop(ctx, false)
	} else if up.Node == "" || up.Node != d.attachedTo {
		err = d.detach(ctx, server)
	}
	if err != nil {
		return "", err
	}
	h, err := d.examine(ctx)
	if err == nil {
		err = d.checkLineage(h.lineage, up.Lineage)
	}
	if err != nil {
		return "", err
	}
	if h.wasActive {
		// Whoever starts it now gets a standby.
		if _, err := d.owner.update(d.path(standbySignal), "", durable); err != nil {
			return "", err
		}
	}
	if up.Node != "" {
		return d.join(ctx, up, h, standby)
	}
	// A former primary stays down, so that it can go on with its own timeline.
	if standby || h.empty || h.rebuilding || h.wasActive {
		return "", nil
	}
	return "", d.launchStandby(ctx, h, role{})
}

// join makes a copy that is not streaming from the upstream do so.
func (d *driver) join(ctx context.Context, up resources.Upstream, h holding, running bool) (waiting string, err error) {
	s, err := d.dial(ctx, up.Node)
	if err != nil {
		return "", err
	}
	defer s.close()
	if err := s.describe(ctx); err != nil {
		return "", err
	}
	if up.Lineage != "" && s.lineage != up.Lineage {
		return "", fmt.Errorf("the server on %s has system identifier %s, not the service's %s", up.Node, s.lineage, up.Lineage)
	}
	if err := d.checkLineage(h.lineage, s.lineage); err != nil {
		return "", err
	}
	var k kinship
	if !h.empty && !h.rebuilding {
		if k, err = d.compare(ctx, h, s); err != nil {
			return "", err
		}
	}
	if h.empty || h.rebuilding || k.diverged || k.stranded {
		if !up.MayRebuild {
			return "must be rebuilt from " + up.Node + ", once the cluster no longer counts on this copy", nil
		}
		if k.rewindable && !s.checkpointed {
			return "waiting for a checkpoint on " + up.Node + " before rewinding", nil
		}
		if err := d.rebuild(ctx, h, k, s); err != nil {
			return "", err
		}
		if h, err = d.examine(ctx); err != nil {
			return "", err
		}
		running = false
	}

	r := role{conninfo: d.conninfo(s, slotName(d.host.Node))}
	// A standby that has heard of a later timeline than the primary's would wait for it for ever.
	if running && exists(filepath.Join(h.wal.Path, wal.HistoryName(s.end.Timeline+1))) {
		if err := d.Stop(ctx, false); err != nil {
			return "", err
		}
	}
	if server, found := d.findPostmaster(); found {
		err = d.reconfigure(ctx, server, r)
	} else {
		err = d.launchStandby(ctx, h, r)
	}
	if err != nil {
		return "", err
	}
	d.attachedTo = up.Node
	var streaming bool
	err = pollFor(ctx, standbyPatience, func() (bool, error) {
		streaming = d.askServer(ctx).streaming
		return streaming, nil
	})
	if streaming {
		d.nextUpkeep = 0
		d.upkeep(ctx, d.ensureSlots)
	}
	return "replaying WAL or connecting to " + up.Node + "; see " + d.logPath(), err
}

// detach ends a standby's WAL receiver, which flushes what it has as it exits.
func (d *driver) detach(ctx context.Context, server postmaster) error {
	const patience = 10 * time.Second
	d.attachedTo = ""
	if err := d.reconfigure(ctx, server, role{}); err != nil {
		return err
	}
	detached := false
	err := pollFor(ctx, patience, func() (bool, error) {
		// A server that takes no queries yet is judged by its processes alone.
		r, silent := d.askBriefly(ctx, "SELECT current_setting('primary_conninfo') = '' AND NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
		// PostgreSQL itself would end the receiver only once replay has caught up.
		receivers, err := d.receivers()
		signalAll(receivers, syscall.SIGTERM)
		detached = len(receivers) == 0 && (silent != nil || r.bool(0))
		return detached, err
	})
	if err != nil || detached {
		return err
	}
	if err := d.Stop(ctx, true); err != nil {
		return err
	}
	return errors.New("the standby would not stop receiving, and was shut down to be started again")
}

// prepareStandby readies a stopped copy to start in recovery.
func (d *driver) prepareStandby(h holding) error {
	// Recovery heads for the latest timeline that it has heard of, even one that
	// was abandoned since. A primary sends again those that matter.
	_, timelines, err := h.wal.List()
	if err != nil {
		return err
	}
	for _, timeline := range timelines {
		if h.consistent && timeline > max(h.end.Timeline, h.minRecovery.Timeline) {
			if err := d.owner.remove(filepath.Join(h.wal.Path, wal.HistoryName(timeline))); err != nil {
				return err
			}
		}
	}
	_, err = d.owner.update(d.path(standbySignal), "", durable)
	return err
}

// launchStandby starts a stopped copy, and gives it a moment to open or to fail.
func (d *driver) launchStandby(ctx context.Context, h holding, r role) error {
	if err := d.prepareStandby(h); err != nil {
		return err
	}
	id, err := d.launch(ctx, r)
	if err != nil {
		return err
	}
	began := time.Now()
	return d.await(ctx, id, func(server postmaster) (bool, error) {
		return server.accepts() || time.Since(began) > standbyPatience, nil
	})
}
