package ip

import (
	"context"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

// upkeepEvery is how often a present address's lifetime is compared with the lease.
const upkeepEvery = 500 * time.Millisecond

// overdueEvery takes its place while the lease is overdue for renewal, as after a
// pause. The lease is then about to leap past the lifetime, and another pause may follow.
const overdueEvery = 10 * time.Millisecond

// Watch also does the upkeep, so that it goes on while the service is unmanaged.
func (d *driver) Watch(ctx context.Context, changed func()) {
	defer host.watch(d.address.Addr(), func() {
		d.expires = 0 // whoever changed it may have set another lifetime
		d.poke()
		changed()
	})()
	first := true
	for {
		next := upkeepEvery
		err := host.with(func() (err error) {
			if first && len(d.placements()) > 0 {
				changed() // it may have come since the first probe
			}
			next, err = d.upkeep(changed)
			return err
		})
		first = false
		if err != nil {
			d.Log.Warn("cannot renew the address's lifetime", "error", err)
		}
		var due <-chan time.Time
		if next > 0 {
			due = time.After(next)
		}
		select {
		case <-ctx.Done():
			return
		case <-d.wake:
		case <-due:
		}
	}
}

// upkeep renews and announces the address, and says when to do so again: zero
// for not until something changes.
func (d *driver) upkeep(changed func()) (time.Duration, error) {
	l := d.current()
	if l == nil {
		return 0, nil
	}
	next, lease := upkeepEvery, d.LeaseUntil()
	if lease < clock.Now().Add(d.Tolerance()*9/10) {
		next = overdueEvery
	}
	if d.carrier(l) != nil {
		changed()
	}
	if d.held && l.up && clock.Now() < lease {
		next = min(next, d.announceIfDue(l))
	}
	if renewalDue(clock.Now(), lease, d.expires) {
		return next, d.setLifetime(placement{l.index, d.address}, lease)
	}
	return next, nil
}

func (d *driver) setLifetime(p placement, lease clock.Instant) error {
	now := clock.Now()
	seconds := lifetime(now, lease)
	if err := host.put(p, seconds); err != nil {
		return err
	}
	if d.expires = clock.Never; seconds != forever {
		d.expires = now.Add(time.Duration(seconds) * time.Second)
	}
	return nil
}

// lifetime ends one to two seconds after the lease, which leaves a second for
// the lease to grow before the next renewal.
func lifetime(now, lease clock.Instant) uint32 {
	if lease == clock.Never {
		return forever
	}
	return uint32(min(max(lease.Sub(now), -time.Second)/time.Second+2, forever-1))
}

func renewalDue(now, lease, expires clock.Instant) bool {
	switch {
	case lease == clock.Never, expires == clock.Never:
		return lease != expires
	case lease <= now:
		return false // let it run out
	}
	margin := expires.Sub(lease)
	return margin < upkeepEvery || margin > 2*time.Second
}
