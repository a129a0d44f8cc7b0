package dns

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// patience is the longest that a silent server holds up a start or a probe.
const patience = 3 * time.Second

// driver is active while this node keeps the record pointing at itself, which a
// file in RunDir says. What the record holds is not the resource's state: one
// left pointing here does no harm, and the next holder rewrites it.
type driver struct {
	host    resources.Host
	values  param.Values
	failing bool // the history knows that the record is not being kept
}

func (d *driver) heldFile() string { return filepath.Join(d.host.RunDir, "held") }

// Probe also puts the record right. Reporting it as broken would restart the
// service, which cannot help the DNS server.
func (d *driver) Probe(ctx context.Context) (resources.State, error) {
	if _, err := os.Stat(d.heldFile()); errors.Is(err, fs.ErrNotExist) {
		return resources.Stopped, nil
	} else if err != nil {
		return resources.Unknown, err
	}
	if clock.Now() < d.host.LeaseUntil() {
		d.report(d.publish(ctx, false))
	}
	return resources.Active, nil
}

// Start fails if the update is refused. If the server is unavailable it succeeds,
// and leaves the update to the probes.
func (d *driver) Start(ctx context.Context, _ resources.Grant) error {
	err := d.publish(ctx, true)
	if err != nil && !errors.Is(err, errUnavailable) {
		return fmt.Errorf("update %s at %s: %w", d.values.String("record"), d.values.String("server"), err)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	d.report(err)
	if err := os.MkdirAll(d.host.RunDir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(d.heldFile(), nil, 0o600)
}

// Stop leaves the record: resolvers would cache its absence for longer than its TTL.
func (d *driver) Stop(context.Context, bool) error {
	d.failing = false
	if err := os.Remove(d.heldFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// publish points the record here and reads it back. Unless always is set, a
// record that is already right is not written.
func (d *driver) publish(ctx context.Context, always bool) error {
	want, err := d.addresses()
	if err != nil {
		return err
	}
	limit := patience
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	server, err := dial(ctx, d.values)
	if err != nil {
		return err
	}
	if !always {
		if found, err := server.read(); err != nil || slices.Equal(found, want) {
			return err
		}
		if clock.Now() >= d.host.LeaseUntil() {
			return errors.New("this node's lease has ended")
		}
	}
	if err := server.replace(want); err != nil {
		return err
	}
	found, err := server.read()
	if err == nil && !slices.Equal(found, want) {
		return fmt.Errorf("the server accepted %v but answers %v; set server to the zone's primary", want, found)
	}
	if err == nil && !always && !d.failing {
		d.host.Note(fmt.Sprintf("%s pointed elsewhere and was set back to %v", d.values.String("record"), want))
	}
	return err
}

func (d *driver) addresses() ([]netip.Addr, error) {
	table := d.values.Table("addresses")
	list := table[d.host.Node]
	for _, peer := range d.host.Peers() {
		if len(table) == 0 && peer.Name == d.host.Node && len(peer.Addresses) > 0 {
			list = peer.Addresses[0]
		}
	}
	addresses, err := parseAddresses(list)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w; give its IP address in the addresses table", d.host.Node, err)
	}
	return addresses, nil
}

// report tells the history when trouble begins and when it ends.
func (d *driver) report(err error) {
	record := d.values.String("record")
	switch {
	case err != nil && !d.failing:
		d.host.Note(fmt.Sprintf("%s may not point to %s: %v. The service keeps running, and every probe tries again", record, d.host.Node, err))
	case err == nil && d.failing:
		d.host.Note(fmt.Sprintf("%s points to %s", record, d.host.Node))
	}
	d.failing = err != nil
}
