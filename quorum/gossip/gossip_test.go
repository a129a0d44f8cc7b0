package gossip

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

var large = strings.Repeat("large", 1000)

func TestDatagramsArriveInOrder(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	a, b := start(t, "a", peers), start(t, "b", peers)
	const count = 100 // which fit a socket's buffer
	for i := range count {
		a.Send("b", []byte{byte(i)})
	}
	eventually(t, "all arrive", func() bool { return len(b.got.all()) == count })
	for i, payload := range b.got.all() {
		if !bytes.Equal(payload, []byte{byte(i)}) {
			t.Fatalf("payload %d is %v", i, payload)
		}
	}
}

func TestDatagramCrossesEveryLink(t *testing.T) {
	t.Parallel()
	peers := pair(t, 2)
	peers["a"] = append(peers["a"], freePort(t, "::1"))
	peers["b"] = append(peers["b"], freePort(t, "::1"))
	a, b := start(t, "a", peers), start(t, "b", peers)
	a.Send("b", bytes.Repeat([]byte("x"), maxDatagram))
	eventually(t, "it arrives three times", func() bool { return b.got.count("xxx") == 3 })
	for i, l := range b.Links()["a"] {
		if l.Address != peers["a"][i] || l.Silent < 0 {
			t.Errorf("link %d is %+v", i, l)
		}
	}
}

func TestPacketsAreEncryptedAndLeaveFromTheConfiguredAddress(t *testing.T) {
	t.Parallel()
	for _, wildcard := range []bool{false, true} {
		peers := pair(t, 1)
		outside, err := net.ListenPacket("udp", peers["b"][0])
		must(t, err)
		defer outside.Close()
		address := peers["a"][0]
		if wildcard {
			_, port, _ := net.SplitHostPort(freePort(t, ""))
			address, peers["a"][0] = ":"+port, "127.46.0.251:"+port
		}
		start(t, "a", peers, address).Send("b", []byte("confidential"))
		packet := make([]byte, maxPacket)
		must(t, outside.SetDeadline(time.Now().Add(patience)))
		size, from, err := outside.ReadFrom(packet)
		must(t, err)
		if from.String() != peers["a"][0] || bytes.Contains(packet[:size], []byte("confidential")) {
			t.Errorf("listening on %s as %s, got %q from %s", address, peers["a"][0], packet[:size], from)
		}
	}
}

