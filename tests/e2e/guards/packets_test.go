package guards

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

func portOf(h *lab.Host) netip.AddrPort { return netip.AddrPortFrom(h.Addr(lab.LAN), 7846) }

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // never fails
	return b
}

// seal makes a memberlist packet of a message for the named cluster.
func (r *rig) seal(key []byte, clusterName string, e quorum.Envelope) []byte {
	r.Helper()
	const encryptionVersion, userMessage = 1, 8
	block, err := aes.NewCipher(key)
	r.Must(err)
	aead, err := cipher.NewGCMWithRandomNonce(block)
	r.Must(err)
	plain := append([]byte{userMessage}, e.Encode()...)
	packet, err := memberlist.AddLabelHeaderToPacket(aead.Seal([]byte{encryptionVersion}, nil, plain, []byte(clusterName)), clusterName)
	r.Must(err)
	return packet
}

// clusterID reads the cluster's identity, for which b's daemon is restarted.
func (r *rig) clusterID() ledger.ID {
	r.Helper()
	r.B.Process(cluster.Daemon).Kill()
	saved, err := store.Read(r.B.Path(cluster.StateDir))
	r.Must(err)
	r.Must(r.B.Restart(cluster.Daemon))
	state, err := quorum.Inspect(saved)
	r.Must(err)
	r.mark()
	return state.Cluster
}

// packets returns one that retires the member that accepts it, which cannot be
// missed, and spoilt copies of it.
func (r *rig) packets() (good []byte, spoilt [][]byte) {
	r.Helper()
	keys, err := config.LoadKeys(r.A.Path(cluster.KeyFile))
	r.Must(err)
	key, id := keys[0].Transport().Bytes(), r.clusterID()
	message := quorum.Envelope{Version: quorum.WireVersion, Cluster: id + 1, From: "stranger", Supersedes: id}
	good = r.seal(key, r.Name, message)

	foreign := r.seal(key, "other", message)
	body, _, err := memberlist.RemoveLabelHeaderFromPacket(foreign)
	r.Must(err)
	relabelled, err := memberlist.AddLabelHeaderToPacket(body, r.Name)
	r.Must(err)
	unencrypted, err := memberlist.AddLabelHeaderToPacket(append([]byte{8}, message.Encode()...), r.Name)
	r.Must(err)
	oversized := message
	oversized.Welcome = randomBytes(60_000)
	// A cluster of the same name and key, founded at another time.
	namesake := quorum.Envelope{
		Version: quorum.WireVersion, Cluster: id + 1, From: "w", To: "a",
		Roster: &quorum.Roster{Number: 1 << 40, IDs: map[string]ledger.ID{"w": 1}, Addresses: map[string][]string{}},
	}
	spoilt = [][]byte{
		r.seal(randomBytes(len(key)), r.Name, message), foreign, relabelled, unencrypted,
		r.seal(key, r.Name, namesake), r.seal(key, r.Name, oversized),
		slices.Concat(good, []byte{0}), slices.Concat(good, randomBytes(2000)), randomBytes(65_000),
	}
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		spoilt = append(spoilt, good[:i], flipped)
	}
	return good, spoilt
}

func (r *rig) socketOf(h *lab.Host) *net.UDPConn {
	r.Helper()
	conn, err := h.ListenUDP(netip.AddrPort{})
	r.Must(err)
	r.Cleanup(func() { conn.Close() })
	return conn
}

// pour opens a stream from the client to a member, and writes data to it.
func (r *rig) pour(to *lab.Host, data []byte) error {
	conn, err := r.Client.Dial("tcp", portOf(to).String(), 10*time.Second)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	_, _ = conn.Write(data) // the member may hang up at any point
	return nil
}

func TestForeignTruncatedAndOversizedPacketsChangeNothing(t *testing.T) {
	r := newRig(t).start()
	good, spoilt := r.packets()
	socket := r.socketOf(r.Client)
	for _, packet := range spoilt {
		for _, h := range r.Members() {
			_, err := socket.WriteToUDPAddrPort(packet, portOf(h))
			r.Must(err)
			r.Must(r.pour(h, packet))
		}
	}
	r.expectUnchanged()

	// They were refused for their flaws alone.
	_, err := socket.WriteToUDPAddrPort(good, portOf(r.Witness))
	r.Must(err)
	r.AwaitText("recovered on stranger", r.Witness.Log)
}

