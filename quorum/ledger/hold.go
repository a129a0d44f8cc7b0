package ledger

import (
	"errors"
	"fmt"
	"slices"
)

// Claim grants services, all of them or none. It names the grants and orders
// that its plan had seen, so two plans are never mixed.
type Claim struct {
	LastToken Token
	Orders    uint64
	Grants    []Grant // sorted by service
}

// Grant gives one service to one incarnation of a node.
type Grant struct {
	Service, Node string
	Incarnation   Index
	Reason        string
}

func (op Claim) apply(c *change) error {
	if op.LastToken != c.LastToken || op.Orders != c.Orders {
		return ErrSuperseded
	}
	for i, g := range op.Grants {
		v, m := c.Service(g.Service), c.Member(g.Node)
		if v == nil || m == nil || m.Incarnation != g.Incarnation || i > 0 && g.Service <= op.Grants[i-1].Service {
			return ErrSuperseded
		}
		if v.Held() {
			return fmt.Errorf("%s holds %s", v.Hold.Node, v.Name)
		}
		if other := c.Unprobed(v); other != nil {
			return fmt.Errorf("%s may be running %s", other.Name, v.Name)
		}
		if err := errors.Join(c.MayHold(m), v.MayServe(m.Name)); err != nil {
			return fmt.Errorf("%s cannot take %s: %w", m.Name, v.Name, err)
		}
	}
	for _, g := range op.Grants {
		c.grant(c.Service(g.Service), g)
	}
	return nil
}

func (c *change) grant(v *Service, g Grant) {
	c.LastToken++
	if v.Lost && g.Node != v.Last && g.Node != v.MoveTo {
		v.Failovers = with(v.Failovers, c.LastToken)
	}
	if v.Guarded && (len(v.InSync) == 0 || v.Approximate && !v.Lossy) {
		v.InSync = []string{g.Node}
	}
	v.Approximate = v.Lossy
	v.Hold = Hold{Node: g.Node, Token: c.LastToken, Digest: v.Digest, Reason: g.Reason}
	v.Token, v.Last, v.Lost, v.MoveTo = c.LastToken, g.Node, false, ""
	v.SyncVersion++
	c.record(Event{Kind: Granted, Node: g.Node, Service: v.Name, Token: v.Token, Text: g.Reason})
}

// MayHold returns why the member can be granted nothing now, or nil.
func (s *State) MayHold(m *Member) error {
	_, configured := s.Config.Member(m.Name)
	switch {
	case m.Witness || !configured:
		return errors.New("it is not a configured node")
	case m.Presence != Present:
		return errors.New("its daemon is shut down")
	case m.Verdict.Fenced:
		return errors.New("it is fenced")
	case m.Condemned():
		return errors.New("it is silent")
	case m.Expelled():
		return errors.New("it is expelled")
	case m.Incarnation == 0:
		return errors.New("it has not joined yet")
	case m.Switching():
		return errors.New("a command to its fence device may still be under way")
	case m.Recorded+1 < s.Epoch:
		return errors.New("it has yet to record a change of voters")
	}
	return nil
}

// MayServe returns why the node's data rules it out for the service, or nil.
func (v *Service) MayServe(node string) error {
	current := slices.Contains(v.InSync, node) && (!v.Approximate || v.Lossy || node == v.Last)
	if v.Guarded && !v.New() && !current {
		return errors.New("its copy is not known to hold every acknowledged write")
	}
	return nil
}

// New reports whether a Guarded service has yet to be given its first data.
func (v *Service) New() bool { return v.Lineage == "" && len(v.InSync) == 0 }

// Unprobed returns a node that may be running the service without a hold, or
// parts of it under an earlier configuration, or nil.
func (s *State) Unprobed(v *Service) *Member {
	for _, m := range s.Members {
		if m.Witness || m.Verdict.Fenced {
			continue
		}
		if m.Expulsion.Force && m.Expulsion.Service == v.Name {
			return m
		}
		// Nobody waits for an absent node that was given nothing.
		if m.Probed < v.Since && (!m.Condemned() && m.Presence != Left || len(s.Holds(m.Name)) > 0) {
			return m
		}
	}
	return nil
}

