// Package clock reads the one clock that Picket decides by.
package clock

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Instant is a time since the host booted. It counts suspension, never steps,
// is the same in every process of a host and means nothing on another.
type Instant int64

// Never is later than every real instant.
const Never Instant = math.MaxInt64

// Now reads CLOCK_BOOTTIME.
func Now() Instant {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts); err != nil {
		panic("clock: CLOCK_BOOTTIME is unavailable: " + err.Error())
	}
	return Instant(ts.Nano())
}

// Add returns the instant d after t.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }
