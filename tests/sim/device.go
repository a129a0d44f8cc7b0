package sim

import (
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/node/control"
)

// bmc counts the faults of a host's fence device.
type bmc struct {
	unreachable, stuck, slow int
	late                     int           // it carries a power-off out after its sender has given up
	lateness                 time.Duration // by how much
	obeyed                   int           // counts the power-offs carried out, which overtake late ones
	login                    time.Duration // on top of its usual time
	miswired                 bool          // it switches, and reads, some other machine
}

// session ends when the controller drops it. A halted one sends no commands.
type session struct{ dropped, halted bool }

func (w *World) deviceDeadline() time.Duration { return 7 * w.tolerance() }

func (h *host) deviceTime() time.Duration {
	if h.bmc.slow > 0 {
		return h.upTo(h.tolerance())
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
	if s != nil {
		s.halted = order.Action == control.Halt
	}
	if order.Action != control.Off && order.Action != control.On {
		return
	}
	if s == nil {
		s = &session{}
		d.sessions[order.Target] = s
	}
	model, _ := d.control.Model()
	levels, _ := model.Devices(order.Target)
	attempt{d, s, target, order.Action == control.On, false}.try(levels, "it has no fence device")
}

// attempt is one pass over a host's levels.
type attempt struct {
	*daemon
	session *session
	target  *host
	on      bool
	sent    bool
}

func (a attempt) end(done bool, answer string) {
	a.control.PowerEnded(a.clock(), control.PowerResult{Target: a.target.name, Done: done, Sent: a.sent, Answer: answer})
}

// try takes the first of the levels, and the next if that fails. Only a BMC has faults.
func (a attempt) try(levels [][]config.Device, lastAnswer string) {
	target := a.target
	a.later(target.deviceTime()+target.bmc.login, func() {
		switch {
		case len(levels) == 0:
			a.end(false, lastAnswer)
			return
		case a.session.dropped || a.session.halted || !a.leased():
			a.end(false, "called off")
			return
		}
		faulty := levels[0][0].Agent == "ipmi"
		if !faulty {
			a.Reached["second level"]++
		} else if target.bmc.unreachable > 0 {
			a.try(levels[1:], "the BMC is unreachable")
			return
		}
		if a.sent = true; faulty && target.bmc.miswired {
			a.read(a.on, levels[1:])
			return
		}
		a.judge.commands(a.daemon, target, a.on)
		a.after(target.deviceTime(), func() {
			switch obeyed := target.bmc.obeyed; {
			case a.on:
				target.powerOn()
			case faulty && target.bmc.stuck > 0:
			case faulty && target.bmc.late > 0:
				a.after(target.bmc.lateness, func() {
					if target.bmc.obeyed == obeyed {
						a.Reached["late power-off"]++
						a.cutPower()
					}
				})
			default:
				a.cutPower()
			}
			a.after(target.deviceTime(), func() { a.read(target.powered, levels[1:]) })
		})
	})
}

func (a attempt) cutPower() {
	a.logf("%s is powered off by %s", a.target.name, a.name)
	a.target.bmc.obeyed++
	a.target.powerOff()
}

func (a attempt) read(powered bool, rest [][]config.Device) {
	answer := map[bool]string{true: "it reads on", false: "it reads off"}[powered]
	a.do(func() {
		if powered == a.on && !a.session.dropped {
			a.end(true, answer)
		} else {
			a.try(rest, answer)
		}
	})
}

func (d *daemon) checkDevices(name string) {
	target := d.byName[name]
	model, _ := d.control.Model()
	levels, _ := model.Devices(name)
	d.after(target.deviceTime(), func() {
		var results []control.CheckResult
		for _, level := range levels {
			r := control.CheckResult{Device: level[0].Digest, Label: "bmc", On: target.powered, Off: !target.powered}
			if target.bmc.unreachable > 0 && level[0].Agent == "ipmi" {
				r.Problem, r.On, r.Off = "the BMC is unreachable", false, false
			}
			results = append(results, r)
		}
		d.later(target.deviceTime(), func() { d.control.Checked(d.clock(), name, results) })
	})
}
