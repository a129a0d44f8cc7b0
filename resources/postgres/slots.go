package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

const slotPrefix = "picket_"

var notInSlotName = regexp.MustCompile(`[^a-z0-9_]`)

// slotName is the name of a node's slot, and of the node in pg_stat_replication.
// A hash keeps apart the node names that PostgreSQL's alphabet would merge.
func slotName(node string) string {
	const longest = 40
	plain := notInSlotName.ReplaceAllString(node, "_")
	if plain == node && len(plain) <= longest {
		return slotPrefix + plain
	}
	hash := sha256.Sum256([]byte(node))
	return fmt.Sprintf("%s%.*s_%x", slotPrefix, longest, plain, hash[:4])
}

// ensureSlots keeps one slot for every other node, on standbys too, since slots
// are not replicated. One that has outgrown the cap is made anew.
func (d *driver) ensureSlots(ctx context.Context) error {
	var missing []string
	for _, peer := range d.host.Peers() {
		if peer.Name != d.host.Node {
			missing = append(missing, slotName(peer.Name))
		}
	}
	rows, err := d.query(ctx, `SELECT slot_name, active, restart_lsn IS NULL OR wal_status = 'lost' FROM pg_replication_slots
		WHERE slot_type = 'physical' AND starts_with(slot_name, $1)`, slotPrefix)
	if err != nil {
		return err
	}
	for _, r := range rows {
		name, active, lost := r[0], r.bool(1), r.bool(2)
		if active || !lost && slices.Contains(missing, name) {
			missing = slices.DeleteFunc(missing, func(other string) bool { return other == name })
			continue
		}
		_, failed := d.query(ctx, "SELECT pg_drop_replication_slot($1)", name)
		err = errors.Join(err, failed)
	}
	for _, name := range missing {
		_, failed := d.query(ctx, "SELECT pg_create_physical_replication_slot($1, true)", name)
		err = errors.Join(err, failed)
	}
	return err
}

// advanceSlots moves a standby's slots as far as the primary's, but not past its
// own restart point: a node that is rewound replays from the checkpoint before
// the fork.
func (d *driver) advanceSlots(ctx context.Context, upstream string) error {
	source, err := d.dial(ctx, upstream)
	if err != nil {
		return err
	}
	defer source.close()
	rows, err := source.query(ctx, `SELECT slot_name::text, restart_lsn FROM pg_replication_slots
		WHERE restart_lsn IS NOT NULL AND starts_with(slot_name, $1) UNION SELECT $2, pg_current_wal_flush_lsn()`, slotPrefix, slotName(upstream))
	for _, r := range rows {
		_, failed := d.query(ctx, `SELECT pg_replication_slot_advance(slot_name, least($2::pg_lsn, redo_lsn))
			FROM pg_replication_slots, pg_control_checkpoint()
			WHERE slot_name = $1 AND NOT active AND restart_lsn < least($2::pg_lsn, redo_lsn)`, r...)
		err = errors.Join(err, failed)
	}
	return err
}