func TestAStreamOfBadPacketsAndConnectionsCostsNoLease(t *testing.T) {
	r := newRig(t).start()
	_, spoilt := r.packets()
	logged, end := len(r.A.Log()), time.Now().Add(3*tolerance)
	var senders sync.WaitGroup
	// A slow machine takes longer, so that the stream is never a trickle.
	stream := func(sent *atomic.Int64, least, most int, send func([]byte) error) {
		senders.Go(func() {
			for i := 0; i < least || i < most && time.Now().Before(end); i++ {
				if err := send(spoilt[i%len(spoilt)]); err != nil {
					t.Error(err)
					return
				}
				sent.Add(1)
			}
		})
	}
	var packets, connections atomic.Int64
	for _, h := range r.Members() {
		socket := r.socketOf(r.Client)
		stream(&packets, 20_000, 300_000, func(data []byte) error {
			_, err := socket.WriteToUDPAddrPort(data, portOf(h))
			return err
		})
		stream(&connections, 200, 3000, func(data []byte) error { return r.pour(h, data) })
	}
	senders.Wait()
	t.Logf("sent %d packets and %d connections", packets.Load(), connections.Load())
	r.expectUnchanged()
	if grown := r.A.Log()[logged:]; len(grown) > 4<<10 {
		t.Errorf("the log grew by %d bytes", len(grown))
	}
}

// record keeps all that the hosts send from now on.
func (r *rig) record(hosts ...*lab.Host) (replay func(to ...*lab.Host) (frames int)) {
	r.Helper()
	var recordings []func(*lab.Host) int
	for _, h := range hosts {
		recording, err := h.Record(lab.LAN)
		r.Must(err)
		recordings = append(recordings, recording)
	}
	return func(to ...*lab.Host) (frames int) {
		for _, h := range to {
			for _, recording := range recordings {
				frames += recording(h)
			}
		}
		return frames
	}
}

func TestReplayedFoundingAndOrdersChangeNothing(t *testing.T) {
	r := newRig(t)
	replay := r.record(r.Members()...)
	r.start()
	r.Picket(r.A, "move", "web", "b")
	r.Picket(r.A, "move", "web", "a")
	replayAll := func() {
		r.mark()
		frames := replay(r.Members()...)
		if t.Logf("replayed %d frames", frames); frames == 0 {
			t.Error("nothing was recorded")
		}
		r.expectUnchanged()
	}
	replayAll()

	// New runs remember nothing of what the old ones saw.
	r.Must(r.B.Restart(cluster.Daemon))
	r.mark()
	r.Must(r.Witness.Restart(cluster.WitnessDaemon))
	replayAll()
}

// replayUntil repeats a replay until done returns nil.
func (r *rig) replayUntil(replay func() int, done func() error) {
	r.Helper()
	frames := 0
	r.Wait(func() error {
		frames += replay()
		return done()
	})
	if frames == 0 {
		r.Error("nothing was replayed")
	}
}

func TestReplayedHeartbeatsKeepNoDeadNodeAlive(t *testing.T) {
	r := newRig(t)
	replay := r.record(r.A.Host)
	r.start()
	r.A.Crash()
	r.replayUntil(func() int { return replay(r.B.Host, r.Witness) }, func() error {
		if _, off := r.A.BMC.PoweredOff(time.Time{}); !off || !slices.Contains(r.Lab.Holders(r.VIP), r.B.Host) {
			return fmt.Errorf("b has not taken over; the BMC of a recorded %+v", r.A.BMC.Commands())
		}
		return nil
	})
}

func TestReplayedAcknowledgementsProlongNoLease(t *testing.T) {
	r := newRig(t)
	replay := r.record(r.B.Host, r.Witness)
	r.start()
	r.B.Crash()
	r.Witness.Crash()
	r.replayUntil(func() int { return replay(r.A.Host) }, func() error {
		if s, err := r.A.Status(r.Ctx()); err != nil || s.Quorate || len(r.Lab.Holders(r.VIP)) > 0 {
			return fmt.Errorf("a carries on alone: %+v, %w", s, err)
		}
		return nil
	})
}
