package quorum

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
)

// WireVersion numbers the messages between members. A member talks to the
// versions next to its own, and ignores the fields that it does not know.
const WireVersion = 1

// Envelope is one message between members.
type Envelope struct {
	Version int       `cbor:"1,keyasint"`
	Cluster ledger.ID `cbor:"2,keyasint,omitempty"` // zero from a newcomer
	From    string    `cbor:"3,keyasint"`
	FromID  ledger.ID `cbor:"4,keyasint"`
	To      string    `cbor:"5,keyasint"`
	Via     string    `cbor:"6,keyasint,omitempty"` // the member that relayed it

	Standing Standing `cbor:"7,keyasint"`

	Beat    *lease.Beat `cbor:"8,keyasint,omitempty"`
	Raft    *RaftPacket `cbor:"9,keyasint,omitempty"`
	Roster  *Roster     `cbor:"10,keyasint,omitempty"`
	Hello   *Hello      `cbor:"11,keyasint,omitempty"`
	Welcome []byte      `cbor:"12,keyasint,omitempty"` // a snapshot for a newcomer that has a seat
	// Supersedes tells a member of that cluster that it was recovered without it.
	Supersedes ledger.ID `cbor:"13,keyasint,omitempty"`

	// inOrder marks entries, which Raft rejects if they overtake earlier ones.
	inOrder bool
}

// Standing is the sender's account of itself.
type Standing struct {
	Leader   ledger.ID    `cbor:"1,keyasint,omitempty"` // itself only while it hears a majority
	Applied  ledger.Index `cbor:"2,keyasint,omitempty"`
	Roster   uint64       `cbor:"3,keyasint,omitempty"` // the newest that it knows
	Indirect bool         `cbor:"4,keyasint,omitempty"` // it hears the recipient only by relay
}

// RaftPacket is a Raft message that is good once, between two runs.
type RaftPacket struct {
	FromRun uint64 `cbor:"1,keyasint"`
	ToRun   uint64 `cbor:"2,keyasint"`
	Serial  uint64 `cbor:"3,keyasint"`
	Message []byte `cbor:"4,keyasint"`
}

// Roster says who the members are and where, so that one whose ledger is behind
// can reach a leader that it has not heard of.
type Roster struct {
	Number    uint64               `cbor:"1,keyasint"`
	IDs       map[string]ledger.ID `cbor:"2,keyasint"`
	Addresses map[string][]string  `cbor:"3,keyasint"`
}

// Hello is how a member without a ledger asks for a seat, and how it is answered.
type Hello struct {
	Run     uint64        `cbor:"1,keyasint"`
	Number  clock.Instant `cbor:"2,keyasint"`
	EchoRun uint64        `cbor:"3,keyasint"`
	Echo    clock.Instant `cbor:"4,keyasint"`
	Digest  string        `cbor:"5,keyasint,omitempty"` // of its configuration file; a witness has none
	Ledger  int           `cbor:"6,keyasint"`           // the ledger version that it understands
}

// Encode returns the envelope as it is sent.
func (e *Envelope) Encode() []byte {
	data, err := cbor.Marshal(e)
	if err != nil {
		panic(err) // every field can be encoded
	}
	return data
}

// DecodeEnvelope reads a message from a compatible member.
func DecodeEnvelope(data []byte) (*Envelope, error) {
	e := new(Envelope)
	if err := cbor.Unmarshal(data, e); err != nil {
		return nil, fmt.Errorf("read message: %w", err)
	}
	if e.Version < max(WireVersion-1, 1) || e.Version > WireVersion+1 {
		return nil, fmt.Errorf("%s speaks version %d and this member %d; only adjacent versions run together", e.From, e.Version, WireVersion)
	}
	return e, nil
}
