package control

import (
	"time"

	"github.com/picket-ha/picket/resources"
)

// WatchdogNeed is what to do with the node's watchdog.
type WatchdogNeed int

// The needs. A node that may run something never disarms a watchdog that a fence relies on.
const (
	Starve WatchdogNeed = iota
	Feed                // arming it first, and only while the lease lasts
	Disarm
)

// WatchdogOrder is how the node's watchdog is to be tended.
type WatchdogOrder struct {
	Need    WatchdogNeed
	Timeout time.Duration // zero to leave it as it is
	Disarms uint64        // how many times Need has been Disarm
}

// Watchdog returns the order in force.
func (c *Controller) Watchdog() WatchdogOrder { return c.watchdog }

// tendWatchdog follows the goals. From a Disarm on, nothing starts until the
// watchdog has been reported armed again.
func (c *Controller) tendWatchdog() {
	need := c.watchdogNeed()
	if need == Disarm {
		c.armed = 0
		c.noteArmed(false)
	}
	if need == Disarm && c.watchdog.Need != Disarm {
		c.watchdog.Disarms++
	}
	c.watchdog.Need, c.watchdog.Timeout = need, 0
	if need == Feed {
		// A fence waits out the recorded timeout, so a longer one is recorded first.
		c.watchdog.Timeout = c.configuredTimeout()
		if c.self.Watchdog > 0 {
			c.watchdog.Timeout = min(c.watchdog.Timeout, c.self.Watchdog)
		}
	}
}

func (c *Controller) configuredTimeout() time.Duration {
	if _, configured := c.model.Devices(c.name); configured != nil {
		return configured.Values.Duration("timeout")
	}
	return 0
}

// timeoutToRecord returns what the ledger is to know of the watchdog, if that has
// changed: a longer timeout once it is armed, and zero once it is no longer configured.
func (c *Controller) timeoutToRecord() (timeout time.Duration, due bool) {
	if _, configured := c.model.Devices(c.name); configured == nil {
		return 0, c.self.Watchdog > 0
	}
	timeout = max(c.armed, c.configuredTimeout())
	return timeout, c.armed > 0 && timeout > c.self.Watchdog
}

func (c *Controller) watchdogNeed() WatchdogNeed {
	if c.model == nil || c.self == nil {
		if c.allStopped() && c.state != nil && c.self == nil {
			return Disarm
		}
		return Starve
	}
	_, configured := c.model.Devices(c.name)
	idle := !c.target(c.name).holds
	for _, l := range c.services {
		idle = idle && (l.inactive() || l.goal.Role == resources.RoleUnmanaged)
	}
	switch {
	case configured == nil && c.self.Watchdog == 0:
		return Disarm // no fence relies on it any more
	case idle && !c.self.Expulsion.Force && (configured == nil || !c.leased || !c.joined || c.leave.asked):
		return Disarm
	case c.leased && (configured != nil || c.armed > 0):
		return Feed
	}
	return Starve
}

// Armed says that the watchdog runs with the timeout, after so many Disarms.
func (c *Controller) Armed(timeout time.Duration, disarms uint64) {
	if disarms == c.watchdog.Disarms && c.watchdog.Need != Disarm {
		c.armed, c.dirty = timeout, true
		c.noteArmed(true)
	}
}

func (c *Controller) noteArmed(armed bool) {
	c.Memory.Armed, c.unsaved = armed, c.unsaved || armed != c.Memory.Armed
}

// watchdogReady reports whether a fence that waits out the recorded timeout
// would find this node reset.
func (c *Controller) watchdogReady() bool {
	_, configured := c.model.Devices(c.name)
	return configured == nil && c.self.Watchdog == 0 || c.armed > 0 && c.armed <= c.self.Watchdog
}
