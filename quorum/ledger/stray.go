package ledger

// A power-off that ends unconfirmed is a stray: its device may yet carry it out,
// after the node has rejoined. A holder is then fenced and powered on like any
// that crashed. The rules here bring back a node that holds nothing.

// strayVersion is the ledger version from which strays are recorded.
const strayVersion = 2

// noteStray is for a turn that ends without the reading that it was to get.
func (c *change) noteStray(m *Member) {
	if !m.Power.On && c.CommonVersion() >= strayVersion {
		m.Stray = c.Index
	}
}

// MayBeOffByStray reports whether a stray may be why the node is silent, while
// nothing else is going to switch its power.
func (s *State) MayBeOffByStray(m *Member) bool {
	return m.Stray != 0 && m.Condemned() && !m.Verdict.Fenced && m.Presence == Present &&
		!m.Switching() && !m.Expulsion.Force && !s.Maintenance && len(s.Holds(m.Name)) == 0
}

// EndStray forgets a stray, because it is too old to land or because it has.
type EndStray struct {
	Target  string
	Stray   Index
	Landed  bool  // a device read off, so the node is to be powered on
	Verdict Index // that stood before that reading
}

func (op EndStray) apply(c *change) error {
	m, err := c.node(op.Target)
	if err != nil {
		return err
	}
	if m.Stray != op.Stray || op.Landed && (!c.MayBeOffByStray(m) || m.Verdict.Number != op.Verdict) {
		return ErrSuperseded
	}
	m.Stray = 0
	if op.Landed {
		c.record(Event{Kind: Noted, Node: m.Name, Text: "it reads off, so its device has carried out an earlier power-off late"})
		m.Power = Power{On: true, Undo: true, Verdict: op.Verdict, Executor: c.executor(m, "")}
	}
	return nil
}
