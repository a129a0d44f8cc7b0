// Package ledger is the state that a cluster's voters agree on, and the rules
// for changing it. Apply is the safety kernel: it rejects whatever would give a
// service two holders, end a hold without evidence, reuse a token or promote a
// copy that lacks acknowledged writes. It does no I/O and reads no clock.
package ledger

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Version is the newest ledger version that this build understands.
const Version = 2

// BaseVersion is what commands and configurations need unless they use a later
// feature. It stays behind Version, so that a cluster works while it is upgraded.
const BaseVersion = 1

// ID is the random identity of a cluster or of a member's state directory.
type ID uint64

// Index is a position in the log. Incarnations and verdicts are numbered by the
// entry that made them, so neither is ever reused.
type Index uint64

// Token numbers the grants of all services. It only grows.
type Token uint64

// State is the ledger after some entry. Only Apply changes it.
type State struct {
	Cluster    ID
	Supersedes []ID // the clusters that this one was recovered from
	Index      Index
	Sealed     Sealed
	Config     Config `cbor:"-"` // Sealed, opened

	Members []*Member // the voters, sorted by name
	Epoch   uint64    // counts changes of Members

	Services    []*Service // sorted by name
	LastToken   Token
	Maintenance bool

	Orders  uint64 // counts operators' commands
	History []Event
}

// Member is a voter. A witness uses only the first five fields.
type Member struct {
	Name      string
	Addresses []string // as last configured: it votes until it is dismissed
	ID        ID
	Witness   bool
	Version   int // the newest ledger version that it understands

	Incarnation Index  // zero until it first joins
	Boot        uint64 // the boot that joined
	Identity    Identity
	Probed      Index         // as of this entry it ran nothing that it should not
	Recorded    uint64        // its lease rests on no earlier Epoch's voters
	Watchdog    time.Duration // the longest timeout armed in this incarnation
	Notes       uint64        // counts its notes
	Presence    Presence
	Drained     bool

	Accusations map[string]Accusation // by voter
	Expulsion   Expulsion
	Verdict     Verdict
	Power       Power
	Stray       Index   // the entry that ended a power-off which a device may yet carry out
	Fences      []Index // verdicts that recently ended in a power-off
	Checks      []Check
}

// Identity is what a node says of its own hardware.
type Identity struct {
	SystemUUID, InstanceID string
}

// Presence follows a node through a clean shutdown.
type Presence int

// The stages of a clean shutdown.
const (
	Present Presence = iota
	Leaving
	Left
)

// Service is a service that is configured, or still held.
type Service struct {
	ServiceSpec
	Retired bool  // no longer configured
	Since   Index // nodes must have probed as of this entry

	Hold  Hold
	Token Token  // the latest grant
	Last  string // the latest holder
	Lost  bool   // the latest hold ended by a fault

	MoveTo      string // an operator's move, until it is carried out
	Stopped     bool
	Maintenance bool
	Failures    map[string]Failure // by node
	Streak      int                // failed holds since it last ran well
	Failovers   []Token            // grants that were recent automatic moves

	Lineage     string
	InSync      []string // nodes whose copy has every acknowledged write, sorted
	Approximate bool     // InSync was kept by a Lossy holder
	SyncVersion uint64
	Replicas    map[string]Replica // by node
}

// Hold is one node's exclusive right to a service. The zero value is no hold.
type Hold struct {
	Node    string
	Token   Token
	Digest  string // the definition that was granted
	Reason  string // why this node
	Running bool
	Yield   bool // an operator wants it restarted
}

// Failure records that a service could not be kept running on a node.
type Failure struct {
	Token  Token
	Reason string
}

// Replica is a node's word on its copy of a replicated service.
type Replica struct {
	// Final means that the copy was read after hold After had ended, and so will
	// not advance until the next grant.
	Final bool
	After Token

	Empty, WasActive, Promotable, Following bool
	Lineage                                 string
	Epoch, Offset                           uint64
	Detail                                  string
}

// Member returns the named voter, or nil.
func (s *State) Member(name string) *Member {
	if i, ok := s.findMember(name); ok {
		return s.Members[i]
	}
	return nil
}

// Service returns the named service, or nil.
func (s *State) Service(name string) *Service {
	if i, ok := s.findService(name); ok {
		return s.Services[i]
	}
	return nil
}

func (s *State) findMember(name string) (int, bool) {
	return slices.BinarySearchFunc(s.Members, name, func(m *Member, n string) int { return strings.Compare(m.Name, n) })
}

func (s *State) findService(name string) (int, bool) {
	return slices.BinarySearchFunc(s.Services, name, func(v *Service, n string) int { return strings.Compare(v.Name, n) })
}

// Majority is the number of votes that decides.
func (s *State) Majority() int { return len(s.Members)/2 + 1 }

// CommonVersion is the newest ledger version that every voter understands.
func (s *State) CommonVersion() int {
	return slices.MinFunc(s.Members, func(a, b *Member) int { return a.Version - b.Version }).Version
}

// Holds returns the names of the services that the node holds.
func (s *State) Holds(node string) []string {
	var names []string
	for _, v := range s.Services {
		if v.Hold.Node == node {
			names = append(names, v.Name)
		}
	}
	return names
}

// Unmanaged reports whether the service is in maintenance, alone or with all.
func (s *State) Unmanaged(v *Service) bool { return s.Maintenance || v.Maintenance }

// Held reports whether any node holds the service.
func (v *Service) Held() bool { return v.Hold.Token != 0 }

// Condemned reports whether a verdict stands against the member.
func (m *Member) Condemned() bool { return m.Verdict.Number != 0 }

// Expelled reports whether the voters have been told to stop acknowledging it.
func (m *Member) Expelled() bool { return m.Expulsion.Reason != "" }

// Up reports whether the member is a node that has joined and is in good standing.
func (m *Member) Up() bool {
	return m.Incarnation != 0 && m.Presence != Left && !m.Condemned() && !m.Expelled()
}

// Clone returns a copy that later changes to either do not touch. Slices of
// plain values are shared, since Apply replaces them instead of editing them.
func (s *State) Clone() *State {
	c := *s
	c.History = slices.Clip(s.History)
	c.Members = make([]*Member, len(s.Members))
	for i, m := range s.Members {
		m := *m
		m.Accusations = maps.Clone(m.Accusations)
		c.Members[i] = &m
	}
	c.Services = slices.Clone(s.Services)
	for i, v := range s.Services {
		v := *v
		v.Failures, v.Replicas = maps.Clone(v.Failures), maps.Clone(v.Replicas)
		c.Services[i] = &v
	}
	return &c
}

// put sets a key in a map that may not exist yet.
func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// with and without leave their argument as it is, for clones may share it.
func with[E any](list []E, e E) []E { return append(slices.Clip(list), e) }

func without[E any](list []E, drop func(E) bool) []E {
	return slices.DeleteFunc(slices.Clone(list), drop)
}