// held returns the service if the proposer holds it under the token.
func (c *change) held(service string, token Token) (*Service, error) {
	v := c.Service(service)
	if v == nil || !v.Held() || v.Hold.Token != token || v.Hold.Node != c.by.Name {
		return nil, ErrSuperseded
	}
	return v, nil
}

// Started says that the holder has the service running.
type Started struct {
	Service string
	Token   Token
	Lineage string
}

func (op Started) apply(c *change) error {
	v, err := c.held(op.Service, op.Token)
	if err != nil || v.Hold.Running {
		return err
	}
	v.Hold.Running = true
	if v.Guarded && v.Lineage == "" {
		v.Lineage = op.Lineage
	}
	delete(v.Failures, c.by.Name)
	c.record(Event{Kind: Running, Node: c.by.Name, Service: v.Name, Token: op.Token, Text: "all its resources are up"})
	return nil
}

// Release says that the holder has verified the stop of the service, and will
// never start it under this token again.
type Release struct {
	Service string
	Token   Token
	Reason  string
	Failed  bool // the service could not be kept running here
}

func (op Release) apply(c *change) error {
	v, err := c.held(op.Service, op.Token)
	if err != nil {
		return err
	}
	if c.by.AwaitsForcedFence(c.by.Boot) {
		return errors.New("an operator who orders a fence does not take the node's word")
	}
	kind := Released
	if op.Failed {
		kind = Failed
		v.Streak++
		put(&v.Failures, c.by.Name, Failure{Token: op.Token, Reason: op.Reason})
	}
	c.record(Event{Kind: kind, Node: c.by.Name, Service: v.Name, Token: op.Token, Text: op.Reason})
	v.Hold, v.Lost = Hold{}, op.Failed
	return nil
}

// endHolds ends those of the member's holds that the evidence covers.
func (c *change) endHolds(m *Member, evidence string, covered func(*Service) bool) {
	for _, v := range c.Services {
		if v.Hold.Node == m.Name && covered(v) {
			c.record(Event{Kind: Released, Node: m.Name, Service: v.Name, Token: v.Hold.Token, Text: evidence})
			v.Hold, v.Lost = Hold{}, true
		}
	}
}

// Withdraw drops an operator's move that can no longer be carried out.
type Withdraw struct {
	Service string
	Orders  uint64
	Reason  string
}

func (op Withdraw) apply(c *change) error {
	v := c.Service(op.Service)
	if v == nil || v.MoveTo == "" || op.Orders != c.Orders {
		return ErrSuperseded
	}
	c.record(Event{Kind: Noted, Node: v.MoveTo, Service: v.Name, Text: "the move is called off: " + op.Reason})
	v.MoveTo = ""
	return nil
}

// ForgetFailure lets a service run again where it once failed.
type ForgetFailure struct {
	Service, Node string
	Token         Token
}

func (op ForgetFailure) apply(c *change) error {
	v := c.Service(op.Service)
	if v == nil || v.Failures[op.Node].Token != op.Token {
		return ErrSuperseded
	}
	delete(v.Failures, op.Node)
	return nil
}

// Steady ends a streak of failures, once a hold has lasted.
type Steady struct {
	Service string
	Token   Token
}

func (op Steady) apply(c *change) error {
	v, err := c.held(op.Service, op.Token)
	if err == nil {
		v.Streak = 0
	}
	return err
}

// ForgetFailover stops an old failover from counting towards the limit.
type ForgetFailover struct {
	Service string
	Token   Token
}

func (op ForgetFailover) apply(c *change) error {
	v := c.Service(op.Service)
	if v == nil {
		return ErrSuperseded
	}
	v.Failovers = without(v.Failovers, func(t Token) bool { return t == op.Token })
	return nil
}
