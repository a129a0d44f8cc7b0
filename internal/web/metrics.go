package web

import (
	"maps"
	"slices"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/report"
)

func metricsOf(v *api.View, s report.Status, failovers []report.Failover, b api.Backend) []byte {
	e := &exposition{cluster: s.Cluster}
	e.node(v, s)
	e.members(s)
	e.fences(s)
	e.services(v, s, b)
	e.lastFailover(failovers)
	e.process(v.Started)
	return e.bytes()
}

func (e *exposition) node(v *api.View, s report.Status) {
	e.gauge("picket_info", "The node that reports, and its version.").set(1, "node", s.Node, "version", s.Version)
	e.gauge("picket_quorate", "Whether this node hears a majority.").flag(s.Quorate)
	e.gauge("picket_lease_seconds", "What is left of this node's lease.").set(s.LeaseSeconds)
	e.gauge("picket_survives", "Whether the cluster would survive the failure of any one member.").flag(s.Survives)
	e.gauge("picket_maintenance", "Whether the whole cluster is in maintenance.").flag(s.Maintenance)
	e.gauge("picket_troubles", "Faults of this node that status lists.").set(float64(len(s.Troubles)))
	e.gauge("picket_config_revision", "The revision of the configuration in force.").set(float64(s.Revision))
	e.gauge("picket_ledger_index", "The last ledger entry that this node has applied.").set(float64(s.Index))
	e.gauge("picket_ledger_lagging", "Whether this node's ledger is behind a peer's.").flag(v.Lagging)
	e.gauge("picket_longest_pause_seconds", "The longest pause of the daemon since it started.").set(v.LongestPause.Seconds())
	e.gauge("picket_longest_sync_seconds", "The longest write to the state directory since the daemon started.").set(v.LongestSync.Seconds())
	if v.State != nil {
		e.gauge("picket_tolerance_seconds", "The tolerance in force.").set(v.State.Config.Tolerance.Seconds())
	}
}

func (e *exposition) members(s report.Status) {
	state := e.gauge("picket_member_state", "Each member's present state.")
	reachable := e.gauge("picket_member_reachable", "Whether this node hears the member.")
	relayed := e.gauge("picket_member_relayed", "Whether this node hears the member only through a third.")
	rtt := e.gauge("picket_member_rtt_seconds", "The round trip of a heartbeat to the member.")
	link := e.gauge("picket_link_up", "Whether packets come from one of the member's addresses.")
	for _, name := range slices.Sorted(maps.Keys(s.Members)) {
		m := s.Members[name]
		state.set(1, "member", name, "state", string(m.State))
		if name == s.Node {
			continue
		}
		reachable.flag(m.Reachable, "member", name)
		relayed.flag(m.Relayed, "member", name)
		if m.Reachable {
			rtt.set(m.RTTSeconds, "member", name)
		}
		for _, l := range m.Links {
			if l.State != report.LinkUnused {
				link.flag(l.State == report.LinkUp, "member", name, "address", l.Address)
			}
		}
	}
}

func (e *exposition) fences(s report.Status) {
	ready := e.gauge("picket_fence_ready", "Whether the node could be fenced now.")
	failing := e.gauge("picket_fence_failing_checks", "Checks of the node's fence devices that fail, from any node.")
	recent := e.gauge("picket_recent_fences", "Fences of the node within fence_window.")
	for _, name := range slices.Sorted(maps.Keys(s.Members)) {
		if f := s.Members[name].Fence; f != nil {
			ready.flag(f.Ready, "member", name)
			failing.set(count(f.Checks, func(k report.Check) bool { return k.Problem != "" }), "member", name)
			recent.set(float64(f.Recent), "member", name)
		}
	}
}

func (e *exposition) services(v *api.View, s report.Status, b api.Backend) {
	state := e.gauge("picket_service_state", "Each service's present state, and what keeps it from running.")
	active := e.gauge("picket_service_active", "Whether this node is active for the service.")
	token := e.gauge("picket_service_token", "The token of the service's hold, or 0.")
	failovers := e.gauge("picket_service_recent_failovers", "Automatic moves of the service within failover_window.")
	inSync := e.gauge("picket_service_standbys_in_sync", "Standbys of a replicated service that hold every acknowledged write.")
	for _, name := range slices.Sorted(maps.Keys(s.Services)) {
		service := s.Services[name]
		state.set(1, "service", name, "state", string(service.State), "cause", string(service.Cause))
		active.flag(servingOn(b, s.Node, name).Active, "service", name)
		token.set(float64(service.Token), "service", name)
		failovers.set(float64(service.Failovers), "service", name)
		if len(service.Standbys) > 0 && v.State.Service(name).Guarded {
			inSync.set(count(service.Standbys, func(c report.Standby) bool { return c.State == report.InSync }), "service", name)
		}
	}
}

func (e *exposition) lastFailover(failovers []report.Failover) {
	began := e.gauge("picket_last_failover_timestamp_seconds", "When the latest complete failover in history began, in Unix time.")
	took := e.gauge("picket_last_failover_phase_seconds", "How long each phase of that failover took.")
	for _, f := range slices.Backward(failovers) {
		if f.Complete {
			began.set(float64(f.Start.Unix()))
			for _, phase := range f.Phases {
				took.set(phase.Seconds, "phase", phase.Name)
			}
			return
		}
	}
}

func count[E any](list []E, counts func(E) bool) (n float64) {
	for _, e := range list {
		if counts(e) {
			n++
		}
	}
	return n
}
