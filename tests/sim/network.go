package sim

import (
	"time"

	"github.com/picket-ha/picket/quorum"
)

type link struct{ from, to *host }

// network loses, delays, reorders and repeats packets.
type network struct {
	cut   map[link]int // how many faults cut each direction
	delay time.Duration
	// Chances for each packet. A straggler takes up to several tolerances.
	loss, duplicate, straggler float64
}

func (w *World) transmit(from *host, p quorum.Packet) {
	n, to := &w.net, w.byName[p.To]
	if to == nil || len(n.cut) > 0 && n.cut[link{from, to}] > 0 || w.chance(n.loss) {
		return
	}
	for once := true; once || w.chance(n.duplicate); once = false {
		delay := n.delay/2 + w.upTo(n.delay/2)
		if w.chance(n.straggler) {
			delay = w.upTo(4 * w.tolerance())
		}
		w.queue.push(event{at: w.now + delay, to: to, envelope: p.Envelope})
	}
}

func (h *host) receive(e *quorum.Envelope) {
	switch d := h.daemon; {
	case d == nil:
	case h.pauses > 0:
		h.held = append(h.held, func() { h.receive(e) })
	default:
		d.member.Receive(h.clock(), e)
		d.step()
	}
}

// sever cuts the links, and returns what mends them.
func (w *World) sever(links ...link) (mend func()) {
	for _, l := range links {
		w.net.cut[l]++
	}
	return func() {
		for _, l := range links {
			if w.net.cut[l]--; w.net.cut[l] == 0 {
				delete(w.net.cut, l)
			}
		}
	}
}

// linksWhere returns every direction between two hosts that satisfies f.
func (w *World) linksWhere(f func(from, to *host) bool) []link {
	var links []link
	for _, from := range w.hosts {
		for _, to := range w.hosts {
			if from != to && f(from, to) {
				links = append(links, link{from, to})
			}
		}
	}
	return links
}

func (w *World) isolate(h *host) (mend func()) {
	return w.sever(w.linksWhere(func(from, to *host) bool { return from == h || to == h })...)
}

// connected reports whether two running hosts can replicate.
func (w *World) connected(a, b *host) bool {
	return a.running && b.running && a.pauses == 0 && b.pauses == 0 && w.net.cut[link{a, b}] == 0 && w.net.cut[link{b, a}] == 0
}
