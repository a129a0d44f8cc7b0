package node

import (
	"sync/atomic"
	"time"

	"github.com/picket-ha/picket/agents/watchdog"
	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/node/control"
)

// feedEvery is short against any timeout, so that a pause within the tolerance
// starts from a freshly fed watchdog.
const feedEvery = 200 * time.Millisecond

// watchdogFeeder tends the node's own watchdog, off the loop, since some drivers
// take their time.
type watchdogFeeder struct {
	order   atomic.Pointer[control.WatchdogOrder]
	told    *control.WatchdogOrder // the order that the controller was last told armed under
	asked   time.Duration          // the timeout that the device was last given
	trouble atomic.Pointer[string]
	changed chan struct{}
	device  *watchdog.Watchdog
}

func (w *watchdogFeeder) want(order control.WatchdogOrder) {
	if order != *w.order.Load() {
		w.order.Store(&order)
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

func (w *watchdogFeeder) start(n *node) {
	w.changed = make(chan struct{}, 1)
	w.order.Store(&control.WatchdogOrder{Need: control.Starve})
	n.helpers.Go(func() {
		for n.ctx.Err() == nil {
			var again <-chan time.Time
			if w.tend(n) {
				again = time.After(feedEvery)
			}
			select {
			case <-n.ctx.Done():
			case <-w.changed:
			case <-again:
			}
		}
		if w.tend(n); w.device != nil {
			w.device.Abandon()
		}
	})
}

// tend does what is needed, and reports whether that must be repeated.
func (w *watchdogFeeder) tend(n *node) bool {
	var err error
	order := w.order.Load()
	switch need := order.Need; {
	case need == control.Feed && clock.Now() >= n.leaseUntil():
		return true
	case need == control.Feed && w.device != nil:
		if err = w.device.Feed(); err == nil && order.Timeout != 0 && order.Timeout != w.asked {
			if err = w.device.SetTimeout(order.Timeout); err == nil {
				w.asked = order.Timeout
			}
		}
	case need == control.Feed:
		err = w.arm(n, order.Timeout)
	case need == control.Disarm && w.device != nil:
		err, w.device = w.device.Disarm(), nil
		w.report(n, err)
		return false
	default:
		return false
	}
	if err == nil && w.device != nil && w.told != order {
		w.told = order
		timeout := w.device.Timeout()
		n.loop.Do(func(clock.Instant) { n.control.Armed(timeout, order.Disarms) })
	}
	w.report(n, err)
	return true
}

func (w *watchdogFeeder) arm(n *node, timeout time.Duration) error {
	m := n.model.Load()
	if m == nil {
		return nil
	}
	_, configured := m.Devices(n.name)
	if configured == nil {
		return nil
	}
	device, err := watchdog.Arm(configured.Values.String("device"), timeout)
	if err == nil {
		w.device, w.asked = device, timeout
	}
	return err
}

func (w *watchdogFeeder) report(n *node, err error) {
	if err == nil {
		w.trouble.Store(nil)
	} else if w.trouble.Swap(new("its watchdog fails: "+err.Error())) == nil {
		n.log.Error("the watchdog fails", "error", err)
	}
}
