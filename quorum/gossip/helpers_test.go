package gossip

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const patience = 60 * time.Second

var (
	keyOne = bytes.Repeat([]byte{1}, 32)
	keyTwo = bytes.Repeat([]byte{2}, 32)
	hosts  atomic.Int32
)

// freeAddress returns an unused address in the loopback subnet of a link. Each
// has a host of its own, so that parallel tests cannot take each other's ports.
func freeAddress(t testing.TB, link int) string {
	t.Helper()
	return freePort(t, fmt.Sprintf("127.46.%d.%d", link, 1+hosts.Add(1)%250))
}

func freePort(t testing.TB, host string) string {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// record collects payloads, or lines of a log.
type record struct {
	mu    sync.Mutex
	items [][]byte
}

func (r *record) add(item []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record) Write(line []byte) (int, error) {
	r.add(bytes.Clone(line))
	return len(line), nil
}

func (r *record) all() [][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.items
}

func (r *record) count(part string) (n int) {
	for _, item := range r.all() {
		if bytes.Contains(item, []byte(part)) {
			n++
		}
	}
	return n
}

type member struct {
	*Group
	got, logged *record
}

func listen(t testing.TB, logged *record, addresses ...string) *Network {
	t.Helper()
	n, err := Listen(addresses, slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelDebug})))
	must(t, err)
	t.Cleanup(n.Close)
	return n
}

// start runs a member of cluster "test", on its own addresses unless others are given.
func start(t testing.TB, self string, peers map[string][]string, addresses ...string) member {
	t.Helper()
	if addresses == nil {
		addresses = peers[self]
	}
	m := member{got: &record{}, logged: &record{}}
	var err error
	m.Group, err = listen(t, m.logged, addresses...).Join(Options{
		Cluster: "test", Self: self, Keys: [][]byte{keyOne}, Peers: peers, Meta: []byte("I am " + self), Deliver: m.got.add,
	})
	must(t, err)
	return m
}

// pair returns the addresses of members a and b.
func pair(t testing.TB, links int) map[string][]string {
	peers := map[string][]string{}
	for link := range links {
		peers["a"] = append(peers["a"], freeAddress(t, link))
		peers["b"] = append(peers["b"], freeAddress(t, link))
	}
	return peers
}

// reaches sends text to b until it arrives.
func reaches(t *testing.T, from *Group, got *record, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%.20q arrives", text), func() bool {
		from.Send("b", []byte(text))
		return got.count(text) > 0
	})
}
