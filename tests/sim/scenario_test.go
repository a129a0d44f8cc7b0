package sim

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

const tolerance = 200 * time.Millisecond

// scene is web running on n1, with n2 and a witness. It is for the faults that
// must last, or come in one order, which seeds leave to chance.
type scene struct {
	*testing.T
	*World
	n1, n2 *host
}

// play runs the story with several timings. Without levels, each node has a BMC.
func play(t *testing.T, story func(scene), levels ...[]config.Device) {
	playWith(t, []string{"n1", "n2"}, []string{"w"}, story, levels)
}

func playWith(t *testing.T, nodes, witnesses []string, story func(scene), levels [][]config.Device) {
	for seed := range uint64(5) {
		c := Cluster(tolerance, nodes, witnesses)
		if levels != nil {
			c.Nodes[0].Levels, c.Nodes[1].Levels = levels, levels
		}
		AddService(c, "web").Prefer = []string{"n1"}
		var trace strings.Builder
		w := NewWorld(seed, c, &trace)
		s := scene{t, w, w.byName["n1"], w.byName["n2"]}
		w.Settle()
		s.expect("web starts on the node that it prefers", s.n1.resource("web").up)
		story(s)
		if w.Broken() != nil || t.Failed() {
			t.Fatalf("broken: %v\n%s", w.Broken(), &trace)
		}
	}
}

func (s scene) wait(tolerances int) { s.World.Run(time.Duration(tolerances) * tolerance) }

func (s scene) move(to *host) {
	s.n2.daemon.order(ledger.Move{Services: []string{"web"}, Node: to.name})
	s.wait(1)
}

func (s scene) expect(what string, holds bool) {
	s.Helper()
	if !holds {
		s.Errorf("at %v it is not so that %s", s.now, what)
	}
}

func (s scene) happened(kind ledger.EventKind) bool { return s.Reached["event: "+string(kind)] > 0 }

func (s scene) runsOnN2() bool { return s.n2.running && s.n2.resource("web").up }

func TestRebootedHolderNeedsANewToken(t *testing.T) {
	play(t, func(s scene) {
		token := s.state().Service("web").Token
		s.speed.boot = tolerance / 10
		s.n1.reboot()
		s.wait(3)
		s.expect("web has a new token", s.judge.tokens["web"].token > uint64(token))
	})
}

func TestHoldThatWasGivenUpIsNeverStartedAgain(t *testing.T) {
	play(t, func(s scene) {
		token := s.state().Service("web").Token
		_, heal := blackout(s.World)
		s.wait(3)
		heal()
		s.Settle()
		s.expect("web has a new token", s.judge.tokens["web"].token > uint64(token))
		s.expect("nobody was fenced", !s.happened(ledger.Fenced))
	})
}

func TestFailedStopLeadsToAFence(t *testing.T) {
	play(t, func(s scene) {
		s.n1.resource("web").unkillable++
		s.move(s.n2)
		s.wait(3)
		s.expect("n1 was fenced, and web has moved", s.happened(ledger.Fenced) && s.runsOnN2())
	})
}

func TestHolderWithAStalledDiskIsExpelledOnlyWhenItMustAct(t *testing.T) {
	play(t, func(s scene) {
		// A leader with a stalled disk would hold up the order itself.
		s.n1.killDaemon()
		s.World.Run(tolerance * 2 / 3)
		s.n1.startDaemon()
		s.wait(1)
		stall(s.n1)
		s.wait(10)
		s.expect("web is left alone", s.n1.resource("web").up)
		s.move(s.n2)
		s.wait(10)
		s.expect("n1 was expelled, and web has moved", s.happened(ledger.Expelled) && s.runsOnN2())
	})
}

func TestFrozenHolderIsNotReplacedUntilItReadsOff(t *testing.T) {
	play(t, func(s scene) {
		s.n1.bmc.stuck++
		s.n1.pause()
		s.wait(10)
		s.expect("the fence failed, and web waits", s.happened(ledger.FenceFailed) && !s.runsOnN2())
		s.n1.bmc.stuck--
		s.wait(30)
		s.expect("web has moved", s.runsOnN2())
	})
}

func TestAttemptThatNeverEndsIsTakenOver(t *testing.T) {
	playWith(t, names("n", 3), nil, func(s scene) {
		s.n1.bmc.login = time.Hour
		s.n1.crash()
		s.wait(3)
		s.n1.bmc.login = 0
		s.wait(20)
		s.expect("the first executor is given its time", !s.happened(ledger.Fenced))
		s.wait(40)
		s.expect("the next has fenced n1, and web runs", s.happened(ledger.Fenced) && s.state().Service("web").Hold.Running)
	}, nil)
}

func TestNodeThatCannotStopDoesNotRejoin(t *testing.T) {
	play(t, func(s scene) {
		s.n1.bmc.unreachable++
		s.n1.resource("web").unkillable++
		heal := isolate(s.n1)
		s.wait(3)
		heal()
		s.wait(5)
		s.expect("n1 stays condemned", s.state().Member("n1").Condemned())
	})
}

