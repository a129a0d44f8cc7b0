package chaos

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

// fault breaks something about a victim, whatever state that is in. It returns
// what mends it, or nil.
type fault struct {
	name   string
	inject func(s *storm, victim *lab.Host) (lift func())
}

var simpleFaults = []fault{
	{"power loss", (*storm).cutPower},
	{"power loss of all", func(s *storm, _ *lab.Host) func() { return s.toAll((*storm).cutPower) }},
	{"crash", (*storm).crash},
	{"freeze", (*storm).freeze},
	{"daemon frozen", func(s *storm, h *lab.Host) func() {
		s.signal(h, syscall.SIGSTOP)
		return func() { s.signal(h, syscall.SIGCONT) }
	}},
	{"daemon killed", func(s *storm, h *lab.Host) func() { s.restart(h); return nil }},
	{"service killed", func(s *storm, _ *lab.Host) func() {
		s.try(s.holder.Host, "sh", "-c", `kill -KILL "$(cat /run/echo.pid)"`)
		return nil
	}},

	{"isolation", (*storm).isolate},
	{"isolation of all", func(s *storm, _ *lab.Host) func() { return s.toAll((*storm).isolate) }},
	{"isolation, BMCs too", func(s *storm, h *lab.Host) func() {
		s.Lab.Isolate(h, lab.Management)
		return s.isolate(h)
	}},
	{"cables pulled", func(s *storm, h *lab.Host) func() { h.Unplug(); return s.unheard(h) }},
	{"one link lost", func(s *storm, h *lab.Host) func() { s.Lab.Isolate(h, pick(s, s.Lab.Links())); return s.heal }},
	{"pair cut", func(s *storm, h *lab.Host) func() { s.Lab.Cut(h, pick(s, s.others(h))); return s.heal }},
	{"mute", func(s *storm, h *lab.Host) func() {
		s.cutWhere(func(from, _ *lab.Host) bool { return from == h })
		return s.unheard(h)
	}},
	{"deaf", func(s *storm, h *lab.Host) func() {
		return s.cutWhere(func(_, to *lab.Host) bool { return to == h })
	}},
	{"split", func(s *storm, h *lab.Host) func() {
		side := []*lab.Host{h, s.victim()}
		return s.cutWhere(func(from, to *lab.Host) bool { return slices.Contains(side, from) != slices.Contains(side, to) })
	}},
	{"random one-way cuts", func(s *storm, _ *lab.Host) func() {
		return s.cutWhere(func(_, _ *lab.Host) bool { return s.random.IntN(5) < 2 })
	}},
	{"flapping", func(s *storm, h *lab.Host) func() {
		for range 3 {
			heal := s.isolate(h)
			s.sleepUpTo(3 * stormTolerance / 2)
			heal()
			s.sleepUpTo(stormTolerance / 4)
		}
		return nil
	}},
	{"loss", func(s *storm, h *lab.Host) func() { s.Lab.Lose(h, 10+s.random.IntN(85)); return s.heal }},
	{"delay", func(s *storm, h *lab.Host) func() {
		delay := s.upTo(3 * stormTolerance / 2)
		return s.delay(h, delay, delay)
	}},
	{"jitter", func(s *storm, h *lab.Host) func() { return s.delay(h, 0, s.upTo(3*stormTolerance)) }},

	{"CPU pressure", func(_ *storm, h *lab.Host) func() { return h.BurnCPU(2) }},
	{"memory pressure", func(_ *storm, h *lab.Host) func() { return h.ChurnMemory(64) }},

	{"kill during a move", func(s *storm, h *lab.Host) func() {
		s.moveDuring(func() { s.sleepUpTo(50 * time.Millisecond); s.restart(h) })
		return nil
	}},
	{"power loss during a move", func(s *storm, h *lab.Host) (lift func()) {
		s.moveDuring(func() { s.sleepUpTo(50 * time.Millisecond); lift = s.cutPower(h) })
		return lift
	}},
	{"kill during a fence", func(s *storm, _ *lab.Host) func() {
		return s.duringFence(func() func() { return s.toAll(func(s *storm, h *lab.Host) func() { s.restart(h); return nil }) })
	}},
	{"power loss during a fence", func(s *storm, _ *lab.Host) func() {
		return s.duringFence(func() func() { return s.cutPower(s.victimBesides(s.holder.Host)) })
	}},

	{"BMC unreachable", func(s *storm, _ *lab.Host) func() {
		return s.failWith(func(b *bmc.BMC, broken bool) { b.SetReachable(!broken) })
	}},
	{"BMC stuck on", func(s *storm, _ *lab.Host) func() { return s.failWith((*bmc.BMC).SetStuckOn) }},
	{"BMC slow", func(s *storm, _ *lab.Host) func() {
		return s.failWith(func(b *bmc.BMC, broken bool) {
			if b.SetLoginTime(0); broken {
				b.SetLoginTime(s.upTo(3 * time.Second))
			}
		})
	}},
	{"BMC lossy", func(s *storm, _ *lab.Host) func() {
		s.Lab.Lose(s.holder.BMC.Host, 30, lab.Management)
		return inTurn(s.loseHolder(), s.heal)
	}},
	{"BMC restarted", func(s *storm, _ *lab.Host) func() {
		lift := s.loseHolder()
		s.sleepUpTo(3 * stormTolerance / 2)
		s.Must(s.holder.BMC.SetPassword(s.Ctx(), bmc.Password))
		return lift
	}},
}

