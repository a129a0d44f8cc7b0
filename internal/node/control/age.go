package control

import (
	"maps"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

// The ledger has no clock, and hosts' clocks are never compared. So each node
// times for itself how long it has seen a condition hold.

type ageKey struct {
	what, name string
	number     uint64
}

type age struct {
	since clock.Instant
	round uint64 // the last derivation that asked
}

// lasted reports whether the condition has been asked about in every derivation
// for at least d, and otherwise arranges one for when it will have been.
func (c *Controller) lasted(d time.Duration, what, name string, number uint64) bool {
	key := ageKey{what, name, number}
	a := c.ages[key]
	if a == nil {
		a = &age{since: c.now}
		c.ages[key] = a
	}
	a.round = c.round
	return c.reached(a.since.Add(d))
}

// reached reports whether it is t yet, and otherwise arranges a derivation then.
func (c *Controller) reached(t clock.Instant) bool {
	if c.now < t {
		c.wake = min(c.wake, t)
	}
	return c.now >= t
}

func (c *Controller) sweepAges() {
	maps.DeleteFunc(c.ages, func(_ ageKey, a *age) bool { return a.round != c.round })
}

// doubling is base doubled so many times, up to limit.
func doubling(base time.Duration, times int, limit time.Duration) time.Duration {
	return min(base<<min(times, 16), limit)
}
