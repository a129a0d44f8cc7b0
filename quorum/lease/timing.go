package lease

import "time"

// Timing derives every interval from the one that users set, the tolerance.
//
//	lease   = tolerance + interval + resend + margin + round trips
//	promise = lease + drift
type Timing time.Duration

// DriftDivisor bounds how far two hosts' clock rates may differ: by one part in this many.
const DriftDivisor = 200

// Tolerance is the longest pause or gap that changes nothing.
func (t Timing) Tolerance() time.Duration { return time.Duration(t) }

// Interval is the time between heartbeats. A busy member, one that holds a
// service, beats faster because its interval is part of every outage.
func (t Timing) Interval(busy bool) time.Duration {
	if busy {
		return max(t.Tolerance()/30, 8*time.Millisecond)
	}
	return t.Tolerance() / 8
}

// Resend is the wait for an answer, on top of the round trip.
func (t Timing) Resend(busy bool) time.Duration {
	return max(t.Interval(busy)/4, 4*time.Millisecond)
}

// margin allows for scheduling on the way out of a pause.
func (t Timing) margin() time.Duration { return t.Tolerance()/200 + 5*time.Millisecond }

// slack is what a lease needs on top of the tolerance. After a gap it takes one
// resend, a round trip to learn the peer's number and one to be acknowledged.
func (t Timing) slack(busy bool, rtt time.Duration) time.Duration {
	return t.Interval(busy) + t.Resend(busy) + t.margin() + 3*rtt
}

// Recent is how lately a member must have been heard to count as reachable. It
// also caps the slack, and what jitter may add to a wait.
func (t Timing) Recent() time.Duration { return t.Tolerance() / 2 }

// Longest is the longest lease that a voter grants.
func (t Timing) Longest() time.Duration { return t.Tolerance() + t.Recent() }

// promise is how long the giver of a lease waits, so that its own clock may run fast.
func promise(lease time.Duration) time.Duration { return lease + lease/DriftDivisor }
