package control

import (
	"cmp"
	"maps"
	"slices"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/resources"
)

// service is this node's dealings with one service.
type service struct {
	goal resources.Goal
	// final and after say whether a standby's copy has stopped advancing.
	final bool
	after ledger.Token
	since ledger.Index // the service's Since when the goal was set

	// The reports on goal.
	reached    bool
	failure    string
	stopFailed string
	replica    *ledger.Replica
	synced     *resources.Report
	progress   string
	told       clock.Instant // when progress last went into replica

	started ledger.Token   // the hold that may have been started in this boot
	release ledger.Release // what to say of the hold that it has given up
	step    ledger.Index   // the entry at which another holder was seen to have a step to take
	doubt   uint64         // the in-sync version that an earlier daemon may have proposals for
}

func (c *Controller) service(name string) *service {
	l := c.services[name]
	if l == nil {
		l = &service{}
		c.services[name] = l
	}
	return l
}

// inactive reports whether nothing of the service is verified to be active here.
func (l *service) inactive() bool {
	return l.reached && (l.goal.Role == resources.RoleOff || l.goal.Role == resources.RoleStandby)
}

func (c *Controller) setGoals() {
	for i, v := range c.state.Services {
		l := c.service(v.Name)
		c.set(l, c.goalFor(v, &c.plan[i], l), v)
	}
	if len(c.services) == len(c.state.Services) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.services)) {
		if l := c.services[name]; c.state.Service(name) == nil {
			if c.set(l, resources.Goal{Service: name}, nil); l.reached {
				delete(c.services, name)
			}
		}
	}
}

// stopLeftovers is for a node without a vote or a usable configuration.
func (c *Controller) stopLeftovers() {
	c.joined = false
	for _, name := range slices.Sorted(maps.Keys(c.services)) {
		l := c.services[name]
		c.set(l, resources.Goal{Service: name, Definition: l.goal.Definition, Urgent: true}, nil)
	}
	for _, name := range slices.Sorted(maps.Keys(c.targets)) {
		c.dropPower(name, c.targets[name])
	}
}

func (c *Controller) goalFor(v *ledger.Service, d *plan.Decision, l *service) resources.Goal {
	u := c.model.Unit(v.Name)
	g := resources.Goal{Service: v.Name, Definition: c.definition(u)}
	mine := v.Hold.Node == c.name
	if mine && v.Hold.Digest != v.Digest && l.goal.Role == resources.RoleActive && d.Action != plan.Stop {
		g.Definition = l.goal.Definition // its turn to stop has not come
	}
	switch {
	case d.Action == plan.Unmanaged:
		g.Role = resources.RoleUnmanaged
		return g
	case !c.joined || c.leave.alone || u == nil && !mine:
		g.Urgent = !c.leased && mine
		return g
	case mine && c.keeps(v, d, u, l):
		l.started = v.Hold.Token
		g.Role, g.Token, g.Keep = resources.RoleActive, uint64(v.Hold.Token), u.Service.KeepRunning
		g.Upstream.Lineage = v.Lineage
		if v.Guarded && v.SyncVersion > l.doubt {
			g.Sync = resources.Sync{Version: v.SyncVersion, Required: v.Standbys(), Wanted: d.Standbys}
		}
		return g
	}
	g.Urgent = !c.leased && mine
	if u != nil && u.Replicated() && c.follows(v, d, l) {
		g.Role = resources.RoleStandby
		g.Upstream = resources.Upstream{Lineage: v.Lineage, MayRebuild: !slices.Contains(v.InSync, c.name)}
		if v.Hold.Running && !mine {
			g.Upstream.Node = v.Hold.Node
		}
		// After a recovery no copy is on record, and none may be given up for another.
		g.Upstream.MayRebuild = g.Upstream.MayRebuild && g.Upstream.Node != ""
	}
	return g
}

// keeps reports whether this node's hold is to be active, and gives it up for
// good if it never again will be.
func (c *Controller) keeps(v *ledger.Service, d *plan.Decision, u *plan.Unit, l *service) bool {
	token := v.Hold.Token
	active := l.goal.Role == resources.RoleActive && l.goal.Token == uint64(token)
	giveUp := func(reason string, failed bool) bool {
		c.Memory.GivenUp[v.Name], c.unsaved = token, true
		l.release = ledger.Release{Service: v.Name, Token: token, Reason: reason, Failed: failed}
		return false
	}
	switch {
	case c.Memory.GivenUp[v.Name] == token:
		return false
	case u == nil || d.Action == plan.Stop || v.Hold.Digest != v.Digest && !active:
		return giveUp(d.Reason, false)
	case l.started == token && !c.leased && !u.Service.KeepRunning:
		return giveUp("the lease of "+c.name+" ran out", false)
	case active && l.failure != "":
		return giveUp(l.failure, true)
	case l.started == token:
		// What it comes after may go away meanwhile; a start is seen through.
		// An earlier daemon may have been waiting for the watchdog, too.
		return active || d.Action != plan.Wait && (c.Memory.Armed || c.self.Watchdog == 0)
	case !c.watchdogReady() && c.lasted(stuckAfter*c.tolerance(), "unarmed", v.Name, uint64(token)):
		return giveUp("the watchdog of "+c.name+" is not armed", true)
	}
	return d.Action != plan.Wait && c.leased && c.watchdogReady()
}

