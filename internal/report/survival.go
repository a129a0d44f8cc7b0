package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// risks returns what is wrong already, and what one more failure would break.
func risks(v *View, services map[string]Service) []string {
	var found, blocked []string
	for _, name := range slices.Sorted(maps.Keys(services)) {
		if services[name].State == Blocked {
			blocked = append(blocked, name)
		}
	}
	if len(blocked) == 1 {
		found = append(found, fmt.Sprintf("%s is blocked already; see `picket why %[1]s`", blocked[0]))
	} else if len(blocked) > 1 {
		found = append(found, fmt.Sprintf("%s are blocked already; see `picket why %s`", List(blocked), blocked[0]))
	}
	unheard := v.Unheard()
	if v.HeardBesides("") <= v.State.Majority() {
		cause := fmt.Sprintf("the cluster has only %d of the three voters that it needs", len(v.State.Members))
		if len(unheard) > 0 {
			cause = fmt.Sprintf("nothing is heard from %s, so one more loss would cost the majority", List(unheard))
		}
		return append(found, cause)
	}
	if relay := onlyRelay(v); relay != "" {
		found = append(found, fmt.Sprintf("%s reaches the other voters only through %s", v.Node, relay))
	}
	return append(found, cmp.Or(v.Losses, new(Losses)).risks(v, unheard, blocked)...)
}

// Losses remembers what the loss of each node would break, which takes a forecast
// for each. Views of the same ledger may share one.
type Losses struct {
	mu               sync.Mutex
	known            bool
	unheard, blocked []string
	found            []string
}

func (l *Losses) risks(v *View, unheard, blocked []string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.known && slices.Equal(l.unheard, unheard) && slices.Equal(l.blocked, blocked) {
		return l.found
	}
	l.known, l.unheard, l.blocked, l.found = true, unheard, blocked, nil
	for _, m := range v.State.Members {
		if v.Hears(m.Name) && !m.Witness {
			l.found = append(l.found, risksOfLosing(v, m, unheard, blocked)...)
		}
	}
	return l.found
}

// onlyRelay returns the one voter that this node hears directly, if all that it
// hears of the others comes through that one.
func onlyRelay(v *View) string {
	var direct []string
	for _, m := range v.State.Members {
		if peer := v.Peers[m.Name]; peer.Reachable && !peer.Relayed {
			direct = append(direct, m.Name)
		}
	}
	if len(direct) != 1 {
		return ""
	}
	return direct[0]
}

func risksOfLosing(v *View, m *ledger.Member, unheard, blocked []string) []string {
	if len(v.State.Holds(m.Name)) == 0 {
		return nil
	}
	outcome, err := plan.Forecast(v.Model, v.State, plan.Hypothesis{Down: append(slices.Clip(unheard), m.Name)})
	if err != nil {
		return []string{err.Error()}
	}
	var stranded []string
	var first plan.Decision
	for _, d := range outcome.Plan {
		u := v.Model.Unit(d.Service)
		stays := d.Action == plan.Wait || d.Action == plan.Unmanaged && v.State.Service(d.Service).Hold.Node == m.Name
		if !stays || u == nil || len(u.Nodes) == 1 || slices.Contains(blocked, d.Service) {
			continue
		}
		// One that only waits for another explains nothing.
		if stranded = append(stranded, d.Service); first.Obstacle == nil || first.Obstacle.Cause == plan.CauseDependency {
			first = d
		}
	}
	if len(stranded) == 0 {
		return nil
	}
	risk := fmt.Sprintf("if %s failed, %s would stay down", m.Name, List(stranded))
	if len(stranded) > 1 {
		return []string{fmt.Sprintf("%s (%s: %s)", risk, first.Service, first.Reason)}
	}
	return []string{risk + ": " + first.Reason}
}

// limits returns the outages that the configuration itself accepts.
func limits(m *plan.Model) []string {
	var pinned, strict []string
	for _, s := range m.Config.Services {
		switch {
		case len(s.Nodes) == 1:
			pinned = append(pinned, s.Name)
		case len(s.Nodes) == 2 && s.Replication == config.Strict:
			strict = append(strict, s.Name)
		}
	}
	found := []string{}
	if len(pinned) > 0 {
		found = append(found, List(pinned)+" may run on one node only, and cannot fail over")
	}
	if len(strict) > 0 {
		found = append(found, List(strict)+" cannot commit while either of two nodes is down, by strict replication")
	}
	return found
}
