package ledger

import (
	"errors"
	"slices"
	"time"
)

// Join begins a new incarnation of the proposer, which has verified that it
// runs nothing but the Kept services, which are in maintenance.
type Join struct {
	After    Index // its previous incarnation
	Probed   Index // the entry as of which it verified
	Boot     uint64
	Identity Identity
	Kept     []string
}

func (op Join) apply(c *change) error {
	m := c.by
	if m.Witness || m.Incarnation != op.After {
		return ErrSuperseded
	}
	if m.AwaitsForcedFence(op.Boot) {
		return errors.New("it is to be powered off first")
	}
	text := "it runs nothing"
	if len(op.Kept) > 0 {
		text += " but what is in maintenance"
	}
	if m.Verdict.Fenced && m.Boot == op.Boot {
		text += "; WARNING: it was said to be off, yet has not restarted: check its fence devices"
	}
	c.record(Event{Kind: Joined, Node: m.Name, Text: text})
	c.endHolds(m, "it has verified that the service is stopped", func(v *Service) bool {
		return !slices.Contains(op.Kept, v.Name)
	})
	for _, v := range c.Services {
		delete(v.Replicas, m.Name)
	}
	for voter, a := range m.Accusations {
		m.Accusations[voter] = Accusation{Number: a.Number}
	}
	if len(op.Kept) == 0 {
		m.Watchdog = 0
	}
	m.Incarnation, m.Boot, m.Identity, m.Probed = c.Index, op.Boot, op.Identity, op.Probed
	m.Presence, m.Expulsion, m.Verdict = Present, Expulsion{}, Verdict{}
	c.settle()
	return nil
}

// AwaitsForcedFence reports whether an operator wants this boot ended.
func (m *Member) AwaitsForcedFence(boot uint64) bool {
	return m.Expulsion.Force && m.Expulsion.Service == "" && !m.Verdict.Fenced && m.Boot == boot
}

// Probed says that, as of entry Index, the proposer ran no service that it did
// not hold, and none under an outdated definition.
type Probed struct {
	Incarnation, Index Index
}

func (op Probed) apply(c *change) error {
	if err := c.current(op.Incarnation); err != nil {
		return err
	}
	c.by.Probed = max(c.by.Probed, op.Index)
	return nil
}

// Armed records the timeout of the proposer's watchdog. It is never lowered, so
// a fence that waits it out waits long enough. Zero says that none may rely on it.
type Armed struct {
	Incarnation Index
	Revision    uint64 // of the configuration
	Timeout     time.Duration
}

func (op Armed) apply(c *change) error {
	if err := c.current(op.Incarnation); err != nil {
		return err
	}
	if c.by.Condemned() || op.Revision != c.Config.Revision {
		return ErrSuperseded
	}
	if op.Timeout == 0 || op.Timeout > c.by.Watchdog {
		c.by.Watchdog = op.Timeout
	}
	return nil
}

// Leave moves the proposer through a clean shutdown.
type Leave struct {
	Incarnation Index
	To          Presence
}

func (op Leave) apply(c *change) error {
	if err := c.current(op.Incarnation); err != nil {
		return err
	}
	if op.To <= c.by.Presence || op.To > Left {
		return ErrSuperseded
	}
	c.by.Presence = op.To
	if op.To == Left {
		c.record(Event{Kind: Departed, Node: c.by.Name, Text: "its daemon was shut down"})
		c.settle()
	}
	return nil
}
