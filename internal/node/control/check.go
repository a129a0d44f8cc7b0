package control

import (
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
)

// checkers is how many nodes check each node's devices: the first by name, to
// which its fence would fall. More would only use up the devices' sessions.
const checkers = 3

// recheck is how soon a device is looked at again while something is amiss. Sooner,
// and a BMC might lock the account.
const recheck = 30 * time.Second

// CheckResult is what one device answered to a periodic check.
type CheckResult struct {
	Device, Label string // its digest, and its name for the operator
	Problem       string
	On, Off       bool
	Mismatch      bool // it identifies another machine
}

// checks follows the checks of one node's devices.
type checks struct {
	next    clock.Instant
	running bool
	run     uint64       // the node's daemon, as heard before the check; zero if it was not
	verdict ledger.Index // that stood against the node before the check

	results []CheckResult
	off     bool // a device that is trusted read off
	ended   clock.Instant
	telling []ledger.Check // until the ledger has them
}

// answered reports whether the node has been heard since the results came.
func (k *checks) answered(contact lease.Contact) bool {
	return k.results != nil && contact.Alive > k.ended
}

// Checked takes the results for all of a node's devices.
func (c *Controller) Checked(now clock.Instant, node string, results []CheckResult) {
	k := &c.target(node).checks
	k.running, k.results, k.ended, c.dirty = false, results, now, true
}

func (c *Controller) checkOps() []ledger.Op {
	var ops []ledger.Op
	for _, m := range c.state.Members {
		if m == c.self || m.Witness {
			continue
		}
		k := &c.target(m.Name).checks
		c.judge(m, k)
		if k.telling != nil && slices.Equal(k.telling, c.ownChecks(m)) {
			k.telling = nil
		}
		switch {
		case k.telling != nil:
			ops = append(ops, ledger.Checked{Target: m.Name, Checks: k.telling})
		case c.hasLapsedChecks(m):
			ops = append(ops, ledger.Checked{Target: m.Name})
		case k.off && k.verdict == m.Verdict.Number && c.watchesStray(m):
			ops = append(ops, ledger.EndStray{Target: m.Name, Stray: m.Stray, Verdict: k.verdict, Landed: true})
		default:
			c.scheduleCheck(m, k)
		}
	}
	return ops
}

// hasLapsedChecks reports whether the ledger has checks that this node no longer
// repeats. A flag on a device that is still configured does not lapse.
func (c *Controller) hasLapsedChecks(m *ledger.Member) bool {
	return !c.checksFor(m) && slices.ContainsFunc(c.ownChecks(m), func(k ledger.Check) bool {
		return !k.Wrong || !slices.Contains(c.devices(m), k.Device)
	})
}

// watchesStray reports whether the node is to be powered on if it reads off.
func (c *Controller) watchesStray(m *ledger.Member) bool {
	return c.state.MayBeOffByStray(m) && c.stayOff(m) == ""
}

// devices returns the digests of the devices that this node could switch.
func (c *Controller) devices(m *ledger.Member) []string {
	levels, _ := c.model.Devices(m.Name)
	var digests []string
	for _, d := range slices.Concat(levels...) {
		digests = append(digests, d.Digest)
	}
	return digests
}

func (c *Controller) ownChecks(m *ledger.Member) []ledger.Check {
	return slices.DeleteFunc(slices.Clone(m.Checks), func(k ledger.Check) bool { return k.By != c.name })
}

// checksFor reports whether this node is one that checks the member's devices.
func (c *Controller) checksFor(m *ledger.Member) bool {
	before := 0
	for _, n := range c.model.Config.Nodes {
		if n.Name < c.name && n.Name != m.Name {
			before++
		}
	}
	return before < checkers && len(c.devices(m)) > 0
}

func (c *Controller) scheduleCheck(m *ledger.Member, k *checks) {
	own := c.ownChecks(m)
	flagged := slices.ContainsFunc(own, func(k ledger.Check) bool { return k.Wrong })
	if k.running || k.results != nil || m.Switching() || !c.joined || !c.checksFor(m) && !flagged {
		return
	}
	// A device that is new, or whose record an operator cleared, is due at once.
	known := slices.EqualFunc(own, c.devices(m), func(k ledger.Check, digest string) bool { return k.Device == digest })
	if k.verdict != m.Verdict.Number && c.watchesStray(m) {
		k.next = c.now
	}
	if known && !c.reached(k.next) || !known && m.Incarnation == 0 && !m.Condemned() {
		return
	}
	k.running, k.run, k.verdict, k.off = true, 0, m.Verdict.Number, false
	k.next = c.now.Add(c.model.Config.Cluster.CheckInterval)
	if contact := c.Member.Contact(c.now, m.Name); contact.Reachable {
		k.run = contact.Run
	}
	c.out.Checks = append(c.out.Checks, m.Name)
}

// judge turns results into checks. A node whose daemon was heard both before and
// after a reading was alive during it, and a device that read "off" is wrong.
func (c *Controller) judge(m *ledger.Member, k *checks) {
	if k.results == nil {
		return
	}
	contact := c.Member.Contact(c.now, m.Name)
	telling := slices.ContainsFunc(k.results, func(r CheckResult) bool { return r.Off || m.Distrust(r.Device) != "" })
	if telling && k.run != 0 && !k.answered(contact) && !c.reached(k.ended.Add(c.tolerance())) {
		return
	}
	alive := k.answered(contact) && contact.Run == k.run
	k.telling = []ledger.Check{}
	for _, r := range k.results {
		check := ledger.Check{By: c.name, Device: r.Device, Label: r.Label, Problem: r.Problem, Wrong: r.Mismatch}
		switch old, _ := m.CheckOf(c.name, r.Device); {
		case r.Off && alive:
			check.Problem, check.Wrong = readsOff(m.Name), true
		case old.Wrong && !r.Mismatch && (!r.On || !alive):
			check = old // only a reading that agrees with the node lifts the flag
		}
		k.telling = append(k.telling, check)
		k.off = k.off || r.Off && !check.Wrong
	}
	k.results = nil
	if c.watchesStray(m) || slices.ContainsFunc(k.telling, func(k ledger.Check) bool { return k.Problem != "" }) {
		k.next = min(k.next, c.now.Add(recheck))
	}
}

func readsOff(node string) string {
	return "it reads off while " + node + " is alive, so it controls some other machine and confirms nothing; correct its address or outlet"
}

// distrust flags the devices that have just confirmed a node that is alive.
func (c *Controller) distrust(m *ledger.Member, t *target) {
	k := &t.checks
	k.results, k.telling = nil, []ledger.Check{}
	for _, digest := range c.devices(m) {
		check, _ := m.CheckOf(c.name, digest)
		check.By, check.Device = c.name, digest
		if slices.Contains(t.result.Devices, digest) {
			check.Problem, check.Wrong = readsOff(m.Name), true
		}
		k.telling = append(k.telling, check)
	}
}
