package plan

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Hypothesis is what a Forecast supposes. Every part is optional.
type Hypothesis struct {
	Down  []string     // members that the others do not hear
	Model *Model       // a configuration that is applied
	Order ledger.Order // an operator's command
}

// Outcome is where a Forecast ends.
type Outcome struct {
	Steps []string
	// Without a majority the ledger stands still, and Plan is nil.
	Quorate bool
	State   *ledger.State
	Plan    Plan
}

// Forecast plays the planner and the ledger forward on a copy of the state, until
// nothing more happens. Nodes do at once what they are told, fence devices behave
// as at their last check, and whatever is down stays down. The error is the
// ledger's refusal of the hypothesis.
func Forecast(m *Model, s *ledger.State, h Hypothesis) (Outcome, error) {
	f := &forecast{Model: m, state: s.Clone(), down: slices.Clone(h.Down), unfenceable: map[string]bool{}}
	f.state.History = nil
	if fence, ok := h.Order.(ledger.Fence); ok {
		f.down = append(f.down, fence.Target)
	}
	for _, voter := range f.state.Members {
		if !slices.Contains(f.down, voter.Name) {
			f.live = append(f.live, voter)
		}
	}
	if len(f.live) < s.Majority() {
		f.loseMajority()
		return Outcome{Steps: f.steps, State: f.state}, nil
	}
	if err := f.suppose(h); err != nil {
		return Outcome{}, err
	}
	f.accuse()
	// Each service stops, is granted and starts, in as many rounds at worst.
	for range 4*len(f.state.Services) + 4 {
		f.fence()
		f.answer()
		if f.plan = Next(f.Model, f.state); !f.perform() {
			break
		}
	}
	return Outcome{Steps: f.steps, Quorate: true, State: f.state, Plan: f.plan}, nil
}

type forecast struct {
	*Model
	state        *ledger.State
	plan         Plan
	down         []string
	live         []*ledger.Member
	unfenceable  map[string]bool
	reconfigured bool
	steps        []string
}

func (f *forecast) say(format string, args ...any) {
	f.steps = append(f.steps, fmt.Sprintf(format, args...))
}

// apply reports whether the ledger accepted the ops. What it rejects shows in
// the outcome, as something that did not happen.
func (f *forecast) apply(by *ledger.Member, ops ...ledger.Op) bool {
	return len(ops) > 0 && f.state.Apply(f.state.Index+1, ledger.Command{By: by.ID, Ops: ops}) == nil
}

func (f *forecast) command(op ledger.Order) error {
	return f.state.Apply(f.state.Index+1, ledger.Command{By: f.live[0].ID, Order: f.state.Orders + 1, Ops: []ledger.Op{op}})
}

func (f *forecast) suppose(h Hypothesis) error {
	if h.Model != nil {
		// The copy is made to trust a key that is no secret.
		key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
		f.state.Config.Signer = ed25519.PublicKey(key[ed25519.SeedSize:])
		sealed := ledger.Seal(h.Model.LedgerConfig(f.state.Config.Revision+1, f.state.Config.KeyID), key)
		if err := f.command(ledger.Configure{Sealed: sealed, Consent: sealed.Signature}); err != nil {
			return err
		}
		f.Model, f.reconfigured = h.Model, true
	}
	if h.Order != nil {
		return f.command(h.Order)
	}
	return nil
}

func (f *forecast) loseMajority() {
	f.say("%d of %d voters remain, and a majority is %d: nobody is fenced, and nothing is taken over",
		len(f.live), len(f.state.Members), f.state.Majority())
	for _, v := range f.state.Services {
		switch u := f.Unit(v.Name); {
		case !v.Held() || slices.Contains(f.down, v.Hold.Node):
		case f.state.Unmanaged(v) || u != nil && u.Service.KeepRunning:
			f.say("%s leaves %s running", v.Hold.Node, v.Name)
		default:
			f.say("%s stops %s when its lease runs out", v.Hold.Node, v.Name)
		}
	}
}

func (f *forecast) accuse() {
	for _, m := range f.state.Members {
		if m.Witness || m.Condemned() || !m.Expelled() && !slices.Contains(f.down, m.Name) {
			continue
		}
		for _, voter := range f.live {
			if voter != m && !m.Condemned() {
				f.apply(voter, ledger.Accuse{Target: m.Name, Incarnation: m.Incarnation, Number: m.Accusations[voter.Name].Number + 1})
			}
		}
		switch {
		case !m.Condemned() || m.Presence == ledger.Left:
		case f.state.NeedsFence(m):
			f.say("after %v, a majority agrees that the lease of %s is over", f.state.Config.Tolerance, m.Name)
		default:
			f.say("after %v, %s is marked lost; nothing waits for it to be fenced", f.state.Config.Tolerance, m.Name)
		}
	}
}

// workers returns the nodes that act.
func (f *forecast) workers() []*ledger.Member {
	return slices.DeleteFunc(slices.Clone(f.live), func(m *ledger.Member) bool { return !m.Up() })
}