// follows reports whether this node should be a standby. One that is going away
// stays until the record has let go of it, so that no commit waits for it.
func (c *Controller) follows(v *ledger.Service, d *plan.Decision, l *service) bool {
	if slices.Contains(d.Standbys, c.name) {
		return true
	}
	return l.goal.Role == resources.RoleStandby && v.Hold.Running && d.Action == plan.Keep && slices.Contains(v.Standbys(), c.name) &&
		!c.lasted(c.tolerance(), "last standby", v.Name, 0)
}

func (c *Controller) definition(u *plan.Unit) *resources.Definition {
	if u == nil {
		return nil
	}
	def := c.definitions[u.Service.Name]
	if def == nil {
		def = &resources.Definition{Digest: u.Service.Digest, Restarts: u.Service.Restarts}
		for _, r := range u.Service.Resources {
			def.Resources = append(def.Resources, resources.Resource(r))
		}
		c.definitions[u.Service.Name] = def
	}
	return def
}

// set passes a goal on, under a new id if the reports on the last no longer hold.
func (c *Controller) set(l *service, g resources.Goal, v *ledger.Service) {
	old := l.goal
	final, after := false, ledger.Token(0)
	if g.Role == resources.RoleStandby && !v.Held() {
		final, after = true, v.Token
	}
	if g.Role == resources.RoleActive && old.Role == g.Role && old.Token == g.Token {
		g.Upstream = old.Upstream // the runner knows the lineage that it has just reported
	}
	// After maintenance it looks again, even if it never saw that begin.
	stale := v != nil && g.Role != resources.RoleActive && v.Since != l.since
	if v != nil {
		l.since = v.Since
	}
	same := old.ID != 0 && !stale && g.Role == old.Role && g.Token == old.Token && g.Keep == old.Keep && g.Upstream == old.Upstream &&
		digest(g.Definition) == digest(old.Definition) && final == l.final && after == l.after &&
		(!g.Urgent || old.Urgent || l.reached)
	switch {
	case !same:
		c.goals++
		g.ID = c.goals
		l.final, l.after = final, after
		l.reached, l.failure, l.replica, l.progress = false, "", nil, ""
	case g.Definition != old.Definition || g.Sync.Version != old.Sync.Version || !slices.Equal(g.Sync.Wanted, old.Sync.Wanted):
		g.ID, g.Urgent = old.ID, old.Urgent
	default:
		return
	}
	l.goal = g
	c.out.Goals = append(c.out.Goals, g)
}

func digest(def *resources.Definition) string {
	if def == nil {
		return "none"
	}
	return def.Digest
}

// Report takes the runner's news.
func (c *Controller) Report(r resources.Report) {
	c.dirty = true
	if r.Outcome == resources.Noted {
		c.note(r.Service, r.Text)
		return
	}
	l := c.services[r.Service]
	if l != nil && r.Outcome == resources.Synced {
		// It outlives its goal: the runner waits for the record to change.
		l.synced = &r
	}
	if l == nil || r.Goal != l.goal.ID {
		return
	}
	switch r.Outcome {
	case resources.Reached:
		l.reached, l.stopFailed = true, ""
		if l.goal.Role == resources.RoleActive {
			l.replica, l.progress = l.copyOf(r), ""
		}
	case resources.Failed:
		l.reached, l.failure = false, cmp.Or(r.Text, "it failed")
	case resources.StopFailed:
		l.reached, l.stopFailed = false, cmp.Or(r.Text, "it would not stop")
	case resources.Copied:
		l.replica, l.progress = l.copyOf(r), ""
	case resources.Progressed:
		l.progress = r.Text
	}
}

func (l *service) copyOf(report resources.Report) *ledger.Replica {
	r := report.Replica
	return &ledger.Replica{
		Final: l.final, After: l.after,
		Empty: r.Empty, WasActive: r.WasActive, Promotable: r.Promotable, Following: r.Following,
		Lineage: r.Lineage, Epoch: r.Epoch, Offset: r.Offset, Detail: cmp.Or(report.Text, r.Detail),
	}
}

// Serving is what this node is for a service, if its lease lasts.
type Serving struct {
	Active, Standby bool
	Keep            bool // it is active also without a lease
	Token           ledger.Token
}

// Serving returns the services that this node is active or a healthy standby for.
func (c *Controller) Serving() map[string]Serving {
	serving := map[string]Serving{}
	for name, l := range c.services {
		switch l.goal.Role {
		case resources.RoleActive:
			serving[name] = Serving{Active: l.reached, Keep: l.goal.Keep, Token: ledger.Token(l.goal.Token)}
		case resources.RoleStandby:
			serving[name] = Serving{Standby: l.reached && l.replica != nil && l.replica.Following && l.goal.Upstream.Node != ""}
		case resources.RoleUnmanaged:
			// Load balancers should not drop a service because Picket looks away.
			if v := c.state.Service(name); v != nil {
				mine := v.Hold.Node == c.name
				serving[name] = Serving{Active: mine && v.Hold.Running, Standby: !mine && v.Replicas[c.name].Following, Keep: true, Token: v.Hold.Token}
			}
		}
	}
	return serving
}