// diskFaults come with a move, since an idle cluster writes nothing.
var diskFaults = []fault{
	{"disk full", func(s *storm, h *lab.Host) func() {
		free := s.volumes[h].Fill()
		s.moveDuring(func() {})
		return free
	}},
	{"disk frozen", func(s *storm, h *lab.Host) func() {
		s.volumes[h].Freeze()
		s.moveDuring(func() {})
		return s.volumes[h].Thaw
	}},
}

var severalAtOnce = fault{"several at once", func(s *storm, _ *lab.Host) func() {
	var lifts []func()
	for range 2 + s.random.IntN(3) {
		lifts = append(lifts, s.inject(pick(s, s.kinds)))
		s.sleepUpTo(stormTolerance)
	}
	s.random.Shuffle(len(lifts), func(i, j int) { lifts[i], lifts[j] = lifts[j], lifts[i] })
	return func() {
		for _, lift := range lifts {
			inTurn(lift)()
			s.sleepUpTo(stormTolerance / 2)
		}
	}
}}

func inTurn(lifts ...func()) func() {
	return func() {
		for _, lift := range lifts {
			if lift != nil {
				lift()
			}
		}
	}
}

func (s *storm) toAll(inject func(*storm, *lab.Host) func()) func() {
	var lifts []func()
	for _, h := range s.exposed {
		lifts = append(lifts, inject(s, h))
	}
	return inTurn(lifts...)
}

func (s *storm) cutPower(h *lab.Host) func() {
	from := time.Now()
	h.PowerOff()
	s.cuts = append(s.cuts, cut{h.Name, from, time.Now()})
	return h.PowerOn
}

// crash is lifted as by the reboot after a kernel panic, unless a fence came first.
func (s *storm) crash(h *lab.Host) func() {
	h.Freeze() // so that it cannot stop between the look and the crash
	s.silenced(h, true)
	h.Crash()
	return func() {
		if h.Powered() && h.Process(daemonOf(s.Cluster, h)) == nil {
			s.cutPower(h)()
		}
	}
}

func (s *storm) freeze(h *lab.Host) func() {
	h.Freeze()
	return h.Thaw
}

func (s *storm) signal(h *lab.Host, sig syscall.Signal) {
	if daemon := h.Process(daemonOf(s.Cluster, h)); daemon != nil {
		daemon.Signal(sig)
	}
}

func (s *storm) restart(h *lab.Host) {
	if v := s.volumes[h]; v != nil {
		v.Thaw() // or the old daemon might never end
	}
	_ = h.Restart(daemonOf(s.Cluster, h)) // fails only on a host that is down
}

func (s *storm) isolate(h *lab.Host) func() {
	s.Lab.Isolate(h)
	return s.unheard(h)
}

// unheard follows a network fault that lets nothing out of h.
func (s *storm) unheard(h *lab.Host) func() {
	if s.delays == 0 {
		s.silenced(h, false)
	}
	return s.heal
}

func (s *storm) heal() {
	s.endSilences()
	s.Lab.Heal()
}

// cutWhere cuts the chosen directions, except between two members that are spared.
func (s *storm) cutWhere(chosen func(from, to *lab.Host) bool) func() {
	for _, from := range s.Members() {
		for _, to := range s.others(from) {
			if (slices.Contains(s.exposed, from) || slices.Contains(s.exposed, to)) && chosen(from, to) {
				s.Lab.CutOneWay(from, to)
			}
		}
	}
	return s.heal
}

// delay carries frames past every cut, so no host is known to be silent meanwhile.
func (s *storm) delay(h *lab.Host, least, most time.Duration) func() {
	s.endSilences()
	s.delays++
	return inTurn(s.heal, s.Lab.Jitter(h, least, most), func() { s.delays-- })
}

// try runs a command that other faults may well keep from working.
func (s *storm) try(h *lab.Host, argv ...string) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*stormTolerance)
	defer cancel()
	_, _ = h.Run(ctx, argv...)
}

// moveDuring asks for a move, and calls f once the address has left the holder.
func (s *storm) moveDuring(f func()) {
	to := pick(s, slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool { return n == s.holder }))
	order, err := to.Start(lab.Program{Argv: []string{cluster.Command, "move", "web", to.Name}})
	if err == nil {
		defer order.Kill()
		s.briefly(func() bool { return !slices.Contains(s.Lab.Holders(s.VIP), s.holder.Host) })
	}
	f()
}

// loseHolder does to the holder something that calls for a fence.
func (s *storm) loseHolder() func() {
	return pick(s, []func(*lab.Host) func(){s.crash, s.freeze, s.isolate})(s.holder.Host)
}

// duringFence calls inject as the holder's power goes off.
func (s *storm) duringFence(inject func() func()) func() {
	lift := s.loseHolder()
	s.briefly(func() bool { return !s.holder.Powered() })
	s.sleepUpTo(10 * time.Millisecond)
	return inTurn(lift, inject())
}

// failWith loses the holder while its BMC is broken, and mends the BMC first.
func (s *storm) failWith(set func(b *bmc.BMC, broken bool)) func() {
	b := s.holder.BMC
	set(b, true)
	lift := s.loseHolder()
	time.Sleep(stormTolerance)
	return inTurn(func() { set(b, false); s.sleepUpTo(2 * stormTolerance) }, lift)
}

// briefly waits for a step that other faults may keep from ever coming.
func (s *storm) briefly(reached func() bool) {
	for limit := time.Now().Add(3 * stormTolerance); !reached() && time.Now().Before(limit); {
		time.Sleep(2 * time.Millisecond)
	}
}
