package ledger

import (
	"errors"
	"fmt"
	"slices"
)

// Power is the switching of one node's power. It has one executor at a time,
// and the node gets no grant until it ends. The zero value is none.
type Power struct {
	Verdict  Index
	On       bool
	Undo     bool // its power went off when nothing needed that any more
	Executor string
	Turn     int // counts the attempts that have ended
}

// powerOnTurns bounds the attempts to power a node on; nothing waits for those.
const powerOnTurns = 5

// Switching reports whether the member's power may be switched at any moment.
func (m *Member) Switching() bool { return m.Power.Executor != "" }

// NeedsFence reports whether something waits for the node to be powered off.
func (s *State) NeedsFence(m *Member) bool {
	if !m.Condemned() || m.Verdict.Fenced {
		return false
	}
	return m.Expulsion.Force || slices.ContainsFunc(s.Services, func(v *Service) bool {
		return v.Hold.Node == m.Name && !s.Unmanaged(v)
	})
}

// PowerWanted reports whether the member's Power is still to be carried out.
func (s *State) PowerWanted(m *Member) bool {
	if m.Power.Undo {
		return m.Switching() && !m.Verdict.Fenced && !s.NeedsFence(m)
	}
	if !m.Switching() || m.Power.Verdict != m.Verdict.Number {
		return false
	}
	return m.Power.On || s.NeedsFence(m)
}

// assignPower opens a power-off that is due, and replaces an executor that has
// no lease and so sends no more commands.
func (c *change) assignPower(m *Member) {
	if m.Switching() {
		if e := c.Member(m.Power.Executor); e != nil && !e.Condemned() && e.Presence != Left {
			return
		}
		c.noteStray(m)
		c.nextTurn(m)
	}
	if !m.Switching() && c.NeedsFence(m) {
		m.Power = Power{Verdict: m.Verdict.Number, Executor: c.executor(m, "")}
	}
}

func (c *change) nextTurn(m *Member) {
	if !c.PowerWanted(m) {
		m.Power = Power{}
		return
	}
	m.Power.Executor = c.executor(m, m.Power.Executor)
	m.Power.Turn++
}

// executor picks the node after the previous one. The first turn goes to an
// accuser, since it has just been heard from.
func (s *State) executor(target *Member, previous string) string {
	var able []string
	for _, m := range s.Members {
		// One that has yet to join counts: it may be unable to until the fence ends.
		if m != target && !m.Witness && !m.Condemned() && !m.Expelled() && m.Presence != Left {
			able = append(able, m.Name)
		}
	}
	for _, name := range able {
		if previous == "" && slices.Contains(target.Verdict.Accusers, name) || previous != "" && name > previous {
			return name
		}
	}
	if len(able) == 0 {
		return ""
	}
	return able[0]
}

// Confirm records that Target was read to be off after the verdict.
type Confirm struct {
	Target   string
	Verdict  Index
	Evidence string
	StayOff  string // why it is not to be powered on again, if so
	Reset    bool   // its watchdog reset it, so there is no power to restore
}

func (op Confirm) apply(c *change) error {
	m, err := c.unfenced(op.Target, op.Verdict)
	if err != nil {
		return err
	}
	m.Fences = with(m.Fences, op.Verdict)
	c.fence(m, op.Evidence)
	if !op.Reset {
		m.Stray = 0
	}
	if op.StayOff != "" {
		c.record(Event{Kind: LeftOff, Node: m.Name, Text: op.StayOff})
	} else if !op.Reset && m.Switching() {
		m.Power = Power{Verdict: op.Verdict, On: true, Executor: m.Power.Executor}
	}
	return nil
}

// Attest is an operator's word that Target is off.
type Attest struct {
	Target  string
	Verdict Index
	Who     string
}

func (op Attest) apply(c *change) error {
	if m := c.Member(op.Target); m != nil && !m.Witness && !m.Condemned() {
		return fmt.Errorf("a majority still hears %s, so it is not off; power it off first, or run `picket fence %s`", m.Name, m.Name)
	}
	m, err := c.unfenced(op.Target, op.Verdict)
	if err != nil {
		return err
	}
	c.fence(m, fmt.Sprintf("%s on %s attests that it is off", op.Who, c.by.Name))
	return nil
}

