package ledger

import (
	"fmt"
	"strings"
	"time"
)

// Accusation is one voter's latest word on one node.
type Accusation struct {
	Number   uint64
	Standing bool
}

// Expulsion tells the voters to let a node's lease run out although it answers.
type Expulsion struct {
	Reason  string
	Service string // what it could not stop, if that is the reason
	Force   bool   // it is to be powered off even if it holds nothing
}

// Verdict says that a majority has stopped acknowledging a node and waited out
// its promises, so that the node's lease is over. The zero value is no verdict.
type Verdict struct {
	Number   Index
	Accusers []string
	Fenced   bool   // the node was confirmed or attested to be off
	Failure  string // what the devices last answered, while it is not
}

// Accuse says that the proposer will not acknowledge Target until a later
// Retract is applied, and that every promise it made has run out.
type Accuse struct {
	Target      string
	Incarnation Index
	Number      uint64
	Silence     time.Duration
}

func (op Accuse) apply(c *change) error {
	m, err := c.nextWord(op.Target, op.Number)
	if err != nil {
		return err
	}
	// One against an earlier incarnation uses up its number and no more.
	standing := op.Incarnation == m.Incarnation
	put(&m.Accusations, c.by.Name, Accusation{Number: op.Number, Standing: standing})
	if standing && !m.Condemned() && m.Presence != Left {
		text := fmt.Sprintf("%s has not heard %s for %v", c.by.Name, m.Name, op.Silence.Round(time.Millisecond))
		if op.Silence == 0 {
			text = fmt.Sprintf("%s has not heard %s since its own start", c.by.Name, m.Name)
		}
		if m.Expelled() {
			text = fmt.Sprintf("%s has let the lease of %s run out", c.by.Name, m.Name)
		}
		c.record(Event{Kind: Accused, Node: m.Name, Text: text})
	}
	c.settle()
	return nil
}

// Retract withdraws the proposer's accusation. A verdict already reached stays.
type Retract struct {
	Target string
	Number uint64
}

func (op Retract) apply(c *change) error {
	m, err := c.nextWord(op.Target, op.Number)
	if err != nil {
		return err
	}
	if m.Accusations[c.by.Name].Standing && !m.Condemned() {
		c.record(Event{Kind: Retracted, Node: m.Name, Text: c.by.Name + " withdraws its accusation"})
	}
	put(&m.Accusations, c.by.Name, Accusation{Number: op.Number})
	return nil
}

// nextWord returns the target if number is the proposer's newest word on it.
func (c *change) nextWord(target string, number uint64) (*Member, error) {
	m, err := c.node(target)
	switch {
	case err != nil:
		return nil, err
	case m == c.by:
		return nil, fmt.Errorf("%s cannot vote on itself", target)
	case number <= m.Accusations[c.by.Name].Number:
		return nil, ErrSuperseded
	}
	return m, nil
}

// Expel reports a node that answers but cannot be trusted to stop a service.
type Expel struct {
	Target      string
	Incarnation Index
	// Service and Token name the hold that is stuck, if it is one.
	Service string
	Token   Token
	Reason  string
}

func (op Expel) apply(c *change) error {
	m, err := c.node(op.Target)
	if err != nil {
		return err
	}
	if v := c.Service(op.Service); op.Token != 0 && (v == nil || v.Hold.Token != op.Token) {
		return ErrSuperseded
	}
	if m.Incarnation != op.Incarnation || m.Expelled() || op.Reason == "" {
		return ErrSuperseded
	}
	// A copy that will not stop must be powered off even where no hold covers it.
	m.Expulsion = Expulsion{Reason: op.Reason, Service: op.Service, Force: op.Token == 0}
	c.record(Event{Kind: Expelled, Node: m.Name, Service: op.Service, Text: op.Reason})
	c.settle()
	return nil
}

// Accusers returns the voters whose accusation of the node stands.
func (s *State) Accusers(m *Member) []string {
	var names []string
	for _, voter := range s.Members {
		if m.Accusations[voter.Name].Standing {
			names = append(names, voter.Name)
		}
	}
	return names
}

// settle draws the consequences of a change: verdicts, the holds that a verdict
// alone ends, and who is to switch whose power.
func (c *change) settle() {
	for _, m := range c.Members {
		if accusers := c.Accusers(m); !m.Condemned() && len(accusers) >= c.Majority() {
			c.condemn(m, accusers)
		}
		if m.Condemned() {
			c.endHolds(m, "its lease is over, and its storage checks tokens", func(v *Service) bool {
				return v.TokenOnly && !c.Unmanaged(v)
			})
		}
	}
	for _, m := range c.Members {
		c.assignPower(m)
	}
}

func (c *change) condemn(m *Member, accusers []string) {
	m.Verdict = Verdict{Number: c.Index, Accusers: accusers}
	if m.Presence == Left {
		return
	}
	text := fmt.Sprintf("%s agree that the lease of %s is over", strings.Join(accusers, " and "), m.Name)
	if len(c.Holds(m.Name)) == 0 && !m.Expulsion.Force {
		text += "; it holds nothing, so it is only marked lost"
	}
	c.record(Event{Kind: Condemned, Node: m.Name, Text: text})
}
