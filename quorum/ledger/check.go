package ledger

import "slices"

// Check is one node's latest look at one of another node's fence devices.
type Check struct {
	By      string
	Device  string // its digest
	Label   string
	Problem string // empty if it works
	Wrong   bool   // it controls some other machine, and confirms nothing
}

// CheckOf returns what the node last found of the member's device.
func (m *Member) CheckOf(by, device string) (Check, bool) {
	i := slices.IndexFunc(m.Checks, func(k Check) bool { return k.By == by && k.Device == device })
	if i < 0 {
		return Check{}, false
	}
	return m.Checks[i], true
}

// Distrust returns why the member's device confirms nothing, or "".
func (m *Member) Distrust(device string) string {
	for _, k := range m.Checks {
		if k.Device == device && k.Wrong {
			return k.Problem
		}
	}
	return ""
}

// Checked replaces all of the proposer's checks of Target's devices.
type Checked struct {
	Target string
	Checks []Check
}

func (op Checked) apply(c *change) error {
	m, err := c.node(op.Target)
	if err != nil {
		return err
	}
	checks := without(m.Checks, func(k Check) bool { return k.By == c.by.Name })
	for _, k := range op.Checks {
		k.By = c.by.Name
		checks = append(checks, k)
		switch old, _ := m.CheckOf(k.By, k.Device); k.Problem {
		case old.Problem:
		case "":
			c.record(Event{Kind: DeviceGood, Node: m.Name, Text: k.Label + " works again from " + k.By})
		default:
			c.record(Event{Kind: DeviceBad, Node: m.Name, Text: k.Label + ", from " + k.By + ": " + k.Problem})
		}
	}
	m.Checks = checks
	return nil
}
