// Package clock reads the one clock that Picket decides by.
package clock

import (
	"math"
	"time"
	"unsafe"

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
	// An ordinary call would wake the Go runtime's monitor thread at every heartbeat.
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		panic("clock: CLOCK_BOOTTIME is unavailable: " + errno.Error())
	}
	return Instant(ts.Nano())
}

// Add returns the instant d after t.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }
