package sim

import (
	"time"

	"github.com/picket-ha/picket/internal/node/control"
)

// bmc counts the faults of a host's fence device.
type bmc struct {
	unreachable, stuck, slow int
}

// session ends when the controller drops it.
type session struct{ dropped bool }

func (w *World) deviceDeadline() time.Duration { return 3 * w.tolerance() }

func (h *host) deviceTime() time.Duration {
	if h.bmc.slow > 0 {
		return h.upTo(h.deviceDeadline() / 3)
	}
	return h.upTo(h.speed.device)
}

// switchPower logs in, sends the command and reads the power back. Each takes
// time, and the command arrives even if its sender has died since.
func (d *daemon) switchPower(order control.PowerOrder) {
	s, target := d.sessions[order.Target], d.byName[order.Target]
	if order.Action == control.Drop && s != nil {
		s.dropped = true
		delete(d.sessions, order.Target)
	}
	if order.Action != control.Off && order.Action != control.On {
		return
	}
	if s == nil {
		s = &session{}
		d.sessions[order.Target] = s
	}
	end := func(done bool, answer string) {
		d.control.PowerEnded(d.clock(), control.PowerResult{Target: order.Target, Done: done, Answer: answer})
	}
	model, _ := d.control.Model()
	levels, _ := model.Devices(order.Target)
	on := order.Action == control.On
	d.later(target.deviceTime(), func() {
		switch {
		case len(levels) == 0:
			end(false, "it has no fence device")
			return
		case s.dropped || !d.leased():
			end(false, "called off")
			return
		case target.bmc.unreachable > 0:
			d.later(target.deviceTime(), func() { end(false, "the BMC is unreachable") })
			return
		}
		d.judge.commands(d, target, on)
		d.after(target.deviceTime(), func() {
			target.obeyBMC(on, d.name)
			d.after(target.deviceTime(), func() {
				powered := target.powered
				d.do(func() {
					end(powered == on, map[bool]string{true: "the BMC reads on", false: "the BMC reads off"}[powered])
				})
			})
		})
	})
}

func (h *host) obeyBMC(on bool, by string) {
	switch {
	case on:
		h.powerOn()
	case h.bmc.stuck == 0:
		h.logf("%s is powered off by %s", h.name, by)
		h.powerOff()
	}
}

func (d *daemon) checkDevices(name string) {
	target := d.byName[name]
	model, _ := d.control.Model()
	levels, _ := model.Devices(name)
	d.after(target.deviceTime(), func() {
		var results []control.CheckResult
		for _, level := range levels {
			r := control.CheckResult{Device: level[0].Digest, Label: "bmc", On: target.powered, Off: !target.powered}
			if target.bmc.unreachable > 0 {
				r.Problem, r.On, r.Off = "the BMC is unreachable", false, false
			}
			results = append(results, r)
		}
		d.later(target.deviceTime(), func() { d.control.Checked(d.clock(), name, results) })
	})
}
