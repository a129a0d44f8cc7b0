package sim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/node/control"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

// daemon is one run of picketd or picket-witness.
type daemon struct {
	*host
	member  *quorum.Member
	control *control.Controller // nil on a witness

	wakeAt     time.Duration // of the timer that counts; zero if none is set
	unsynced   []store.Write
	syncing    bool
	jobs       map[string]*job
	sessions   map[string]*session
	armedUnder control.WatchdogOrder
}

func (h *host) startDaemon() {
	if h.daemon != nil || !h.running {
		return
	}
	o := quorum.Options{
		Name: h.name, Run: h.random(), Saved: h.disk, Addresses: h.config.Addresses(),
		Applied: h.memory.Applied, LeaseUntil: h.lease, CompactEvery: h.speed.compactEvery,
	}
	if h.disk.Snapshot == nil && !h.witness {
		founding := ledger.Seal(h.models[h.config.Text].LedgerConfig(1, ""), keys[""])
		o.Founding, o.Digest = &founding, h.config.Digest
	}
	member, err := quorum.NewMember(h.clock(), o)
	if err != nil {
		h.judge.breaks("%s cannot open its state: %v", h.name, err)
		return
	}
	d := &daemon{host: h, member: member, jobs: map[string]*job{}, sessions: map[string]*session{}}
	if !h.witness {
		d.control = control.New(control.Options{
			Member: member, Memory: copyOf(h.memory), NewBoot: h.random(), Inherited: slices.Sorted(maps.Keys(h.resources)),
			Load:     func(c ledger.Config) (*plan.Model, error) { return h.models[c.Document], nil },
			Deadline: func(*plan.Model, string) time.Duration { return h.deviceDeadline() },
		})
	}
	h.daemon = d
	d.do(func() {})
}

func copyOf(m control.Memory) control.Memory {
	m.GivenUp = maps.Clone(m.GivenUp)
	return m
}

// killDaemon loses the writes that were not synced, except some of the oldest.
func (h *host) killDaemon() {
	d := h.daemon
	if d == nil {
		return
	}
	h.daemon = nil
	for _, w := range d.unsynced[:h.rng.IntN(len(d.unsynced)+1)] {
		if h.stalls == 0 {
			h.disk = h.disk.With(w)
		}
	}
	if h.watchdog != 0 { // as the kernel does on close
		h.feedWatchdog(h.watchdogTimeout)
	}
}

// do runs f in the daemon, if it still lives and once it is not paused, and then steps it.
func (d *daemon) do(f func()) {
	switch {
	case d.daemon != d:
	case d.pauses > 0:
		d.held = append(d.held, func() { d.do(f) })
	default:
		f()
		d.step()
	}
}

// later is do after a delay.
func (d *daemon) later(delay time.Duration, f func()) { d.after(delay, func() { d.do(f) }) }

func (d *daemon) step() {
	now := d.clock()
	d.member.SetWall(now, time.Unix(0, int64(d.now+d.wall)))
	var next clock.Instant
	if d.control == nil {
		next = d.member.Step(now)
	} else {
		next = d.control.Step(now)
		d.obey(d.control.Flush())
	}
	d.lease = d.member.LeaseUntil()
	out := d.member.Flush()
	for _, p := range out.Packets {
		d.transmit(d.host, p)
	}
	for _, r := range out.Results {
		if r.Err != nil {
			d.logf("%s: order refused: %v", d.name, r.Err)
		}
	}
	d.unsynced = append(d.unsynced, out.Writes...)
	d.sync()
	d.judge.look(d)

	if d.control != nil && d.control.Left() {
		d.logf("%s: daemon exits", d.name)
		d.killDaemon()
	} else if next != clock.Never {
		d.wake(d.now + max(d.until(next), time.Microsecond))
	}
}

// wake sets the timer, unless an earlier one will do.
func (d *daemon) wake(at time.Duration) {
	if d.wakeAt != 0 && d.wakeAt <= at {
		return
	}
	d.wakeAt = at
	d.after(at-d.now, func() {
		if d.wakeAt == at {
			d.do(func() { d.wakeAt = 0 })
		}
	})
}

func (d *daemon) sync() {
	if d.syncing || len(d.unsynced) == 0 {
		return
	}
	d.syncing = true
	n, delay := len(d.unsynced), time.Duration(0)
	if slices.ContainsFunc(d.unsynced, func(w store.Write) bool { return !w.Empty() }) {
		delay = d.upTo(d.speed.disk)
	}
	var finish func()
	finish = func() {
		if d.stalls > 0 && delay > 0 {
			d.later(d.tolerance()/8, finish)
			return
		}
		for _, w := range d.unsynced[:n] {
			if w.Replace {
				d.Reached["snapshot from the leader"]++
			}
			if !w.Empty() {
				d.disk = d.disk.With(w)
			}
		}
		d.unsynced, d.syncing = d.unsynced[n:], false
		d.member.Stored(d.clock(), n)
	}
	d.later(delay, finish)
}

func (d *daemon) leased() bool { return d.clock() < d.member.LeaseUntil() }

func (d *daemon) obey(out control.Output) {
	if out.Memory != nil {
		d.memory = copyOf(*out.Memory)
	}
	for _, order := range out.Power {
		d.switchPower(order)
	}
	for _, g := range out.Goals {
		d.setGoal(g)
	}
	for _, name := range out.Checks {
		d.checkDevices(name)
	}
	switch order := d.control.Watchdog(); {
	case order.Need == control.Disarm:
		d.watchdog = 0
	case order.Need == control.Feed && (d.watchdog != 0 || !d.unarmable):
		timeout := cmp.Or(order.Timeout, d.watchdogTimeout)
		if d.feedWatchdog(timeout); d.armedUnder != order {
			d.armedUnder = order
			d.later(0, func() { d.control.Armed(timeout, order.Disarms) })
		}
	}
}

// order gives an operator's command through this daemon.
func (d *daemon) order(op ledger.Order) {
	d.do(func() {
		if s := d.member.State(); s != nil {
			d.member.Order(d.clock(), op, s.Orders)
		}
	})
}
