package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

func promoteAnyway(o *Obstacle, service, node string) *Obstacle {
	return o.run("promote %s %s --accept-data-loss", service, node)
}

func staleObstacle(v *ledger.Service, node string, err error) *Obstacle {
	if v.Held() {
		return obstacle(CauseStale, "%v", err).advise("wait until `picket status` shows it in sync")
	}
	if len(v.InSync) == 0 {
		return promoteAnyway(obstacle(CauseStale, "%v", err), v.Name, node).advise("choose the copy to go on with")
	}
	current := strings.Join(v.InSync, " or ")
	return promoteAnyway(obstacle(CauseStale, "%v, as that on %s does", err, current), v.Name, node).
		advise("bring %s back and nothing is lost; only if that is impossible, give up the writes that %s lacks", current, node)
}

// unready keeps a planned move from stopping a service for a standby that
// could not then be promoted. The in-sync record already does so where there is one.
func unready(u *Unit, v *ledger.Service, node string) *Obstacle {
	if u.Service.Replication != config.Scored || !v.Held() || v.Hold.Node == node || v.Replicas[node].Promotable {
		return nil
	}
	return obstacle(CauseUnready, "its copy of %s cannot be promoted%s", u.Name, detail(v.Replicas[node]))
}

func detail(r ledger.Replica) string {
	if r.Detail == "" {
		return ""
	}
	return " (" + r.Detail + ")"
}

// chooseCopy picks among nodes, which are in order of preference, by their data.
// best is the choice on preference alone.
func (p *planner) chooseCopy(u *Unit, nodes []string, best placement) placement {
	v := p.service(u)
	if v.Guarded && v.New() {
		return p.chooseFirstCopy(u, nodes, best)
	}
	// Any synchronous copy has every acknowledged write, so comparing them is
	// worth a delay only after a fault, to spare the others a rewind.
	planned := best.node == v.MoveTo || best.node == v.Last && !v.Lost
	if v.Guarded && len(nodes) == 1 || u.Service.Replication >= config.Synchronous && planned {
		return best
	}

	var able, unable []string
	for _, node := range nodes {
		switch r := v.Replicas[node]; {
		case !r.Final || r.After != v.Token:
			return placement{obstacle: obstacle(CauseComparing, "%s has yet to say how much data it holds", node)}
		case r.Promotable && (v.Lineage == "" || r.Lineage == v.Lineage):
			able = append(able, node)
		default:
			unable = append(unable, node+detail(r))
		}
	}
	if len(able) == 0 {
		return placement{obstacle: obstacle(CauseUnready, "no copy can be promoted: %s", strings.Join(unable, ", ")).
			advise("mend one of them; Picket keeps looking")}
	}
	if u.Service.Replication == config.Scored && able[0] == v.MoveTo {
		return best
	}
	// Of equals, MaxFunc returns the first, which is the most preferred.
	node := slices.MaxFunc(able, func(a, b string) int {
		x, y := v.Replicas[a], v.Replicas[b]
		return cmp.Or(cmp.Compare(x.Epoch, y.Epoch), cmp.Compare(x.Offset, y.Offset))
	})
	if node == best.node {
		return best
	}
	return placement{node: node, reason: node + " had the most advanced copy"}
}

// chooseFirstCopy finds the data that a new service adopts, or else lets it
// create some. An absent node could have data, so all must answer.
func (p *planner) chooseFirstCopy(u *Unit, nodes []string, best placement) placement {
	v := p.service(u)
	var holders, active, found []string
	for _, node := range u.Nodes {
		r, reported := v.Replicas[node]
		if !reported {
			return placement{obstacle: obstacle(CauseComparing, "%s has yet to say whether it holds data", node).
				advise("bring %s up, or take it out of the service's `nodes`", node)}
		}
		if !r.Empty {
			holders = append(holders, node)
			found = append(found, fmt.Sprintf("%s has system %q%s", node, r.Lineage, detail(r)))
		}
		if r.WasActive && !r.Empty {
			active = append(active, node)
		}
	}
	if len(holders) == 0 {
		return best
	}
	plain := len(active) == 1 && !slices.ContainsFunc(holders, func(node string) bool {
		return v.Replicas[node].Lineage != v.Replicas[active[0]].Lineage
	})
	switch {
	case !plain:
		o := obstacle(CauseUnclear, "it is not clear which data is current: %s", strings.Join(found, "; "))
		return placement{obstacle: promoteAnyway(o, v.Name, slices.Concat(active, holders)[0]).
			advise("move the data that is not wanted away, or name the node whose data is")}
	case !slices.Contains(nodes, active[0]):
		o := p.bars(u.group, active[0], automatic)
		o.Reason = fmt.Sprintf("its data is on %s, but %s", active[0], o.Reason)
		return placement{obstacle: o}
	}
	return placement{node: active[0], reason: active[0] + " had the existing data"}
}
