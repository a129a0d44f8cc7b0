package sim

import (
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/node/control"
	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

// host is a machine. What is on its disk outlives a boot, and its memory and
// resources outlive a daemon.
type host struct {
	*World
	name    string
	witness bool
	rate    float64 // of its clock
	disk    store.Saved
	wall    time.Duration // how far its time of day is off
	stalls  int           // faults that hold its disk up
	bmc     bmc
	// Its watchdog.
	watchdogTimeout time.Duration
	unarmable       bool

	powered, running bool
	boots            int
	booted           time.Duration
	pauses           int
	held             []func() // what happens when the pause ends

	memory    control.Memory
	lease     clock.Instant
	resources map[string]*resource
	watchdog  time.Duration // when it fires; zero if disarmed
	daemon    *daemon
}

// maxDrift keeps any two clocks just within what the lease allows for.
const maxDrift = 0.49 / lease.DriftDivisor

func newHost(w *World, name string, witness bool) *host {
	h := &host{World: w, name: name, witness: witness, rate: 1 + maxDrift*float64(w.rng.IntN(3)-1)}
	h.wipe()
	return h
}

func (w *World) random() uint64 { return w.rng.Uint64()>>2 + 1 }

// wipe gives the host an empty state directory.
func (h *host) wipe() { h.disk = store.Saved{Name: h.name, ID: ledger.ID(h.random())} }

// uptime is where a clock stands when the daemon first starts.
const uptime = 5 * time.Second

func (h *host) clock() clock.Instant {
	return clock.Instant(uptime) + clock.Instant(float64(h.now-h.booted)*h.rate)
}

// until returns how long it is until the host's clock has reached t.
func (h *host) until(t clock.Instant) time.Duration {
	return time.Duration(float64(t.Sub(h.clock()))/h.rate) + 2
}

func (h *host) powerOn() {
	if h.powered {
		return
	}
	h.powered = true
	boots := h.boots
	h.after(h.upTo(h.speed.boot), func() {
		if h.boots == boots {
			h.logf("%s boots", h.name)
			h.running, h.booted, h.resources = true, h.now, map[string]*resource{}
			h.startDaemon()
		}
	})
}

// crash stops the host dead, with the power still on.
func (h *host) crash() {
	h.killDaemon()
	h.boots++
	h.running, h.resources, h.held, h.pauses = false, nil, nil, 0
	h.memory, h.lease, h.watchdog = control.Memory{}, 0, 0
}

func (h *host) powerOff() {
	h.crash()
	h.powered = false
}

func (h *host) reboot() {
	h.powerOff()
	h.powerOn()
}

// pause freezes the host, and returns what thaws it.
func (h *host) pause() (thaw func()) {
	h.pauses++
	boots := h.boots
	return func() {
		if h.boots != boots {
			return
		}
		if h.pauses--; h.pauses > 0 {
			return
		}
		held := h.held
		h.held = nil
		// The worst order: its timers fire before it reads what has arrived.
		if d := h.daemon; d != nil && h.chance(0.5) {
			d.do(func() {})
		}
		for _, f := range held {
			f()
		}
	}
}

// feedWatchdog restarts the countdown, which a pause does not stop.
func (h *host) feedWatchdog(timeout time.Duration) {
	armed, boots := h.watchdog != 0, h.boots
	h.watchdog, h.watchdogTimeout = h.now+timeout, timeout
	var look func()
	look = func() {
		switch {
		case h.boots != boots || h.watchdog == 0:
		case h.now < h.watchdog:
			h.after(h.watchdog-h.now, look)
		default:
			h.logf("%s is reset by its watchdog", h.name)
			h.Reached["watchdog reset"]++
			h.judge.disturbed(h.name + " was reset by its watchdog")
			h.reboot()
		}
	}
	if !armed {
		h.after(timeout, look)
	}
}