func TestLargestPayloadIsPutTogetherAgain(t *testing.T) {
	t.Parallel()
	var in inbox
	var got []byte
	for message := range chunks("a", 1, make([]byte, maxPayload)) {
		got, _ = in.add(message)
	}
	if len(got) != maxPayload {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestLargePayloadsArriveOnceAndInOrder(t *testing.T) {
	t.Parallel()
	peers := pair(t, 2)
	a, b := start(t, "a", peers), start(t, "b", peers)
	payload := make([]byte, maxPayload+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(payload[:3*chunkSize])
	a.Send("b", payload)
	a.Send("b", payload[:3*chunkSize+1])
	a.Send("b", payload[:maxDatagram+1])
	eventually(t, "two arrive", func() bool { return len(b.got.all()) >= 2 })
	if got := b.got.all(); !bytes.Equal(got[0], payload[:3*chunkSize+1]) || !bytes.Equal(got[1], payload[:maxDatagram+1]) {
		t.Errorf("got other payloads, of %d and %d bytes", len(got[0]), len(got[1]))
	}
	if a.logged.count("too large") != 1 {
		t.Error("the payload over the limit was not reported")
	}
}

func TestSmallPayloadInOrderWaitsForALargeOne(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	a, b := start(t, "a", peers), start(t, "b", peers)
	a.Send("b", []byte(large))
	a.SendInOrder("b", []byte("small"))
	eventually(t, "two arrive", func() bool { return len(b.got.all()) == 2 })
	if last := b.got.all()[1]; string(last) != "small" {
		t.Errorf("the last to arrive has %d bytes", len(last))
	}
}

func TestStreamPassesOverDeadLinks(t *testing.T) {
	t.Parallel()
	peers := pair(t, 3)
	mute, err := net.Listen("tcp", peers["b"][0])
	must(t, err)
	defer mute.Close()
	b := start(t, "b", peers, peers["b"][2])
	a := start(t, "a", peers)
	a.Send("b", []byte(large))
	eventually(t, "it arrives", func() bool { return b.got.count(large) == 1 })
	if l := a.Links()["b"][0]; l.Silent >= 0 {
		t.Errorf("a dead link is reported as %+v", l)
	}
	if best := a.peer("b").bestLinks()[0]; best.address != peers["b"][2] {
		t.Errorf("the next stream would try %s first", best.address)
	}
}

func TestClustersOnOnePortStayApart(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	left, right := listen(t, &record{}, peers["a"]...), listen(t, &record{}, peers["b"]...)
	var senders, receivers []*Group
	got := []*record{{}, {}}
	for i := range got {
		o := Options{Cluster: fmt.Sprint("cluster", i), Self: "a", Keys: [][]byte{keyOne}, Peers: peers}
		a, err := left.Join(o)
		must(t, err)
		o.Self, o.Deliver = "b", got[i].add
		b, err := right.Join(o)
		must(t, err)
		if _, err := right.Join(o); err == nil {
			t.Error("one cluster was joined twice")
		}
		senders, receivers = append(senders, a), append(receivers, b)
	}
	reaches(t, senders[0], got[0], "first")
	reaches(t, senders[0], got[0], "first"+large)
	receivers[0].Close()
	senders[0].Send("b", []byte("closed"))
	senders[0].Close()
	reaches(t, senders[1], got[1], "second")
	if got[1].count("first")+got[0].count("second")+got[0].count("closed") != 0 {
		t.Error("a payload reached the wrong group")
	}
}

func TestKeysRotateAndAnOldKeyIsRefused(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	a, b := start(t, "a", peers), start(t, "b", peers)
	for step, keys := range [][][]byte{{keyOne, keyTwo}, {keyTwo, keyOne}, {keyTwo}} {
		for i, m := range []member{a, b} {
			must(t, m.SetKeys(keys))
			reaches(t, a.Group, b.got, fmt.Sprint("step", step, i))
			reaches(t, a.Group, b.got, fmt.Sprint("step", step, i, large))
		}
	}
	must(t, a.SetKeys([][]byte{keyOne}))
	a.Send("b", []byte("stale"))
	a.Send("b", []byte("stale"+large))
	eventually(t, "b refuses both", func() bool {
		return b.logged.count("same cluster key") == 1 && b.logged.count("another key") > 0
	})
	if b.got.count("stale") != 0 {
		t.Error("a payload under the old key was delivered")
	}
	if a.SetKeys(nil) == nil || a.SetKeys([][]byte{{1}}) == nil {
		t.Error("unusable keys were accepted")
	}
}

func TestOpinionsFollowDeathAndReturnAtAnotherAddress(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	a, b := start(t, "a", peers), start(t, "b", peers)
	believes := func(alive bool, meta string) func() bool {
		return func() bool { o := a.Opinions()["b"]; return o.Alive == alive && string(o.Meta) == meta }
	}
	eventually(t, "b is alive", believes(true, "I am b"))
	must(t, b.SetMeta([]byte("changed")))
	eventually(t, "the change spreads", believes(true, "changed"))
	if b.SetMeta(make([]byte, 513)) == nil {
		t.Error("too much metadata was accepted")
	}
	b.network.Close()
	eventually(t, "b is dead", believes(false, "changed"))

	moved := map[string][]string{"a": peers["a"], "b": {freeAddress(t, 0)}}
	a.SetPeers(moved)
	start(t, "b", moved)
	eventually(t, "b is back", believes(true, "I am b"))

	a.SetPeers(nil)
	if len(a.Opinions()) != 1 || len(a.Links()) != 0 || len(a.network.paths) != 0 {
		t.Errorf("a removed peer lingers: %v %v", a.Opinions(), a.Links())
	}
}

func TestNameIsResolvedInTheBackgroundAndAgain(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	b := start(t, "b", peers)
	var answer atomic.Pointer[netip.AddrPort]
	var asked atomic.Int32
	a, err := listen(t, &record{}, peers["a"]...).join(
		Options{Cluster: "test", Self: "a", Keys: [][]byte{keyOne}, Peers: map[string][]string{"b": {"b.test:1"}, "c": {"hangs.test:1"}}},
		func(ctx context.Context, address string) (netip.AddrPort, error) {
			if address == "hangs.test:1" {
				<-ctx.Done()
			} else if asked.Add(1); answer.Load() != nil {
				return *answer.Load(), nil
			}
			return netip.AddrPort{}, errors.New("no answer")
		})
	must(t, err)
	answerWith := func(address *netip.AddrPort) {
		answer.Store(address)
		before := asked.Load()
		eventually(t, "the name is looked up again", func() bool {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.lookups["b.test:1"].due = time.Time{}
			a.resolveDue()
			return asked.Load() > before+1
		})
	}
	a.Send("c", []byte("nowhere"))
	answerWith(new(netip.MustParseAddrPort(freeAddress(t, 0))))
	answerWith(new(netip.MustParseAddrPort(peers["b"][0])))
	reaches(t, a, b.got, "moved")
	answerWith(nil)
	reaches(t, a, b.got, "the resolver is down")
}

func TestFloodNeitherStarvesPeersNorFillsTheLog(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	a, b := start(t, "a", peers), start(t, "b", peers)
	junk, err := memberlist.AddLabelHeaderToPacket(bytes.Repeat([]byte{encryptionVersion}, 1000), "test")
	must(t, err)
	began := time.Now()
	for range 2 * lobbySize {
		conn, err := net.Dial("tcp", peers["b"][0])
		must(t, err)
		defer conn.Close()
	}
	flood, err := net.Dial("udp", peers["b"][0])
	must(t, err)
	defer flood.Close()
	const rounds = 20
	for range rounds {
		for range 250 {
			_, _ = flood.Write(junk)
		}
		a.Send("b", []byte("good"))
	}
	a.Send("b", []byte(large))
	eventually(t, "everything good arrives", func() bool { return b.got.count("good") == rounds && b.got.count(large) == 1 })
	if lines := len(b.logged.all()); lines > 60+int(time.Since(began).Seconds()) {
		t.Errorf("the flood left %d lines in the log", lines)
	}
	b.network.lobby.mu.Lock()
	defer b.network.lobby.mu.Unlock()
	if waiting := len(b.network.lobby.waiting); waiting > lobbySize {
		t.Errorf("%d unproven connections are kept", waiting)
	}
}

func TestListen(t *testing.T) {
	t.Parallel()
	address := freeAddress(t, 0)
	_, port, _ := net.SplitHostPort(address)
	listen(t, &record{}, address, address, "192.0.2.1:"+port, "[2001:db8::1]:"+port)
	for address, want := range map[string]string{address: "stop the program", "127.0.0.1": "missing port", "127.0.0.1:0": "1 to 65535"} {
		if _, err := Listen([]string{address}, slog.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Listen(%q) = %v, want %q", address, err, want)
		}
	}
}

func TestLinksArePaired(t *testing.T) {
	own := []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("198.51.100.1:1")}
	for _, c := range []struct {
		name, remote string
		index, count int
		routed, want string
	}{
		{"by subnet, whatever the order", "198.51.100.2", 0, 2, "192.0.2.1", "198.51.100.1:1"},
		{"by position between sites", "203.0.113.2", 1, 2, "192.0.2.1", "198.51.100.1:1"},
		{"by route to a peer with fewer links", "203.0.113.2", 0, 1, "198.51.100.1", "198.51.100.1:1"},
		{"never from a virtual IP", "203.0.113.2", 0, 1, "192.0.2.100", "192.0.2.1:1"},
		{"never across families", "2001:db8::2", 0, 2, "2001:db8::1", "invalid AddrPort"},
	} {
		got := pairLink(own, netip.MustParseAddr(c.remote), c.index, c.count, func() netip.Addr { return netip.MustParseAddr(c.routed) })
		if got.String() != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestOutboxDropsTheOldest(t *testing.T) {
	var o outbox
	for i := range maxQueued + 1 {
		if mustDrain := o.push([]byte{byte(i)}); mustDrain != (i == 0) {
			t.Fatalf("push %d asked to drain: %v", i, mustDrain)
		}
	}
	if first, _ := o.pop(); first[0] != 1 {
		t.Errorf("the first payload is %v", first)
	}
	huge := make([]byte, maxPayload)
	o.push(huge)
	o.push(huge)
	if len(o.queue) != 1 {
		t.Errorf("%d payloads are queued, with %d bytes", len(o.queue), o.bytes)
	}
}

func TestRepeatedChunksAreIgnored(t *testing.T) {
	var in inbox
	var got [][]byte
	payload := bytes.Repeat([]byte("abcdefg"), chunkSize/2)
	for message := range chunks("a", 1, payload) {
		for range 2 {
			if whole, ok := in.add(message); ok {
				got = append(got, whole)
			}
		}
	}
	if len(got) != 1 || !bytes.Equal(got[0], payload) || len(in.partial) != 0 {
		t.Errorf("got %d payloads, and %d incomplete", len(got), len(in.partial))
	}
}

func FuzzInbox(f *testing.F) {
	for message := range chunks("a", 1, []byte("payload")) {
		f.Add(message, message[:20])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var in inbox
		in.add(first)
		if payload, _ := in.add(second); len(payload) > len(first)+len(second) {
			t.Errorf("%d bytes came from nowhere", len(payload))
		}
	})
}

func FuzzForgedPacketsAreNotDelivered(f *testing.F) {
	b := start(f, "b", pair(f, 1))
	for _, seed := range []string{"", "\xf4", "\xf4\x04test", "\xf4\x04test\x08plain", "\xf4\x04test\x01" + strings.Repeat("x", 40)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		b.network.dispatch(packet, netip.MustParseAddrPort("127.0.0.1:1"))
		if got := b.got.all(); len(got) > 0 {
			t.Errorf("delivered %q", got)
		}
	})
}
