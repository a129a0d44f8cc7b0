package quorum

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/ledger"
)

// welcomePerByte paces the welcomes to one voter at 100 kB a second.
const welcomePerByte = 10 * time.Microsecond

// seating brings the voters in line with the configuration, one change at a time.
type seating struct {
	welcome   []byte // the encoded ledger, as of welcomeOf
	welcomeOf ledger.Index

	applicants map[string]greeting
	surplus    bool // a voter is no longer configured
	epoch      uint64
	settled    clock.Instant // when no lease from before epoch is left
}

// receiveApplicant answers a member that has no ledger.
func (m *Member) receiveApplicant(now clock.Instant, e *Envelope) {
	s := m.log.state
	if _, configured := s.Config.Member(e.From); !configured || e.Hello == nil || e.To != m.name {
		return
	}
	if voter := s.Member(e.From); voter != nil && voter.ID == e.FromID {
		m.welcome(now, e.From)
		return
	}
	if g := m.greetingOf(e); g.present(now) {
		if m.seating.applicants == nil {
			m.seating.applicants = map[string]greeting{}
		}
		m.seating.applicants[e.From] = g
	}
	m.hello(now, e.From, *e.Hello)
}

// welcome sends a voter its first ledger. Hellos come faster than a large one
// can be encoded and carried, so not each is answered.
func (m *Member) welcome(now clock.Instant, name string) {
	r, s := m.routes[name], &m.seating
	if r == nil || now < r.welcomeAt {
		return
	}
	if s.welcome == nil || s.welcomeOf != m.log.state.Index {
		s.welcome, s.welcomeOf = must(proto.Marshal(m.log.snapshot())), m.log.state.Index
	}
	r.welcomeAt = now.Add(time.Duration(len(s.welcome)) * welcomePerByte)
	m.post(name, &Envelope{Welcome: s.welcome})
}

// Applicants returns the members that are running with a new state directory.
func (m *Member) Applicants(now clock.Instant) []string {
	maps.DeleteFunc(m.seating.applicants, func(name string, g greeting) bool {
		voter := m.log.state.Member(name)
		return !g.present(now) || voter != nil && voter.ID == g.id
	})
	if len(m.seating.applicants) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m.seating.applicants))
}

// voterChange returns the next change of voters, if one is due.
func (m *Member) voterChange(now clock.Instant) []ledger.Op {
	s := m.log.state
	if len(m.seating.applicants) == 0 && !m.seating.surplus {
		return nil
	}
	var admit, dismiss []ledger.Op
	for _, name := range m.Applicants(now) {
		if _, configured := s.Config.Member(name); configured && s.Member(name) == nil {
			admit = []ledger.Op{ledger.Admit{Epoch: s.Epoch, Seat: m.seating.applicants[name].seat(name)}}
		}
	}
	silent := false
	for _, voter := range s.Members {
		if _, configured := s.Config.Member(voter.Name); !configured && m.MajorityWithout(now, voter.Name) {
			dismiss = []ledger.Op{ledger.Dismiss{Epoch: s.Epoch, Name: voter.Name, ID: voter.ID}}
			silent = voter.Name != m.name && !m.keeper.Contact(now, voter.Name).Reachable
		}
	}
	switch {
	case admit == nil && dismiss == nil || s.Unsettled() != nil:
		return nil
	case admit != nil && !silent:
		return admit
	case admit != nil || len(s.Members) > 3:
		// A dead voter goes first: beside it, the majority would hang on the newcomer.
		return dismiss
	}
	return nil
}

// MajorityWithout reports whether the voters that would remain without the named
// one have a majority that this member hears.
func (m *Member) MajorityWithout(now clock.Instant, name string) bool {
	heard := 0
	for _, voter := range m.log.state.Members {
		if voter.Name != name && (voter.Name == m.name || m.keeper.Contact(now, voter.Name).Reachable) {
			heard++
		}
	}
	return heard > (len(m.log.state.Members)-1)/2
}
