package lab

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"
)

// LoseEverywhere drops a random percentage of all frames on the Links, until Heal.
func (l *Lab) LoseEverywhere(percent int) { l.drop(nil, percent, flow{}) }

// Jitter carries each frame that h sends on the Links past the switch, after a
// random time between least and most, so that frames also overtake one another.
// Other faults do not drop those frames, and they reach only the boots that are
// under way now. It ends with stop and Heal.
func (l *Lab) Jitter(h *Host, least, most time.Duration) (stop func()) {
	h.note(fmt.Sprintf("sends %v to %v late", least, most))
	var all []*os.File
	for _, n := range l.Links() {
		from := h.tapIfUp(n)
		if from == nil {
			continue
		}
		var to []*os.File
		for _, other := range l.Hosts() {
			if other == h {
				continue
			}
			if tap := other.tapIfUp(n); tap != nil {
				to = append(to, tap)
			}
		}
		all = append(append(all, from), to...)
		go readFrames(from, func(frame []byte) {
			time.AfterFunc(least+rand.N(most-least+1), func() {
				for _, tap := range to {
					_, _ = tap.Write(frame) // lost, if that host has died
				}
			})
		})
	}
	l.drop(nil, 100, flow{from: h})
	return func() {
		for _, tap := range all {
			tap.Close()
		}
	}
}

// Record keeps the frames that h sends on n from now on. Each call of replay
// delivers those so far to another host, as if they had just been sent.
func (h *Host) Record(n Network) (replay func(to *Host) (frames int), err error) {
	from := h.tapIfUp(n)
	if from == nil {
		return nil, fmt.Errorf("host %s is down, or not on %s", h.Name, n)
	}
	h.lab.Defer(func() { from.Close() })
	var mu sync.Mutex
	var recorded [][]byte
	go readFrames(from, func(frame []byte) {
		mu.Lock()
		defer mu.Unlock()
		recorded = append(recorded, frame)
	})
	return func(to *Host) (frames int) {
		tap := to.tapIfUp(n)
		if tap == nil {
			return 0
		}
		defer tap.Close()
		mu.Lock()
		sofar := recorded
		mu.Unlock()
		for _, frame := range sofar {
			if _, err := tap.Write(frame); err == nil {
				frames++
			}
		}
		return frames
	}, nil
}
