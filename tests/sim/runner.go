package sim

import (
	"github.com/picket-ha/picket/resources"
)

// resource is what really runs of a service on a host. It counts as active from
// the first moment of a start to the last of a stop.
type resource struct {
	active     bool
	up         bool // the start has finished
	token      uint64
	digest     string
	upstream   string // that it follows as a standby
	standby    bool
	unkillable int // faults that make a stop fail
	broken     int // faults that make it fail
}

// job stands in for resources.Runner on one service, by the contract of Goal.
type job struct {
	*daemon
	goal     resources.Goal
	stopping bool
	failed   bool
	proposal *resources.Report
	copied   *resources.Replica
}

func (h *host) resource(service string) *resource {
	r := h.resources[service]
	if r == nil {
		r = &resource{}
		h.resources[service] = r
	}
	return r
}

func (d *daemon) setGoal(g resources.Goal) {
	j := d.jobs[g.Service]
	if j == nil {
		j = &job{daemon: d}
		d.jobs[g.Service] = j
	}
	fresh := g.ID != j.goal.ID
	j.goal = g
	if !fresh {
		j.then(j.synchronize)
		return
	}
	j.failed, j.copied = false, nil
	if !j.stopping {
		j.then(j.pursue)
	}
}

// then takes the goal's next step after a while, unless the goal is replaced.
func (j *job) then(step func()) {
	id := j.goal.ID
	j.later(j.upTo(j.speed.resource), func() {
		if j.goal.ID == id {
			step()
		}
	})
}

// again repeats a step at the monitor's pace.
func (j *job) again(step func()) {
	id := j.goal.ID
	j.after(j.tolerance()/4, func() {
		if j.daemon.daemon == j.daemon && j.goal.ID == id {
			j.then(step)
		}
	})
}

func (j *job) report(r resources.Report) {
	r.Service, r.Goal = j.goal.Service, j.goal.ID
	j.control.Report(r)
}

func (j *job) pursue() {
	g, r := j.goal, j.resource(j.goal.Service)
	switch {
	case g.Role == resources.RoleUnmanaged:
		j.report(resources.Report{Outcome: resources.Reached})
	case r.active && (g.Role != resources.RoleActive || r.digest != g.Definition.Digest):
		j.stop(r)
	case g.Role == resources.RoleActive:
		j.start(r)
	default:
		j.proposal, r.standby, r.upstream = nil, g.Role == resources.RoleStandby, ""
		j.report(resources.Report{Outcome: resources.Reached})
		if r.standby {
			j.then(j.follow)
		}
	}
}

// stop is not interrupted by a new goal.
func (j *job) stop(r *resource) {
	j.judge.disturbed(j.name + " stopped " + j.goal.Service)
	j.stopping = true
	j.ambush(j.host)
	j.later(j.upTo(j.speed.resource), func() {
		j.stopping = false
		if r.unkillable > 0 {
			j.Reached["failed stop"]++
			j.report(resources.Report{Outcome: resources.StopFailed, Text: "it will not die"})
			j.again(j.pursue)
			return
		}
		j.logf("%s stops %s", j.name, j.goal.Service)
		r.active, r.up = false, false
		j.pursue()
	})
}

func (j *job) start(r *resource) {
	g, db := j.goal, j.database(j.goal.Service)
	if !r.up {
		if !g.Keep && !j.leased() || db != nil && g.Sync.Version == 0 {
			j.again(j.pursue)
			return
		}
		j.judge.starts(j.daemon, g)
		j.logf("%s starts %s with token %d", j.name, g.Service, g.Token)
		r.active, r.token, r.digest, r.standby, r.upstream = true, g.Token, g.Definition.Digest, false, ""
		if db != nil {
			db.promote(j)
		}
	}
	j.then(func() {
		if r.broken == 0 {
			r.up = true
			j.report(resources.Report{Outcome: resources.Reached, Replica: resources.Replica{Lineage: lineage}})
		}
		j.monitor()
	})
}

func (j *job) monitor() {
	if j.resource(j.goal.Service).broken > 0 {
		j.failed = true
		j.report(resources.Report{Outcome: resources.Failed, Text: "it crashed"})
		return
	}
	j.synchronize()
	j.again(j.monitor)
}
