package quorum

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/fxamacker/cbor/v2"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/quorum/ledger"
)

func TestOnlyAdjacentWireVersionsAreRead(t *testing.T) {
	for version, readable := range map[int]bool{0: false, WireVersion: true, WireVersion + 1: true, WireVersion + 2: false} {
		if _, err := DecodeEnvelope((&Envelope{Version: version}).Encode()); (err == nil) != readable {
			t.Errorf("version %d: %v", version, err)
		}
	}
}

func TestUnknownFieldsOfANewerMemberAreIgnored(t *testing.T) {
	e, err := DecodeEnvelope(must(cbor.Marshal(map[int]any{1: WireVersion + 1, 3: "a", 99: "new"})))
	if err != nil || e.From != "a" {
		t.Errorf("got %+v, %v", e, err)
	}
}

// traffic returns one envelope of each shape that a cluster sends as it forms and grows.
func traffic(t testing.TB) [][]byte {
	type shape struct {
		beat, roster, hello, welcome bool
		raft                         pb.MessageType
	}
	var samples [][]byte
	seen := map[shape]bool{}
	c := formed(t)
	c.drop = func(_ string, p Packet) bool {
		e := p.Envelope
		if s := (shape{e.Beat != nil, e.Roster != nil, e.Hello != nil, e.Welcome != nil, raftType(p)}); !seen[s] {
			seen[s], samples = true, append(samples, e.Encode())
		}
		return false
	}
	c.names = []string{"a", "b", "c", "w"}
	c.start("c")
	c.configure(c.names...)
	c.pass(tolerance)
	return samples
}

func FuzzEnvelopeIsReadBackOrRefused(f *testing.F) {
	for _, sample := range traffic(f) {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := DecodeEnvelope(data)
		if err != nil {
			return
		}
		if len(e.Welcome) == 0 {
			e.Welcome = nil
		}
		if again, err := DecodeEnvelope(e.Encode()); err != nil || !reflect.DeepEqual(e, again) {
			t.Errorf("%+v came back as %+v, %v", e, again, err)
		}
	})
}

// Raft's own messages are trusted once they come from a peer's present run, so
// the member here is a new run, which none of them names.
func FuzzNoStrayEnvelopeChangesTheLedger(f *testing.F) {
	for _, sample := range traffic(f) {
		f.Add(sample)
	}
	c := formed(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := DecodeEnvelope(data)
		if err != nil {
			return
		}
		for name, h := range c.hosts {
			m := must(NewMember(c.now, Options{Name: name, Run: 0x5eed5eed5eed, Saved: h.saved}))
			before := m.State().Encode()
			m.Receive(c.now, e)
			m.Step(c.now)
			if !bytes.Equal(before, m.State().Encode()) {
				t.Errorf("%+v changed the ledger of %s", e, name)
			}
		}
	})
}

func FuzzWelcomeSeatsOnlyAVoter(f *testing.F) {
	c := formed(f)
	b := c.hosts["b"]
	f.Add(must(proto.Marshal(b.log.snapshot())))
	f.Fuzz(func(t *testing.T, welcome []byte) {
		o := Options{Name: "b", Run: 1}
		o.Saved.ID = b.ID()
		m := must(NewMember(c.now, o))
		m.Receive(c.now, &Envelope{From: "a", To: "b", Welcome: welcome})
		m.Stored(c.now, len(m.Flush().Writes))
		if m.Step(c.now); m.State() != nil && m.State().Member("b").ID != b.ID() {
			t.Error("it took another's seat")
		}
	})
}

func FuzzEveryEntryIsAppliedOrRejected(f *testing.F) {
	c := formed(f)
	c.names = []string{"a", "b", "c", "w"}
	founded := c.hosts["a"].saved
	c.start("c")
	c.configure(c.names...)
	c.pass(2 * tolerance)
	for _, e := range c.hosts["a"].saved.Entries {
		f.Add(e.GetData(), int32(e.GetType()))
	}
	f.Fuzz(func(t *testing.T, data []byte, kind int32) {
		r := must(replay(founded, 0))
		index := r.state.Index + 1
		_, change, _ := r.apply(&pb.Entry{Index: new(uint64(index)), Type: new(pb.EntryType(kind)), Data: data})
		if r.state.Index != index || (change != nil) != (r.state.Epoch != 0) {
			t.Errorf("the ledger is at entry %d and epoch %d, and Raft's voters change by %v", r.state.Index, r.state.Epoch, change)
		}
		if _, err := ledger.Decode(r.state.Encode()); err != nil {
			t.Error(err)
		}
	})
}