func (f *forecast) fence() {
	for _, m := range f.state.Members {
		if !f.state.NeedsFence(m) || f.unfenceable[m.Name] {
			continue
		}
		var by []string
		for _, worker := range f.workers() {
			by = append(by, worker.Name)
		}
		// A device that has just failed is not believed for its last check.
		r := f.Readiness(m, by)
		if problem := cmp.Or(m.Verdict.Failure, r.Problem); problem != "" {
			f.unfenceable[m.Name] = true
			f.apply(f.live[0], ledger.EndTurn{Target: m.Name, Power: m.Power, Answer: problem})
			f.say("%s cannot be fenced: %s", m.Name, problem)
		} else if f.apply(f.live[0], ledger.Confirm{Target: m.Name, Verdict: m.Verdict.Number}) {
			f.say("%s is fenced through %s", m.Name, r.Means)
		}
	}
}

// Readiness is whether a node could be fenced. One of its fields is set.
type Readiness struct {
	Means   string // the first level that works
	Problem string
}

// Readiness says, from the recorded checks, whether one of the given nodes could
// fence the target. A device that has yet to be checked does not count.
func (m *Model) Readiness(target *ledger.Member, by []string) Readiness {
	by = slices.DeleteFunc(slices.Clone(by), func(node string) bool { return node == target.Name })
	if len(by) == 0 {
		return Readiness{Problem: "no other node is up to do it"}
	}
	levels, watchdog := m.Devices(target.Name)
	var problems []string
	for _, level := range levels {
		var first string
		for _, node := range by {
			r := levelReadiness(target, level, node)
			if r.Problem == "" {
				return r
			}
			first = cmp.Or(first, r.Problem)
		}
		problems = append(problems, first)
	}
	switch {
	case watchdog != nil && target.Watchdog > 0:
		return Readiness{Means: fmt.Sprintf("its watchdog (%v)", target.Watchdog)}
	case watchdog != nil:
		problems = append(problems, "its watchdog is not armed")
	case len(levels) == 0:
		problems = append(problems, "it has no fence device")
	}
	return Readiness{Problem: strings.Join(problems, "; ")}
}

func levelReadiness(target *ledger.Member, level []config.Device, by string) Readiness {
	var labels []string
	for _, d := range level {
		check, checked := target.CheckOf(by, d.Digest)
		if !checked {
			return Readiness{Problem: fmt.Sprintf("%s has yet to check its %s device", by, d.Agent)}
		}
		if problem := cmp.Or(check.Problem, target.Distrust(d.Digest)); problem != "" {
			return Readiness{Problem: check.Label + ": " + problem}
		}
		labels = append(labels, check.Label)
	}
	return Readiness{Means: strings.Join(labels, " and ")}
}

// answer makes each node say what the planner waits to hear from it.
func (f *forecast) answer() {
	var free []*Unit
	for _, u := range f.order {
		if u.Replicated() && !f.service(u).Held() {
			free = append(free, u)
		}
	}
	for _, m := range f.workers() {
		ops := []ledger.Op{ledger.Probed{Incarnation: m.Incarnation, Index: f.state.Index}, ledger.Record{Epoch: f.state.Epoch}}
		if _, watchdog := f.Devices(m.Name); watchdog != nil && f.reconfigured {
			ops = append(ops, ledger.Armed{Incarnation: m.Incarnation, Revision: f.state.Config.Revision, Timeout: watchdog.Values.Duration("timeout")})
		}
		for _, u := range free {
			if v := f.service(u); slices.Contains(u.Nodes, m.Name) {
				ops = append(ops, ledger.Copied{Service: v.Name, Incarnation: m.Incarnation, Digest: v.Digest, Replica: f.finalCopy(v, m.Name)})
			}
		}
		f.apply(m, ops...)
	}
}

func (f *forecast) service(u *Unit) *ledger.Service { return f.state.Service(u.Name) }

// finalCopy is what the node would report once the service is held by nobody.
func (f *forecast) finalCopy(v *ledger.Service, node string) ledger.Replica {
	r, reported := v.Replicas[node]
	if !reported {
		r = ledger.Replica{Empty: v.Guarded && v.New(), Promotable: f.reconfigured || slices.Contains(v.InSync, node), Lineage: v.Lineage}
	}
	r.Final, r.After = true, v.Token
	return r
}

// perform carries the plan out, and reports whether anything changed.
func (f *forecast) perform() bool {
	ops := map[string][]ledger.Op{}
	for i, d := range f.plan {
		v := f.state.Services[i]
		if d.Withdraw != "" {
			f.say("the move of %s is called off: %s", v.Name, d.Withdraw)
			ops[f.live[0].Name] = append(ops[f.live[0].Name], ledger.Withdraw{Service: v.Name, Orders: f.state.Orders})
		}
		switch d.Action {
		case Stop:
			f.say("%s stops %s: %s", d.Node, v.Name, d.Reason)
			ops[d.Node] = append(ops[d.Node], ledger.Release{Service: v.Name, Token: v.Hold.Token})
		case Start:
			f.say("%s starts %s: %s", d.Node, v.Name, d.Reason)
			ops[d.Node] = append(ops[d.Node], ledger.Started{Service: v.Name, Token: v.Hold.Token, Lineage: "new"})
		}
	}
	claim, grants := f.plan.Claim(f.state)
	changed := grants && f.apply(f.live[0], claim)
	for _, m := range f.live {
		changed = f.apply(m, ops[m.Name]...) || changed
	}
	return changed
}
