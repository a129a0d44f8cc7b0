package ledger

import (
	"errors"
	"fmt"
	"slices"
)

// Seat identifies a member that asks for a vote.
type Seat struct {
	Name    string
	ID      ID
	Version int
}

// Found returns a new cluster's ledger, in which every configured member votes.
func Found(cluster ID, sealed Sealed, seats []Seat, time int64) (*State, error) {
	config, err := sealed.Open()
	if err != nil {
		return nil, err
	}
	s := &State{Cluster: cluster, Index: 1}
	s.adopt(sealed, config)
	for _, seat := range seats {
		if err := s.seat(seat); err != nil {
			return nil, err
		}
	}
	if len(s.Members) != len(config.Members) || len(s.Members) < 3 {
		return nil, errors.New("a cluster forms only with all of its members, and at least three")
	}
	s.History = []Event{{Index: s.Index, Time: time, Kind: Founded, Text: fmt.Sprintf("with %d voters", len(s.Members))}}
	return s, nil
}

func (s *State) seat(seat Seat) error {
	spec, configured := s.Config.Member(seat.Name)
	i, taken := s.findMember(seat.Name)
	if !configured || taken || seat.ID == 0 || slices.ContainsFunc(s.Members, func(m *Member) bool { return m.ID == seat.ID }) {
		return fmt.Errorf("there is no free seat for %s", seat.Name)
	}
	s.Members = slices.Insert(s.Members, i, &Member{
		Name: seat.Name, Addresses: spec.Addresses, ID: seat.ID, Witness: spec.Witness, Version: seat.Version, Recorded: s.Epoch,
	})
	return nil
}

// VoterChange is an op that adds or removes a voter. It travels alone, in an
// entry that changes Raft's voters exactly if it is accepted.
type VoterChange interface {
	Op
	// Voter returns the identity that gains or loses its vote.
	Voter() (id ID, gains bool)
}

// Unsettled returns a node whose lease may still rest on the voters before the
// last change, or nil. A majority intersects only with those one change away,
// so the next change waits for it.
func (s *State) Unsettled() *Member {
	for _, m := range s.Members {
		if !m.Witness && m.Recorded < s.Epoch && !m.Condemned() && len(s.Holds(m.Name)) > 0 {
			return m
		}
	}
	return nil
}

func (s *State) mayChangeVoters(epoch uint64) error {
	if epoch != s.Epoch {
		return ErrSuperseded
	}
	if m := s.Unsettled(); m != nil {
		return fmt.Errorf("%s has yet to record the last change of voters; try again in a few seconds", m.Name)
	}
	return nil
}

// Admit gives a vote to a configured member that has none.
type Admit struct {
	Epoch uint64
	Seat  Seat
}

// Voter implements VoterChange.
func (op Admit) Voter() (ID, bool) { return op.Seat.ID, true }

func (op Admit) apply(c *change) error {
	if err := c.mayChangeVoters(op.Epoch); err != nil {
		return err
	}
	if op.Seat.Version < c.CommonVersion() {
		return fmt.Errorf("%s runs an older Picket than the cluster; upgrade it first", op.Seat.Name)
	}
	if err := c.seat(op.Seat); err != nil {
		return err
	}
	c.Epoch++
	c.record(Event{Kind: Admitted, Node: op.Seat.Name, Text: fmt.Sprintf("there are now %d voters", len(c.Members))})
	c.settle()
	return nil
}

// Dismiss takes the vote of a member that is no longer configured.
type Dismiss struct {
	Epoch uint64
	Name  string
	ID    ID
}

// Voter implements VoterChange.
func (op Dismiss) Voter() (ID, bool) { return op.ID, false }

func (op Dismiss) apply(c *change) error {
	if _, configured := c.Config.Member(op.Name); configured {
		return ErrSuperseded
	}
	return c.unseat(op, "it is no longer configured")
}

// Readmit takes the vote of a member's lost state directory, so that its new
// one is admitted like any newcomer.
type Readmit Dismiss

// Voter implements VoterChange.
func (op Readmit) Voter() (ID, bool) { return op.ID, false }

func (op Readmit) apply(c *change) error {
	return c.unseat(Dismiss(op), "an operator gave up its old state")
}

func (c *change) unseat(op Dismiss, why string) error {
	if err := c.mayChangeVoters(op.Epoch); err != nil {
		return err
	}
	i, ok := c.findMember(op.Name)
	switch {
	case !ok || c.Members[i].ID != op.ID:
		return ErrSuperseded
	case len(c.Members) == 1:
		return errors.New("the last voter cannot be removed")
	case len(c.Holds(op.Name)) > 0 || c.Members[i].Switching():
		return fmt.Errorf("%s may still run services; wait for its fence, or power it off and run `picket attest-off %s`", op.Name, op.Name)
	}
	c.Members = slices.Delete(c.Members, i, i+1)
	c.Epoch++
	for _, m := range c.Members {
		delete(m.Accusations, op.Name)
		m.Checks = without(m.Checks, func(k Check) bool { return k.By == op.Name })
	}
	for _, v := range c.Services {
		delete(v.Replicas, op.Name)
		delete(v.Failures, op.Name)
		// A host that comes back under the name may bring older data.
		if len(v.InSync) > 1 && slices.Contains(v.InSync, op.Name) {
			v.InSync = without(v.InSync, func(n string) bool { return n == op.Name })
			v.SyncVersion++
		}
	}
	c.record(Event{Kind: Dismissed, Node: op.Name, Text: fmt.Sprintf("%s; there are now %d voters", why, len(c.Members))})
	c.settle()
	return nil
}

// Record says that a whole lease has passed since the proposer learned of Epoch.
type Record struct {
	Epoch uint64
}

func (op Record) apply(c *change) error {
	c.by.Recorded = max(c.by.Recorded, min(op.Epoch, c.Epoch))
	return nil
}

// Upgrade records the newest ledger version that the proposer understands. It may
// go back to an older one until the whole cluster has moved on.
type Upgrade struct {
	Version int
}

func (op Upgrade) apply(c *change) error {
	if op.Version < c.CommonVersion() {
		return ErrSuperseded
	}
	c.by.Version = op.Version
	return nil
}

// Recovered returns the ledger of a new cluster whose only voter is the
// survivor, on an operator's word that all others are off for good. They may
// have agreed on things that it never saw, so its tokens start far above any of
// theirs, and no copy of a database is taken to be current.
func (s *State) Recovered(cluster ID, survivor string, time int64) (*State, error) {
	old, err := s.node(survivor)
	if err != nil {
		return nil, err
	}
	r := s.Clone()
	r.Cluster, r.Supersedes = cluster, with(s.Supersedes, s.Cluster)
	r.Index++
	r.Epoch++
	r.LastToken = (s.LastToken>>32 + 1) << 32
	r.Members = []*Member{{Name: old.Name, Addresses: old.Addresses, ID: old.ID, Version: old.Version, Recorded: r.Epoch, Notes: old.Notes}}
	for _, v := range r.Services {
		v.Hold, v.MoveTo, v.Since, v.Lost = Hold{}, "", r.Index, false
		v.InSync, v.Replicas, v.Failures = nil, nil, nil
	}
	r.dropRetired()
	c := change{State: r, by: r.Members[0], time: time}
	c.record(Event{Kind: Founded, Node: survivor, Text: "recovered by an operator, who attests that all other members are off"})
	return r, nil
}
