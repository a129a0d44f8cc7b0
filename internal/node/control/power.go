package control

import (
	"fmt"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// PowerAction is something to do with a node's fence devices.
type PowerAction int

// The power actions. Off and On are each answered by one PowerResult.
const (
	Prepare PowerAction = iota + 1 // log in, and only read
	Off
	On
	Halt // send no further command, but see what those that were sent come to
	Drop // send no further command, and log out
)

// PowerOrder is a PowerAction for one node.
type PowerOrder struct {
	Target string
	Action PowerAction
}

// PowerResult is how an Off or an On ended.
type PowerResult struct {
	Target  string
	Done    bool     // for Off: confirmed by a reading
	Sent    bool     // a command may have gone out
	Answer  string   // what the devices said
	Devices []string // the digests of those that confirmed
}

const (
	retryLimit = 5 * time.Second
	// takeoverWait bounds, in tolerances, how long a power-on waits for the takeover.
	takeoverWait = 10
)

// target is this node's dealings with another node's devices.
type target struct {
	open    bool         // its devices may be logged in to
	attempt ledger.Power // the last one begun
	found   ledger.Power // the one that an earlier daemon may have begun
	running bool
	halted  bool
	result  *PowerResult
	ended   clock.Instant
	doubted bool // it was heard shortly before it read off

	offered ledger.Power // the last turn that was ready to begin
	known   ledger.Index // the furthest that any peer's ledger was then

	holds     bool
	suspected bool
	reachable bool
	checks    checks
}

func (c *Controller) target(name string) *target {
	t := c.targets[name]
	if t == nil {
		t = &target{}
		c.targets[name] = t
	}
	return t
}

// PowerEnded takes the result of an Off or an On.
func (c *Controller) PowerEnded(now clock.Instant, r PowerResult) {
	t := c.target(r.Target)
	t.running, t.result, t.ended, c.dirty = false, &r, now, true
	t.doubted = c.Member.Contact(now, r.Target).Reachable
	if !r.Done {
		t.checks.next = now // its last check no longer tells the truth
	}
}

// watchPeers notes the changes in what is heard that call for a derivation, and
// returns when the next may come about by silence alone.
func (c *Controller) watchPeers() clock.Instant {
	next := clock.Never
	timing := c.Member.Timing()
	for _, m := range c.state.Members {
		if m.Name == c.name {
			continue
		}
		t, contact := c.target(m.Name), c.Member.Contact(c.now, m.Name)
		suspectAt := contact.Heard.Add(max(timing.Interval(false), 3*timing.Interval(true)))
		suspected := t.holds && c.now >= suspectAt
		if t.holds && !suspected {
			next = min(next, suspectAt)
		}
		// Caches may have learned of another holder while the network was split.
		c.out.Announce = c.out.Announce || contact.Reachable && !t.reachable
		c.dirty = c.dirty || suspected != t.suspected || contact.Reachable != t.reachable || t.checks.answered(contact)
		t.suspected, t.reachable = suspected, contact.Reachable
	}
	return next
}

// powerOps switches the power that this node is to switch, and returns the outcomes.
func (c *Controller) powerOps() []ledger.Op {
	var ops []ledger.Op
	for _, m := range c.state.Members {
		if m == c.self || m.Witness {
			continue
		}
		t := c.target(m.Name)
		reset := c.resetByWatchdog(m)
		var op ledger.Op
		if m.Power.Executor == c.name {
			op = c.execute(m, t, reset)
		} else {
			op = c.standBy(m, t)
		}
		if op != nil {
			ops = append(ops, op)
		}
	}
	return ops
}

// standBy prepares for a fence that would fall to this node, and ends another
// node's turn that is overdue.
func (c *Controller) standBy(m *ledger.Member, t *target) ledger.Op {
	t.attempt = ledger.Power{}
	expected := !m.Condemned() && (t.suspected || m.Expelled()) && c.leased && c.firstNode(m.Name) == c.name
	if !expected || t.running {
		c.dropPower(m.Name, t)
	} else if !t.open {
		t.open = true
		c.out.Power = append(c.out.Power, PowerOrder{m.Name, Prepare})
	}
	if !m.Switching() {
		return nil
	}
	limit := 2*c.Deadline(c.model, m.Name) + retryLimit + (takeoverWait+2)*c.tolerance()
	if c.lasted(limit, "turn", fmt.Sprint(m.Name, m.Power), 0) {
		return ledger.EndTurn{Target: m.Name, Power: m.Power, Answer: m.Power.Executor + " did not finish its attempt in time"}
	}
	return nil
}

// firstNode returns the first node by name, other than except, that is heard and not condemned.
func (c *Controller) firstNode(except string) string {
	for _, m := range c.state.Members {
		if m.Name != except && !m.Witness && !m.Condemned() && (m == c.self || c.target(m.Name).reachable) {
			return m.Name
		}
	}
	return ""
}

func (c *Controller) dropPower(name string, t *target) {
	if t.open {
		t.open = false
		c.out.Power = append(c.out.Power, PowerOrder{name, Drop})
	}
}

// execute takes this node's turn at another's power.
func (c *Controller) execute(m *ledger.Member, t *target, reset bool) ledger.Op {
	end := ledger.EndTurn{Target: m.Name, Power: m.Power}
	wanted, begun := c.state.PowerWanted(m), t.attempt == m.Power
	end.Unsent = m.Power != t.found && (!begun || !t.running && !t.result.Sent)
	allowed := wanted && c.leased && !c.lagging
	if t.running && !begun {
		c.dropPower(m.Name, t)
	} else if t.running && !allowed && !t.halted {
		t.halted = true
		c.out.Power = append(c.out.Power, PowerOrder{m.Name, Halt})
	}
	readOff := begun && !t.running && t.result.Done && !m.Power.On
	switch {
	case reset && wanted && !m.Power.On:
		evidence := fmt.Sprintf("its watchdog, armed with a timeout of %v, has gone unfed for %v since the verdict", m.Watchdog, watchdogWait(m.Watchdog))
		return ledger.Confirm{Target: m.Name, Verdict: m.Verdict.Number, Evidence: evidence, Reset: true}
	case t.running:
		return nil
	case readOff && m.Power.Verdict == m.Verdict.Number && !m.Verdict.Fenced:
		return c.confirm(m, t)
	case readOff:
		end.Done, end.Answer, end.StayOff = true, t.result.Answer, c.stayOff(m)
		return end
	case begun:
		end.Done, end.Answer = t.result.Done && wanted, t.result.Answer
		return end
	case !wanted:
		return end
	case !c.due(m):
		return nil
	case !allowed || !c.informed(m, t):
		if c.lasted(2*c.tolerance(), "unfit", m.Name, uint64(m.Power.Turn)) {
			end.Answer = c.name + " has no lease, or an outdated ledger, and so may not switch power"
			return end
		}
		return nil
	}
	t.attempt, t.running, t.halted, t.open, t.result = m.Power, true, false, true, nil
	action := Off
	if m.Power.On {
		action = On
	}
	c.out.Power = append(c.out.Power, PowerOrder{m.Name, action})
	return nil
}

// informed reports whether the ledger has caught up with those of a majority, as
// they were when the turn came up. After a restart it may show a turn that is over.
func (c *Controller) informed(m *ledger.Member, t *target) bool {
	if !c.majority {
		return false
	}
	if t.offered != m.Power {
		t.offered = m.Power
		for _, peer := range c.state.Members {
			t.known = max(t.known, c.Member.Applied(peer.Name))
		}
	}
	return c.state.Index >= t.known
}

// due reports whether the turn may begin: after a pause if the last one failed,
// and for a power-on once the services are up elsewhere.
func (c *Controller) due(m *ledger.Member) bool {
	if turn := m.Power.Turn; turn > 0 {
		return c.lasted(doubling(c.tolerance()/32, turn, retryLimit), "retry", m.Name, uint64(turn))
	}
	moving := slices.ContainsFunc(c.plan, func(d plan.Decision) bool {
		return d.Action == plan.Start || d.Action == plan.Grant || d.Obstacle != nil && d.Obstacle.Cause == plan.CauseComparing
	})
	return !m.Power.On || !moving || c.lasted(takeoverWait*c.tolerance(), "takeover", m.Name, 0)
}

// confirm turns an "off" into the end of the node's holds, unless the node
// itself gives the device the lie.
func (c *Controller) confirm(m *ledger.Member, t *target) ledger.Op {
	if c.Member.Contact(c.now, m.Name).Alive > t.ended {
		c.distrust(m, t)
		t.result = &PowerResult{Answer: "the device read off, but " + m.Name + " still answers: it controls some other machine"}
		return ledger.EndTurn{Target: m.Name, Power: m.Power, Answer: t.result.Answer}
	}
	// Two of the slowest heartbeats give a node that is alive the time to say so.
	if t.doubted && !c.reached(t.ended.Add(2*c.Member.Timing().Interval(false))) {
		return nil
	}
	return ledger.Confirm{Target: m.Name, Verdict: m.Verdict.Number, Evidence: t.result.Answer, StayOff: c.stayOff(m)}
}

// stayOff returns why a node that has just been powered off is to be left so, or "".
func (c *Controller) stayOff(m *ledger.Member) string {
	if n := c.model.Config.Node(m.Name); n != nil && n.StayOff {
		return `it stays off, as after_fence = "off" says`
	}
	cluster := c.model.Config.Cluster
	if fences := len(m.Fences) + 1; fences >= cluster.MaxFences {
		return fmt.Sprintf("it was fenced %d times within %v, so it stays off; find the cause, power it on, and run `picket clear %s`", fences, cluster.FenceWindow, m.Name)
	}
	return ""
}

// watchdogWait is how long after a verdict a watchdog has surely fired. The
// kernel feeds it once more when its feeder dies, which can be a whole timeout late.
func watchdogWait(timeout time.Duration) time.Duration { return 2*timeout + timeout/10 + time.Second }

// resetByWatchdog reports whether the watchdog level confirms. It is the last,
// so it counts only once the devices have failed.
func (c *Controller) resetByWatchdog(m *ledger.Member) bool {
	levels, watchdog := c.model.Devices(m.Name)
	if watchdog == nil || m.Watchdog == 0 || !c.state.NeedsFence(m) {
		return false
	}
	waited := c.lasted(watchdogWait(m.Watchdog), "watchdog", m.Name, uint64(m.Verdict.Number))
	return waited && (len(levels) == 0 || m.Verdict.Failure != "") && !c.target(m.Name).reachable
}
