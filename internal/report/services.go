package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// ServiceState is how a service stands, in a word.
type ServiceState string

// The states of a service.
const (
	Running  ServiceState = "running"
	Starting ServiceState = "starting"
	Stopping ServiceState = "stopping"
	// Blocked is a service that should run, and is not known to.
	Blocked     ServiceState = "blocked"
	Stopped     ServiceState = "stopped"
	Maintenance ServiceState = "maintenance"
)

// CauseUnknown blocks every service in the eyes of a node without a majority or
// a lease. Such a node names the holder and the token that it last knew.
const CauseUnknown plan.Cause = "unknown"

// Service is a service, or one node's instance of one that runs everywhere.
type Service struct {
	Node   string       `json:"node"`
	State  ServiceState `json:"state"`
	Token  ledger.Token `json:"token"` // zero while nobody holds it
	Reason string       `json:"reason"`

	// What keeps it from running, the command that would remove that, and what to
	// do first or instead.
	Cause   plan.Cause `json:"cause,omitempty"`
	Command string     `json:"command,omitempty"`
	Advice  string     `json:"advice,omitempty"`

	Failovers int                `json:"failovers"` // within failover_window
	Standbys  []Standby          `json:"standbys,omitempty"`
	Instances map[string]Service `json:"instances,omitempty"` // by node, if it runs everywhere
}

// StandbyState is how far a copy is from being promotable.
type StandbyState string

// The states of a standby.
const (
	InSync    StandbyState = "in-sync"   // the ledger would let it take over
	Following StandbyState = "following" // it receives from the active node
	Preparing StandbyState = "preparing" // it is being cloned, rewound or started
	Absent    StandbyState = "absent"
)

// Standby is a copy of a replicated service on a node that does not hold it.
type Standby struct {
	Node     string       `json:"node"`
	State    StandbyState `json:"state"`
	InSync   bool         `json:"in_sync"`
	Progress string       `json:"progress,omitempty"`
}

// ServicesOf describes each service under its configured name.
func ServicesOf(v *View) map[string]Service {
	services := map[string]Service{}
	if v.State == nil {
		return services
	}
	doubt := v.Doubt()
	instances := map[string]map[string]Service{}
	for i, held := range v.State.Services {
		s := unitOf(v, i, doubt)
		name, node, everywhere := strings.Cut(held.Name, "@")
		if !everywhere {
			services[name] = s
			continue
		}
		if instances[name] == nil {
			instances[name] = map[string]Service{}
		}
		instances[name][node] = s
	}
	for name, all := range instances {
		// A service that changes its shape is in the ledger in both for a moment.
		if _, single := services[name]; !single || v.State.Service(name).Retired {
			services[name] = together(all)
		}
	}
	return services
}

var serviceStates = map[plan.Action]ServiceState{
	plan.Keep: Running, plan.Grant: Starting, plan.Start: Starting, plan.Stop: Stopping,
	plan.Wait: Blocked, plan.Rest: Stopped, plan.Unmanaged: Maintenance,
}

const askTheNode = "wait a moment; if it lasts, run `picket doctor` on that node"

// usualAdvice is for the obstacles that normally pass by themselves.
var usualAdvice = map[plan.Cause]string{
	plan.CauseFencing:   "wait: it starts elsewhere once the fence is confirmed",
	plan.CauseUnprobed:  askTheNode,
	plan.CauseComparing: askTheNode,
}

// unitOf describes the ledger's service at index i.
func unitOf(v *View, i int, doubt string) Service {
	held := v.State.Services[i]
	s := Service{Node: held.Hold.Node, Token: held.Hold.Token, Failovers: len(held.Failovers)}
	if doubt != "" {
		s.State, s.Cause, s.Reason = Blocked, CauseUnknown, "not known here, since "+doubt
		s.Advice, s.Command = "ask another node; "+v.DoubtRemedy(), "picket doctor"
		return s
	}
	d := v.Plan[i]
	s.Node, s.State, s.Reason = d.Node, serviceStates[d.Action], Text(d.Reason)
	if o := d.Obstacle; o != nil {
		s.Cause, s.Command, s.Advice = o.Cause, o.Command, cmp.Or(Text(o.Advice), usualAdvice[o.Cause])
	}
	if s.State == Maintenance {
		s.Reason += unattended(v, held)
	}
	if u := v.Model.Unit(held.Name); u != nil && u.Replicated() && s.State != Stopped {
		for _, node := range u.Nodes {
			if node != s.Node {
				s.Standbys = append(s.Standbys, standbyOf(v, held, node))
			}
		}
	}
	return s
}

// unattended adds to the reason of a service in maintenance that it may be down,
// since nothing else would say so.
func unattended(v *View, held *ledger.Service) string {
	switch {
	case !held.Held():
		return ", and no node holds it"
	case !v.Hears(held.Hold.Node):
		return ", so it is not taken over from " + held.Hold.Node + ", which is silent"
	}
	return ""
}

func standbyOf(v *View, held *ledger.Service, node string) Standby {
	r := held.Replicas[node]
	s := Standby{Node: node, State: Preparing, InSync: slices.Contains(held.InSync, node), Progress: Text(r.Detail)}
	switch m := v.State.Member(node); {
	case m == nil || !m.Up() || m.Drained && !s.InSync:
		s.State, s.Progress = Absent, ""
	case s.InSync:
		s.State = InSync
	case r.Following:
		s.State = Following
	}
	return s
}

// Excused reports whether an instance is down only because its node is.
func (s Service) Excused() bool {
	return slices.Contains([]plan.Cause{plan.CauseAbsent, plan.CauseDrained, plan.CauseFencing, plan.CauseFenceFailed}, s.Cause)
}

// together takes the state of the instance that most needs attention.
func together(instances map[string]Service) Service {
	urgency := func(node string) int {
		if instances[node].Excused() {
			return -1
		}
		return slices.Index([]ServiceState{Stopped, Running, Maintenance, Starting, Stopping, Blocked}, instances[node].State)
	}
	nodes := slices.Sorted(maps.Keys(instances))
	worst := slices.MaxFunc(nodes, func(a, b string) int { return urgency(a) - urgency(b) })
	s := instances[worst]
	if s.State == Running {
		s.Reason = "it runs on " + List(slices.DeleteFunc(nodes, func(node string) bool { return instances[node].State != Running }))
	} else if s.Cause != CauseUnknown {
		s.Reason = "on " + worst + ": " + s.Reason
	}
	s.Node, s.Token, s.Instances = "", 0, instances
	return s
}
