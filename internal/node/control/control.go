// Package control is a data node's part in the plan: which goals its services
// get, whose power it switches, and what it tells the ledger. Like the layers
// below it, it does no I/O and reads no clock.
//
// It keeps no script. After any change it derives again, from the ledger and the
// latest reports, all that should be happening.
package control

import (
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/resources"
)

// Options start a Controller.
type Options struct {
	Member *quorum.Member
	// Memory is what an earlier daemon of this boot saved. NewBoot, random and not
	// zero, names the boot if there is none.
	Memory    Memory
	NewBoot   uint64
	Inherited []string // services that an earlier daemon may have left running
	Identity  ledger.Identity
	// Load returns the model of a configuration, if it is authentic.
	Load func(ledger.Config) (*plan.Model, error)
	// Deadline is the longest that one attempt on a node's devices can take.
	Deadline func(m *plan.Model, node string) time.Duration
}

// Memory is what must outlive the daemon and not the boot.
type Memory struct {
	Cluster ledger.ID
	Boot    uint64
	Applied ledger.Index // the ledger that its deeds rest on
	Void    ledger.Index // the incarnation that it has given up
	Armed   bool         // its watchdog runs
	// GivenUp has the holds whose release it may have proposed.
	GivenUp map[string]ledger.Token
}

// Output is the work that a Controller leaves for its caller.
type Output struct {
	Memory   *Memory // to be saved before anything else is done or sent
	Goals    []resources.Goal
	Power    []PowerOrder
	Checks   []string // nodes whose devices are to be checked
	Announce bool
	Alerts   []ledger.Event
}

// Controller drives one data node. It is not safe for concurrent use.
type Controller struct {
	Options
	name string
	out  Output

	now   clock.Instant
	state *ledger.State
	self  *ledger.Member
	model *plan.Model
	plan  plan.Plan
	err   error // why there is no model

	// What the last derivation rested on.
	index            ledger.Index
	revision         uint64
	leased, majority bool
	lagging          bool
	dirty            bool
	wake             clock.Instant
	ages             map[ageKey]*age
	round            uint64

	joined      bool
	unsaved     bool
	services    map[string]*service
	definitions map[string]*resources.Definition
	goals       uint64
	notes       []ledger.Note
	targets     map[string]*target
	leave       leave
	watchdog    WatchdogOrder
	armed       time.Duration
	alerted     ledger.Index
	blocked     map[string]bool
}

// New returns a controller that has done nothing yet.
func New(o Options) *Controller {
	c := &Controller{
		Options: o, name: o.Member.Name(), dirty: true,
		ages: map[ageKey]*age{}, services: map[string]*service{}, targets: map[string]*target{},
	}
	for _, name := range o.Inherited {
		c.service(name)
	}
	return c
}

// Step runs the member and the controller, after any other call to either. It
// returns when to call it next.
func (c *Controller) Step(now clock.Instant) clock.Instant {
	next := c.Member.Step(now)
	c.now, c.state = now, c.Member.State()
	if c.state == nil {
		if c.dirty {
			c.dirty = false
			c.stopLeftovers()
		}
		return next
	}
	until := c.Member.LeaseUntil()
	leased, majority, lagging := now < until, c.Member.HearsMajority(now), c.Member.Lagging(now)
	if leased {
		next = min(next, until)
	}
	next = min(next, c.watchPeers())
	retired := c.self != nil && c.Member.Retired() != ""
	if c.dirty || now >= c.wake || c.state.Index != c.index || leased != c.leased || majority != c.majority || lagging != c.lagging || retired {
		c.leased, c.majority, c.lagging = leased, majority, lagging
		c.Member.Want(c.derive())
		next = min(next, c.Member.Step(now))
	}
	return min(next, c.wake)
}

// Flush returns the work left by the calls since the last Flush.
func (c *Controller) Flush() Output {
	out := c.out
	c.out = Output{}
	if c.unsaved {
		c.unsaved = false
		out.Memory = &c.Memory
	}
	return out
}

// derive sets goals and power orders, and returns the ops to propose.
func (c *Controller) derive() []ledger.Op {
	c.dirty, c.wake = false, clock.Never
	c.round++
	c.follow()
	defer c.sweepAges()
	defer c.tendWatchdog()
	if c.model == nil || c.self == nil {
		c.stopLeftovers()
		return c.bowOut()
	}
	c.judgeStanding()
	c.setGoals()
	c.raiseAlerts()

	// Whatever ends a hold goes in one entry with the grants that it makes possible.
	ops := append(c.releases(), c.powerOps()...)
	ops = append(ops, c.claims(ops)...)
	for _, more := range [][]ledger.Op{c.standingOps(), c.serviceOps(), c.checkOps(), c.upkeep()} {
		ops = append(ops, more...)
	}
	return ops
}

// follow catches up with the ledger.
func (c *Controller) follow() {
	s := c.state
	c.self = s.Member(c.name)
	if c.Member.Retired() != "" {
		c.self = nil
	}
	first := c.index == 0
	if first {
		c.remember()
	}
	reload := s.Config.Revision != c.revision
	if reload {
		c.revision = s.Config.Revision
		c.model, c.err = c.Load(s.Config)
		c.definitions = map[string]*resources.Definition{}
	}
	if s.Index == c.index && !reload {
		return
	}
	c.index, c.Memory.Applied, c.unsaved = s.Index, s.Index, true
	c.plan = nil
	if c.model != nil {
		c.plan = plan.Next(c.model, s)
	}
	for _, t := range c.targets {
		t.holds = false
	}
	for _, v := range s.Services {
		if v.Held() {
			c.target(v.Hold.Node).holds = true
		}
	}
	for name, token := range c.Memory.GivenUp {
		if v := s.Service(name); v == nil || v.Hold.Token != token {
			delete(c.Memory.GivenUp, name)
		}
	}
}

// remember takes over from an earlier daemon, whose deeds it must assume.
func (c *Controller) remember() {
	c.alerted = c.state.Index
	if c.Memory.Cluster != c.state.Cluster {
		c.Memory = Memory{Cluster: c.state.Cluster, Boot: c.NewBoot}
	}
	if c.Memory.GivenUp == nil {
		c.Memory.GivenUp = map[string]ledger.Token{}
	}
	for _, m := range c.state.Members {
		c.target(m.Name).found = m.Power
	}
	for _, v := range c.state.Services {
		if v.Hold.Node == c.name {
			l := c.service(v.Name)
			l.started, l.doubt = v.Hold.Token, v.SyncVersion
		}
	}
}

// Model returns the configuration in force, or why it cannot be used.
func (c *Controller) Model() (*plan.Model, error) { return c.model, c.err }

// Plan returns the plan for the ledger as of the last Step.
func (c *Controller) Plan() plan.Plan { return c.plan }

// Behind reports whether the ledger has moved on since the plan was made.
func (c *Controller) Behind() bool { return c.state != nil && c.Member.State().Index != c.index }

// Round changes whenever the controller has derived its work anew.
func (c *Controller) Round() uint64 { return c.round }

func (c *Controller) tolerance() time.Duration { return c.state.Config.Tolerance }
