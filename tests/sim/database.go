package sim

import (
	"slices"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/resources"
)

const lineage = "the data"

// database is a replicated service's data. Writes are numbered, and a copy holds
// those up to some number.
type database struct {
	name   string
	mode   config.Replication
	acked  uint64
	copies map[string]*dataCopy // by host; they outlive a boot
}

type dataCopy struct {
	exists bool
	writes uint64
	source uint64   // the token of the active copy that it last was, or followed
	waits  []string // for these standbys, while it is active
}

// database returns the service's data, or nil if it has none.
func (w *World) database(service string) *database {
	if s := w.config.Service(service); w.data[service] == nil && s != nil && s.Replication != config.NotReplicated {
		w.data[service] = &database{name: service, mode: s.Replication, copies: map[string]*dataCopy{}}
	}
	return w.data[service]
}

func (db *database) on(host string) *dataCopy {
	if db.copies[host] == nil {
		db.copies[host] = &dataCopy{}
	}
	return db.copies[host]
}

func (db *database) promote(j *job) {
	c := db.on(j.name)
	if db.mode >= config.Synchronous && c.writes < db.acked {
		j.judge.breaks("no acknowledged write is lost: %s promotes %s with %d writes of %d", j.name, db.name, c.writes, db.acked)
	}
	db.acked = c.writes
	c.exists, c.source, c.waits = true, j.goal.Token, j.goal.Sync.Required
	if p := j.proposal; p != nil && p.SyncVersion == j.goal.Sync.Version {
		c.waits = slices.Concat(c.waits, p.Standbys)
	}
	db.write(j.host)
}

// streams reports whether the standby has all that the active copy on h has, and gets more.
func (db *database) streams(h *host, standby string) bool {
	s := h.byName[standby]
	if !h.connected(h, s) || s.resource(db.name).upstream != h.name {
		return false
	}
	return db.on(standby).source == db.on(h.name).source && db.on(standby).writes == db.on(h.name).writes
}

// write acknowledges one, if the active copy on h can. Only the standbys that it
// waits for are sure to get it.
func (db *database) write(h *host) {
	c := db.on(h.name)
	if !h.running || !h.resource(db.name).active || db.mode == config.Strict && len(c.waits) == 0 {
		return
	}
	if db.mode >= config.Synchronous && slices.ContainsFunc(c.waits, func(name string) bool { return !db.streams(h, name) }) {
		return
	}
	db.acked++
	c.writes = db.acked
	for _, name := range c.waits {
		if db.mode >= config.Synchronous || h.connected(h, h.byName[name]) && db.on(name).source == c.source {
			db.on(name).writes = db.acked
		}
	}
}

// synchronize does for a goal what the runner and a Synchronizer do together.
func (j *job) synchronize() {
	g, db := j.goal, j.database(j.goal.Service)
	if db == nil || g.Role != resources.RoleActive || !j.resource(g.Service).up || j.failed {
		return
	}
	defer db.write(j.host)
	if g.Sync.Version == 0 || j.proposal != nil && j.proposal.SyncVersion == g.Sync.Version {
		return
	}
	c := db.on(j.name)
	var current []string
	for _, name := range g.Sync.Wanted {
		if s := j.byName[name]; j.connected(j.host, s) && s.resource(g.Service).upstream == j.name && db.on(name).source == c.source {
			db.on(name).writes = c.writes
			current = append(current, name)
		}
	}
	c.waits = slices.Concat(g.Sync.Required, current)
	if !slices.Equal(current, g.Sync.Required) {
		j.proposal = &resources.Report{Outcome: resources.Synced, SyncVersion: g.Sync.Version, Standbys: current}
		j.report(*j.proposal)
		j.ambush(j.host)
	}
}

// follow is a standby's step. With leave to, it throws its copy away first.
func (j *job) follow() {
	up, db := j.goal.Upstream, j.database(j.goal.Service)
	c, r := db.on(j.name), j.resource(db.name)
	r.upstream = up.Node
	following := false
	if active := j.byName[up.Node]; active != nil && j.connected(j.host, active) && active.resource(db.name).active {
		source := db.on(up.Node)
		switch {
		case c.exists && c.source == source.source:
			following = true
		case up.MayRebuild && c.exists && j.chance(0.5):
			j.Reached["copy rebuilt"]++
			*c = dataCopy{}
		case up.MayRebuild || c.exists && c.source%2 == 0: // the others have diverged
			c.exists, c.source, c.writes, following = true, source.source, source.writes, true
		}
	}
	replica := resources.Replica{Empty: !c.exists, Promotable: c.exists, Following: following}
	if c.exists {
		replica.Lineage = lineage
	}
	if up.Node == "" {
		replica.Offset = c.writes
	}
	if j.copied == nil || *j.copied != replica {
		j.copied = &replica
		j.report(resources.Report{Outcome: resources.Copied, Replica: replica})
	}
	if up.Node != "" {
		j.again(j.follow)
	}
}