func TestNodeThatRejoinsDuringTheLoginKeepsItsPower(t *testing.T) {
	for name, executor := range map[string]func(*host) func(){"current": func(*host) func() { return nil }, "outdated": stall} {
		t.Run(name+" executor", func(t *testing.T) {
			play(t, func(s scene) {
				s.n1.bmc.login = 6 * tolerance
				boots, heal := s.n1.boots, isolate(s.n1)
				s.wait(2)
				executor(s.n2)
				// The witness must lead, for the ledger to move on without n2's disk.
				mend := s.sever(link{s.n2, s.n1}, link{s.n2, s.byName["w"]})
				heal()
				s.World.Run(tolerance * 3 / 4)
				mend()
				s.wait(8)
				s.expect("n1 was condemned, and has rejoined", s.happened(ledger.Condemned) && s.state().Member("n1").Up())
				s.expect("n1 kept its power", s.n1.boots == boots)
			})
		})
	}
}

func TestRestartedExecutorCatchesUpBeforeItSwitches(t *testing.T) {
	play(t, func(s scene) {
		s.n1.bmc.login = time.Hour
		boots, heal := s.n1.boots, isolate(s.n1)
		s.wait(2)
		resume, mend := stall(s.n2), s.sever(link{s.n2, s.n1}, link{s.n2, s.byName["w"]})
		heal()
		s.World.Run(tolerance * 3 / 4)
		s.expect("n1 has rejoined, and n2 does not know", s.state().Member("n1").Up() && s.n2.daemon.member.State().Member("n1").Condemned())
		s.n1.bmc.login = 0
		restart(s.n2)
		mend()
		s.wait(1)
		resume()
		s.wait(3)
		s.expect("n1 kept its power", s.n1.boots == boots)
	})
}

// outliveAPowerOff has n1 rejoin and give web up while its BMC sits on a power-off.
func (s scene) outliveAPowerOff() {
	s.n1.bmc.late, s.n1.bmc.lateness = 1, 12*tolerance
	heal := isolate(s.n1)
	s.wait(2)
	heal()
	s.wait(2)
	s.move(s.n2)
	s.wait(2)
	s.expect("the fence failed, and n1 has rejoined", s.happened(ledger.FenceFailed) && s.state().Member("n1").Up() && s.runsOnN2())
}

func TestNodeThatALatePowerOffHitsIsPoweredOnAgain(t *testing.T) {
	play(t, func(s scene) {
		s.config.Cluster.CheckInterval = time.Hour
		s.outliveAPowerOff()
		s.wait(15)
		s.expect("the power-off landed", s.Reached["late power-off"] == 1)
		s.expect("n1 is back", s.n1.running && s.state().Member("n1").Up())
	})
}

func TestIdleNodeStaysOffUnlessALatePowerOffMayBeTheCause(t *testing.T) {
	for name, story := range map[string]func(scene){
		"never fenced": func(s scene) { s.move(s.n2) },
		"sent no command": func(s scene) {
			s.n1.bmc.unreachable++
			s.outliveAPowerOff()
			s.n1.bmc.unreachable--
		},
		"to stay off": func(s scene) { s.config.Nodes[0].StayOff = true; s.outliveAPowerOff() },
		"powered on once": func(s scene) {
			s.outliveAPowerOff()
			s.wait(13)
		},
		"long ago": func(s scene) {
			s.outliveAPowerOff()
			s.n1.bmc.obeyed++ // the BMC forgets the command
			s.World.Run(s.config.Cluster.FenceWindow)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s scene) {
				story(s)
				s.expect("n1 is up", s.state().Member("n1").Up())
				s.n1.powerOff()
				s.wait(10)
				s.expect("n1 is left off", !s.n1.powered)
			})
		})
	}
}

func TestDeviceThatReadsOffWhileItsNodeAnswersConfirmsNothing(t *testing.T) {
	play(t, func(s scene) {
		s.n1.bmc.miswired = true
		s.n2.daemon.order(ledger.Fence{Target: "n1"})
		s.wait(10)
		s.expect("the fence failed", s.happened(ledger.FenceFailed) && !s.happened(ledger.Fenced))
	})
}

func TestWatchdogResetsAHolderThatCannotStopBeforeTheTakeover(t *testing.T) {
	play(t, func(s scene) {
		s.n1.resource("web").unkillable++
		isolate(s.n1)
		s.wait(20)
		s.expect("n1 was reset, and web has moved", s.Reached["watchdog reset"] > 0 && s.runsOnN2())
	}, watchdogLevel(3*tolerance))
}

func TestNothingStartsUnderAWatchdogThatWillNotArm(t *testing.T) {
	play(t, func(s scene) {
		s.n2.unarmable = true
		_, heal := blackout(s.World) // an idle node without a lease disarms
		s.wait(2)
		heal()
		s.wait(3)
		s.move(s.n2)
		s.wait(10)
		s.expect("web is back on n1", s.n1.resource("web").up)
	}, watchdogLevel(30*tolerance))
}

func TestLongerWatchdogTimeoutIsSetOnlyOnceItIsRecorded(t *testing.T) {
	const longer = 30 * tolerance
	play(t, func(s scene) {
		c := edited(s.config)
		c.Nodes[0].Levels = [][]config.Device{watchdogLevel(longer)}
		sealed := ledger.Seal(s.adopt(c).LedgerConfig(2, ""), keys[""])
		s.n2.daemon.order(ledger.Configure{Sealed: sealed, Consent: ed25519.Sign(keys[""], sealed.Body)})
		for range 1000 {
			s.World.Run(tolerance / 1000)
			s.expect("a fence would wait long enough", s.n1.watchdogTimeout <= s.state().Member("n1").Watchdog)
		}
		s.expect("the timeout is raised", s.n1.watchdogTimeout == longer)
	}, watchdogLevel(3*tolerance))
}
