package ip

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

const carrierPoll = 20 * time.Millisecond

var errNoCarrier = errors.New("is down or has no carrier")

type driver struct {
	settings
	resources.Host
	wake        chan struct{} // has Watch look again
	silentSince time.Time     // when the ping target last failed to answer, if it has not since
	leaving     bool          // the next stop is a planned one, and no restart in place

	// The rest is guarded by the kernel's lock.
	held      bool          // started or adopted, rather than merely found
	lastLink  string        // outlasts the host's own addresses, which a link loses with it
	expires   clock.Instant // zero if unknown
	announced schedule
}

func newDriver(h resources.Host, v param.Values) resources.Driver {
	s, _ := parse(v)
	return &driver{settings: s, Host: h, wake: make(chan struct{}, 1)}
}

// Timing leaves room to wait out a gap in the network.
func (d *driver) Timing(context.Context) (resources.Timing, error) {
	patience := 2*d.Tolerance() + 10*time.Second
	timing := resources.Timing{Start: patience, Probe: patience}
	if d.ping.IsValid() {
		timing.Interval = time.Second
	}
	return timing, nil
}

// placements says where the address is. One that this node is reached at is
// never Picket's to remove or let expire.
func (d *driver) placements() []placement {
	on := host.placed[d.address.Addr()]
	if len(on) == 0 || !d.held && d.owner() != "" {
		return nil
	}
	return slices.Clone(on)
}

// owner names the node whose own address this is, if any.
func (d *driver) owner() string {
	for _, peer := range d.Peers() {
		for _, text := range peer.Addresses {
			if addr, err := netip.ParseAddr(text); err == nil && addr == d.address.Addr() {
				return peer.Name
			}
		}
	}
	return ""
}

// current returns the address's link, if it is on the right one and no other.
func (d *driver) current() *link {
	if on := d.placements(); len(on) == 1 && on[0].prefix == d.address {
		if l := host.links[on[0].link]; l != nil && (d.device == "" || d.device == l.name) {
			return l
		}
	}
	return nil
}

// carrier returns an error for a link that has been down for too long.
func (d *driver) carrier(l *link) error {
	if l.up || time.Since(l.since) < d.Tolerance() {
		return nil
	}
	return fmt.Errorf("interface %s %w", l.name, errNoCarrier)
}

func (d *driver) Probe(ctx context.Context) (resources.State, error) {
	state, pingThrough := resources.Unknown, ""
	err := host.with(func() error {
		if state = resources.Stopped; len(d.placements()) == 0 {
			return nil
		}
		state = resources.Active
		l := d.current()
		if l == nil {
			return fmt.Errorf("%v is on the wrong interface or has the wrong prefix length", d.address.Addr())
		}
		d.lastLink = l.name
		if d.held && l.up {
			pingThrough = l.name
		}
		return d.carrier(l)
	})
	if err == nil && pingThrough != "" {
		err = d.reach(ctx, pingThrough)
	}
	return state, err
}

func (d *driver) Start(ctx context.Context, _ resources.Grant) error {
	if node := d.owner(); node != "" {
		return fmt.Errorf("%v is the own address of node %s; choose a free one", d.address.Addr(), node)
	}
	for {
		var on string
		err := host.with(func() error {
			l, err := d.chooseLink()
			if err != nil {
				return err
			}
			if !l.up {
				return d.carrier(l)
			}
			on = l.name
			return d.place(l)
		})
		if err != nil {
			return err
		}
		if on != "" {
			return d.reach(ctx, on)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the interface %w: %w", errNoCarrier, ctx.Err())
		case <-time.After(carrierPoll):
		}
	}
}

func (d *driver) Repair(ctx context.Context, g resources.Grant) error { return d.Start(ctx, g) }

func (d *driver) chooseLink() (*link, error) {
	l, err := host.findLink(d.device, d.address.Addr())
	if err != nil && d.lastLink != "" {
		return host.findLink(d.lastLink, d.address.Addr())
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set interface to a name that `ip link` shows", err)
	}
	return l, nil
}

// place leaves the address on l alone, and announces it.
func (d *driver) place(l *link) error {
	want := placement{l.index, d.address}
	for _, p := range d.placements() {
		if p != want {
			if err := host.remove(p); err != nil {
				return fmt.Errorf("remove %v: %w", p.prefix, err)
			}
		}
	}
	if err := host.openFrames(); err != nil {
		return err
	}
	if err := d.setLifetime(want, d.LeaseUntil()); err != nil {
		return fmt.Errorf("add %v to %s: %w", d.address, l.name, err)
	}
	d.held, d.lastLink, d.announced = true, l.name, schedule{}
	d.announceIfDue(l)
	d.poke()
	return nil
}

// PrepareStop resets nothing yet: clients would reconnect while others prepare.
func (d *driver) PrepareStop(context.Context) error {
	d.leaving = true
	return nil
}

func (d *driver) Stop(_ context.Context, urgent bool) error {
	if d.leaving && !urgent {
		if err := hangUp(d.address.Addr()); err != nil {
			d.Log.Debug("connections to the address were not reset", "error", err)
		}
	}
	d.leaving = false
	return host.with(func() error {
		for _, p := range d.placements() {
			if err := host.remove(p); err != nil {
				return fmt.Errorf("remove %v: %w", p.prefix, err)
			}
		}
		if len(d.placements()) > 0 {
			return fmt.Errorf("%v is still there after its removal", d.address.Addr())
		}
		d.held, d.expires = false, 0
		return nil
	})
}

func (d *driver) Announce() {
	host.mu.Lock()
	defer host.mu.Unlock()
	d.held, d.announced = d.held || len(d.placements()) > 0, schedule{}
	d.poke()
}

func (d *driver) poke() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}
