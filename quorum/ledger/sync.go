package ledger

import (
	"errors"
	"slices"
	"strings"
)

// Sync replaces the record of which standbys hold every acknowledged write. The
// holder lets go of a standby only after this is applied, and names a new one
// only after it has caught up. Repeating the record changes only its version,
// which ends every proposal made for the old one.
type Sync struct {
	Service  string
	Token    Token
	Version  uint64
	Standbys []string
}

func (op Sync) apply(c *change) error {
	v, err := c.held(op.Service, op.Token)
	switch {
	case err != nil:
		return err
	case !v.Guarded || op.Version != v.SyncVersion:
		return ErrSuperseded
	case c.by.Condemned():
		return errors.New("a condemned holder may not disqualify its successors")
	}
	set := slices.Compact(slices.Sorted(slices.Values(with(op.Standbys, c.by.Name))))
	if !slices.Equal(set, v.InSync) {
		text := "no standby is current"
		if len(op.Standbys) > 0 {
			text = "current standbys: " + strings.Join(op.Standbys, ", ")
		}
		c.record(Event{Kind: Synced, Node: c.by.Name, Service: v.Name, Token: op.Token, Text: text})
	}
	v.InSync = set
	v.SyncVersion++
	return nil
}

// Standbys returns InSync without the holder.
func (v *Service) Standbys() []string {
	return without(v.InSync, func(n string) bool { return n == v.Hold.Node })
}

// Copied records the proposer's copy of a replicated service.
type Copied struct {
	Service     string
	Incarnation Index
	Digest      string
	Replica     Replica
}

func (op Copied) apply(c *change) error {
	if err := c.current(op.Incarnation); err != nil {
		return err
	}
	v := c.Service(op.Service)
	if v == nil || v.Digest != op.Digest {
		return ErrSuperseded
	}
	put(&v.Replicas, c.by.Name, op.Replica)
	return nil
}
