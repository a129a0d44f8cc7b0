package ledger

import (
	"errors"
	"fmt"
)

// Op is one change to the ledger. Each names the state it was made for, so one
// that arrives late, twice or out of order is rejected or changes nothing.
type Op interface {
	apply(*change) error
}

// Command is one log entry: ops that are accepted or rejected one by one.
type Command struct {
	ID   uint64 // lets the proposer recognise it
	By   ID
	Time int64 // the proposer's wall clock in Unix nanoseconds, for history only
	// Order is State.Orders+1 for an operator's command, and otherwise zero.
	Order uint64
	Needs int // the ledger version that its ops call for
	Ops   []Op
}

// Rejections that need no further words.
var (
	ErrSuperseded = errors.New("superseded by a later change")
	ErrConcurrent = errors.New("another operator's command came first; look at the cluster again, then repeat yours")
)

// change is the state while one command is applied.
type change struct {
	*State
	by     *Member
	time   int64
	order  bool
	counts map[EventKind]int
}

// Apply applies the command as entry index, and returns the first rejection.
func (s *State) Apply(index Index, cmd Command) error {
	s.Index = index
	c := &change{State: s, time: cmd.Time, order: cmd.Order != 0}
	for _, m := range s.Members {
		if m.ID == cmd.By {
			c.by = m
		}
	}
	if c.by == nil {
		return errors.New("proposed by a member without a vote")
	}
	if err := s.understood(cmd.Needs); err != nil {
		return err
	}
	if c.order {
		if cmd.Order != s.Orders+1 {
			return ErrConcurrent
		}
		s.Orders++ // even if it is rejected, so that a copy cannot succeed later
	}
	var first error
	for _, op := range cmd.Ops {
		if err := c.run(op); first == nil {
			first = err
		}
	}
	s.dropRetired()
	c.summarize()
	return first
}

func (c *change) run(op Op) error {
	if _, ordered := op.(Order); ordered != c.order {
		return fmt.Errorf("%T is in the wrong kind of command", op)
	}
	return op.apply(c)
}

// understood keeps a feature unused until every voter has it. An older build
// reaches the same verdict without knowing the feature.
func (s *State) understood(version int) error {
	for _, m := range s.Members {
		if m.Version < version {
			return fmt.Errorf("%s runs an older Picket that lacks this feature; upgrade it first", m.Name)
		}
	}
	return nil
}

// Try returns the state that would follow if the member's ops were applied next.
func (s *State) Try(by ID, ops ...Op) (*State, error) {
	cmd := Command{By: by, Ops: ops}
	if len(ops) > 0 {
		if _, ordered := ops[0].(Order); ordered {
			cmd.Order = s.Orders + 1
		}
	}
	next := s.Clone()
	err := next.Apply(s.Index+1, cmd)
	return next, err
}

// node returns the named data node.
func (s *State) node(name string) (*Member, error) {
	m := s.Member(name)
	switch {
	case m == nil:
		return nil, fmt.Errorf("there is no node %q; `picket status` lists them", name)
	case m.Witness:
		return nil, fmt.Errorf("%s is a witness, which only votes", name)
	}
	return m, nil
}

// current checks that the proposer speaks for its present incarnation.
func (c *change) current(incarnation Index) error {
	if incarnation == 0 || c.by.Incarnation != incarnation {
		return ErrSuperseded
	}
	return nil
}
