package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Explanation is why a service is where it is, or what blocks it.
type Explanation struct {
	Name string `json:"service"`
	// Its Advice and Command are those of the last service in Behind, if any.
	Service
	Behind    []Awaited  `json:"behind"`
	Elsewhere []Prospect `json:"elsewhere"`
	Recent    []Event    `json:"recent"`
}

// Awaited is a link in the chain of services that a blocked one waits for.
type Awaited struct {
	Name   string       `json:"service"`
	State  ServiceState `json:"state"`
	Reason string       `json:"reason"`
}

// Prospect is whether an operator could move a service to a node.
type Prospect struct {
	Node    string `json:"node"`
	Able    bool   `json:"able"`
	Reason  string `json:"reason,omitempty"` // why not, or why no failover would choose it
	Command string `json:"command,omitempty"`
}

const recentEvents = 6

// Why explains a service, or one instance named SERVICE@NODE.
func Why(v *View, name string) (Explanation, error) {
	if v.State == nil {
		return Explanation{}, errors.New(v.Doubt())
	}
	services := ServicesOf(v)
	s, known := Find(services, name)
	if _, isMember := v.State.Config.Member(name); isMember && !known {
		return Explanation{}, fmt.Errorf("%s is a member, not a service; see `picket status` and `picket history %[1]s`", name)
	} else if !known {
		return Explanation{}, NoSuch("service", name, slices.Sorted(maps.Keys(services)))
	}
	e := Explanation{Name: name, Service: s, Elsewhere: prospects(v, name, s.Node), Recent: recent(v.State, name)}
	e.followChain(v, services)
	return e, nil
}

// recent returns the service's last events, with the verdicts and fences behind them.
func recent(s *ledger.State, service string) []Event {
	behind := map[Event]bool{}
	for _, f := range Failovers(s) {
		if f.Concerns(service) {
			for _, e := range f.Events {
				behind[e] = slices.Contains([]ledger.EventKind{ledger.Expelled, ledger.Condemned, ledger.FenceFailed, ledger.Fenced}, e.Kind)
			}
		}
	}
	events := slices.DeleteFunc(History(s), func(e Event) bool { return !e.Concerns(service) && !behind[e] })
	return events[max(0, len(events)-recentEvents):]
}

// followChain goes where the planner says to ask next, as far as the service
// whose own trouble is the cause.
func (e *Explanation) followChain(v *View, services map[string]Service) {
	e.Behind = []Awaited{}
	for name, s := e.Name, e.Service; s.Cause == plan.CauseDependency; {
		next := strings.TrimPrefix(s.Command, "picket why ")
		name = next + awaitedInstance(v, name, s.Node, services[next])
		s, _ = Find(services, name)
		if name == e.Name || slices.ContainsFunc(e.Behind, func(a Awaited) bool { return a.Name == name }) {
			break
		}
		e.Behind = append(e.Behind, Awaited{Name: name, State: s.State, Reason: s.Reason})
		if e.Advice, e.Command = s.Advice, s.Command; s.Advice+s.Command == "" {
			e.Advice = "wait for " + name
		}
	}
}

// awaitedInstance returns "@NODE" for the instance of other that keeps the waiter
// from running, or "" if other has none. The holder may be empty.
func awaitedInstance(v *View, waiter, holder string, other Service) string {
	nodes := []string{holder}
	if holder == "" {
		nodes = v.Model.Unit(v.Model.Units(waiter)[0]).Nodes
	}
	for _, node := range nodes {
		if s, there := other.Instances[node]; there && s.State != Running && !s.Excused() {
			return "@" + node
		}
	}
	return ""
}

// Find returns a service, or one instance named SERVICE@NODE.
func Find(services map[string]Service, name string) (Service, bool) {
	plain, node, isInstance := strings.Cut(name, "@")
	s, known := services[plain]
	if isInstance {
		s, known = s.Instances[node]
	}
	return s, known
}

// NoSuch is the error for a name that is not among the known ones.
func NoSuch(what, name string, known []string) error {
	choice := "the cluster has " + cmp.Or(List(known), "none")
	return fmt.Errorf("there is no %s %.80q; %s", what, name, cmp.Or(param.DidYouMean(name, known), choice))
}

func prospects(v *View, name, holder string) []Prospect {
	found := []Prospect{}
	if v.Doubt() != "" {
		return found
	}
	u := v.Model.Unit(name)
	if u == nil || u.Service.Everywhere {
		return found
	}
	for _, n := range v.Model.Config.Nodes {
		if n.Name == holder {
			continue
		}
		p := Prospect{Node: n.Name, Able: true}
		if o := plan.Refusal(v.Model, v.State, u, n.Name); o != nil {
			p.Able, p.Reason, p.Command = false, Text(o.Reason), o.Command
		} else if f, failed := v.State.Service(name).Failures[n.Name]; failed {
			p.Reason, p.Command = "it failed there: "+Text(f.Reason), "picket clear "+name
		}
		found = append(found, p)
	}
	return found
}