func (s *State) unfenced(target string, verdict Index) (*Member, error) {
	m, err := s.node(target)
	switch {
	case err != nil:
		return nil, err
	case !m.Condemned() || m.Verdict.Number != verdict:
		return nil, ErrSuperseded
	case m.Verdict.Fenced:
		return nil, fmt.Errorf("%s is already known to be off", target)
	}
	return m, nil
}

func (c *change) fence(m *Member, evidence string) {
	m.Verdict.Fenced, m.Verdict.Failure = true, ""
	c.record(Event{Kind: Fenced, Node: m.Name, Text: evidence})
	c.endHolds(m, "it is off", func(*Service) bool { return true })
}

// EndTurn ends one attempt to switch Target's power, other than by Confirm. The
// executor proposes it, or another node once the attempt is overdue.
type EndTurn struct {
	Target string
	Power  Power
	Done   bool   // the power is as was ordered
	Unsent bool   // it is certain that no command went out
	Answer string // what the devices said
	// StayOff says why a node that rejoined too late is not to be powered on, if so.
	StayOff string
}

func (op EndTurn) apply(c *change) error {
	m, err := c.node(op.Target)
	if err != nil {
		return err
	}
	if !m.Switching() || m.Power != op.Power {
		return ErrSuperseded
	}
	if op.Done {
		m.Stray = 0
	} else if !op.Unsent {
		c.noteStray(m)
	}
	switch {
	case m.Power.On && op.Done:
		c.record(Event{Kind: PoweredOn, Node: m.Name, Text: op.Answer})
		m.Power = Power{}
	case op.Done && m.Power.Verdict != m.Verdict.Number && !c.NeedsFence(m):
		// The reading is older than any later verdict, so it ends no hold.
		c.record(Event{Kind: Noted, Node: m.Name, Text: "it rejoined, but the command to power it off was already on its way: " + op.Answer})
		m.Power = Power{On: true, Undo: true, Verdict: m.Power.Verdict, Executor: m.Power.Executor}
		if op.StayOff != "" {
			c.record(Event{Kind: LeftOff, Node: m.Name, Text: op.StayOff})
			m.Power = Power{}
		}
	case !c.PowerWanted(m):
		if !m.Power.On && !m.Verdict.Fenced && op.Answer != "" {
			c.record(Event{Kind: Noted, Node: m.Name, Text: "its power-off is no longer needed, and ended unconfirmed: " + op.Answer})
		}
		m.Power = Power{}
	case m.Power.On && m.Power.Turn+1 >= powerOnTurns:
		c.record(Event{Kind: LeftOff, Node: m.Name, Text: "it could not be powered on: " + op.Answer})
		m.Power = Power{}
	default:
		if !m.Power.On {
			c.failFence(m, op.Answer)
		}
		c.nextTurn(m)
	}
	c.assignPower(m)
	return nil
}

// failFence keeps the answer for status. Retries go on for ever, so only the
// first few go into history.
func (c *change) failFence(m *Member, answer string) {
	if answer != m.Verdict.Failure && m.Power.Turn < eventsOfAKind {
		c.record(Event{Kind: FenceFailed, Node: m.Name, Text: answer})
	}
	m.Verdict.Failure = answer
}

// Fence is an operator's order to power a node off.
type Fence struct {
	Target string
	Who    string
}

func (op Fence) apply(c *change) error {
	m, err := c.node(op.Target)
	if err != nil {
		return err
	}
	if len(c.Members)-1 < c.Majority() {
		return errors.New("the other voters are no majority, so they cannot fence it; add a voter first")
	}
	if c.executor(m, "") == "" {
		return fmt.Errorf("no other node is up to switch the power of %s; bring one back first, or power it off yourself", m.Name)
	}
	m.Expulsion = Expulsion{Reason: fmt.Sprintf("%s on %s ordered a fence", op.Who, c.by.Name), Force: true}
	if m.Verdict.Fenced {
		// It may have been powered on since.
		m.Verdict = Verdict{Number: c.Index, Accusers: m.Verdict.Accusers}
	}
	c.record(Event{Kind: Expelled, Node: m.Name, Text: m.Expulsion.Reason})
	c.settle()
	return nil
}

// ForgetFence stops an old fence from counting towards the limit.
type ForgetFence struct {
	Target  string
	Verdict Index
}

func (op ForgetFence) apply(c *change) error {
	m, err := c.node(op.Target)
	if err == nil {
		m.Fences = without(m.Fences, func(v Index) bool { return v == op.Verdict })
	}
	return err
}
