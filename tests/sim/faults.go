package sim

import (
	"fmt"
	"slices"
	"time"
)

// fault begins something, and returns its description and what ends it.
type fault func(w *World) (what string, end func())

func counted(n *int) (end func()) {
	*n++
	return func() { *n-- }
}

// victim favours the hosts that hold something, where faults do most harm.
func (w *World) victim() *host {
	if w.quarry != nil {
		return w.quarry
	}
	if s := w.state(); s != nil && len(s.Services) > 0 && w.chance(0.5) {
		if h := w.byName[pick(w, s.Services).Hold.Node]; h != nil {
			return h
		}
	}
	return pick(w, w.members())
}

// revive does what an operator would for a host that is down.
func (h *host) revive() {
	if h.running {
		h.startDaemon()
	} else if h.powered {
		h.reboot()
	} else {
		h.powerOn()
	}
}

func onHost(name string, begin func(h *host) (end func())) fault {
	return func(w *World) (string, func()) {
		h := w.victim()
		return name + " " + h.name, begin(h)
	}
}

func onResource(name string, counter func(*resource) *int) fault {
	return func(w *World) (string, func()) {
		h, s := w.victim(), w.state()
		if !h.running || s == nil || len(s.Services) == 0 {
			return "", nil
		}
		service := pick(w, s.Services).Name
		return fmt.Sprintf("%s %s on %s", name, service, h.name), counted(counter(h.resource(service)))
	}
}

func pause(h *host) func()   { return h.pause() }
func isolate(h *host) func() { return h.isolate(h) }
func crash(h *host) func()   { h.crash(); return h.revive }
func kill(h *host) func()    { h.killDaemon(); return h.startDaemon }
func restart(h *host) func() { h.killDaemon(); h.startDaemon(); return nil }
func stall(h *host) func()   { return counted(&h.stalls) }

func deafen(h *host) func() {
	return h.sever(h.linksWhere(func(_, to *host) bool { return to == h })...)
}

func mute(h *host) func() {
	return h.sever(h.linksWhere(func(from, _ *host) bool { return from == h })...)
}

// blows are the faults that strike one host. The first five are harmless if brief.
func blows() []fault {
	return []fault{
		onHost("pause", pause), onHost("isolate", isolate), onHost("kill the daemon of", kill), onHost("deafen", deafen), onHost("mute", mute),
		onHost("crash", crash), onHost("restart the daemon of", restart), onHost("stall the disk of", stall),
	}
}

func blackout(w *World) (string, func()) {
	return "cut every link", w.sever(w.linksWhere(func(_, _ *host) bool { return true })...)
}

func cutPair(w *World) (string, func()) {
	a, b, both := w.victim(), pick(w, w.members()), w.chance(0.5)
	links := w.linksWhere(func(from, to *host) bool { return from == a && to == b || both && from == b && to == a })
	return fmt.Sprintf("cut %s to %s (and back: %v)", a.name, b.name, both), w.sever(links...)
}

func partition(w *World) (string, func()) {
	side := map[*host]bool{}
	what := "part from the rest:"
	for _, h := range w.hosts {
		if side[h] = w.chance(0.5); side[h] {
			what += " " + h.name
		}
	}
	return what, w.sever(w.linksWhere(func(from, to *host) bool { return side[from] != side[to] })...)
}

var faults = slices.Concat(blows(), []fault{
	onHost("pause", pause), onHost("isolate", isolate), onHost("crash", crash), onHost("kill the daemon of", kill),
	blackout, cutPair, cutPair, partition,
	func(w *World) (string, func()) {
		return "cut links at random", w.sever(w.linksWhere(func(_, _ *host) bool { return w.chance(0.4) })...)
	},
	func(w *World) (string, func()) {
		for _, h := range w.members() {
			h.powerOff()
			w.after(w.upTo(3*w.tolerance()), h.powerOn)
		}
		return "cut all power", nil
	},
	func(w *World) (string, func()) {
		w.net.loss = w.rng.Float64() * 0.6
		return fmt.Sprintf("lose %.0f%% of packets", 100*w.net.loss), func() { w.net.loss = 0 }
	},
	func(w *World) (string, func()) {
		w.net.duplicate, w.net.straggler = 0.2, w.rng.Float64()*0.3
		return "repeat and delay packets", func() { w.net.duplicate, w.net.straggler = 0, 0 }
	},
	onHost("cut the power of", func(h *host) func() { h.powerOff(); return h.powerOn }),
	onHost("step the wall clock of", func(h *host) func() { h.wall += time.Duration(h.rng.NormFloat64() * float64(h.wallStep)); return nil }),
	onHost("reboot", func(h *host) func() { h.reboot(); return nil }),
	onHost("shut down the daemon of", func(h *host) func() {
		if d := h.daemon; d != nil && d.control != nil {
			d.do(d.control.Leave)
		}
		return h.startDaemon
	}),
	onHost("disconnect the BMC of", func(h *host) func() { return counted(&h.bmc.unreachable) }),
	onHost("jam the BMC of", func(h *host) func() { return counted(&h.bmc.stuck) }),
	onHost("slow the BMC of", func(h *host) func() { return counted(&h.bmc.slow) }),
	onHost("delay the commands of the BMC of", func(h *host) func() {
		h.bmc.lateness = h.upTo(8 * h.tolerance())
		return counted(&h.bmc.late)
	}),
	onResource("break", func(r *resource) *int { return &r.broken }),
	onResource("wedge", func(r *resource) *int { return &r.unkillable }),
	giveOrder, giveOrder, reconfigure, loseState,
})

// brief are the faults that must change nothing if they are shorter than the tolerance.
var brief = append(blows()[:5], blackout, partition)

// ambush may strike a host in the middle of a step, which chance alone seldom does.
func (w *World) ambush(h *host) {
	if w.ambushes == 0 || !w.chance(0.4) {
		return
	}
	w.ambushes--
	t := w.tolerance()
	w.after(w.upTo(pick(w, []time.Duration{w.net.delay, w.speed.resource})), func() {
		w.quarry = h
		w.inflict(pick(w, blows()), pick(w, []time.Duration{w.upTo(t), t + w.upTo(2*t)}))
		w.quarry = nil
	})
}

// inflict begins a fault and ends it after d.
func (w *World) inflict(f fault, d time.Duration) {
	what, end := f(w)
	if what == "" {
		return
	}
	w.logf("FAULT %s, for %v", what, d.Round(time.Millisecond))
	w.calmAt = max(w.calmAt, w.now+d)
	if end != nil {
		w.after(d, func() {
			w.logf("OVER  %s", what)
			end()
		})
	}
}
