package plan

import (
	"fmt"

	"github.com/picket-ha/picket/quorum/ledger"
)

// Action is what should happen to a service next.
type Action string

// The actions. Node is where each applies.
const (
	Keep      Action = "keep"      // the holder keeps it running
	Start     Action = "start"     // the holder starts it
	Stop      Action = "stop"      // the holder stops and releases it
	Grant     Action = "grant"     // it is to be claimed for Node
	Wait      Action = "wait"      // it should run and cannot; Obstacle says why
	Rest      Action = "rest"      // it is stopped, as ordered
	Unmanaged Action = "unmanaged" // it is in maintenance
)

// Cause classifies an Obstacle.
type Cause string

// Everything that can keep a service from running.
const (
	CauseFencing     Cause = "fencing"      // its holder is being fenced
	CauseFenceFailed Cause = "fence-failed" // and the devices do not confirm it
	CauseUnprobed    Cause = "unprobed"     // a node may be running it
	CauseDependency  Cause = "dependency"   // what it comes after, or runs with, is not up
	CauseStopped     Cause = "stopped"      // an operator stopped it, or what it comes after
	CauseMaintenance Cause = "maintenance"
	CauseAbsent      Cause = "absent" // the node is not in good standing
	CauseNotAllowed  Cause = "not-allowed"
	CauseDrained     Cause = "drained"
	CauseFailed      Cause = "failed"
	CauseApart       Cause = "apart"
	CauseWatchdog    Cause = "watchdog" // the node's is not armed
	CauseLimit       Cause = "failover-limit"
	CauseStale       Cause = "stale-copy"   // the copies at hand may lack writes
	CauseComparing   Cause = "comparing"    // the copies have yet to report
	CauseUnclear     Cause = "unclear-data" // several nodes have data, and none is clearly current
	CauseUnready     Cause = "unready"      // the copy says that it cannot be promoted
)

// Obstacle is a reason not to run, and the way past it.
type Obstacle struct {
	Cause  Cause
	Reason string
	// Command would remove it, and is empty for one that passes by itself or needs
	// a repair. Advice says what to do before it, or instead.
	Command, Advice string
}

func (o *Obstacle) Error() string { return o.Reason }

func obstacle(cause Cause, format string, args ...any) *Obstacle {
	return &Obstacle{Cause: cause, Reason: fmt.Sprintf(format, args...)}
}

func (o *Obstacle) run(format string, args ...any) *Obstacle {
	o.Command = "picket " + fmt.Sprintf(format, args...)
	return o
}

func (o *Obstacle) advise(format string, args ...any) *Obstacle {
	o.Advice = fmt.Sprintf(format, args...)
	return o
}

// Decision is the next step for one of the ledger's services.
type Decision struct {
	Service  string
	Action   Action
	Node     string
	Reason   string
	Obstacle *Obstacle // for Wait, Rest and Unmanaged
	// Withdraw is why an operator's pending move is to be called off, if it is.
	Withdraw string
	// Standbys are the nodes that should follow a replicated service.
	Standbys []string
}

// Plan has a Decision for each of State.Services, in the same order.
type Plan []Decision

// Claim returns the op that makes the plan's grants, if it has any.
func (p Plan) Claim(s *ledger.State) (ledger.Claim, bool) {
	claim := ledger.Claim{LastToken: s.LastToken, Orders: s.Orders}
	for _, d := range p {
		if d.Action == Grant {
			claim.Grants = append(claim.Grants, ledger.Grant{
				Service: d.Service, Node: d.Node, Incarnation: s.Member(d.Node).Incarnation, Reason: d.Reason,
			})
		}
	}
	return claim, len(claim.Grants) > 0
}
