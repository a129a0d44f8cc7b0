package quorum

import (
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

const (
	tolerance = 2 * time.Second
	tick      = 10 * time.Millisecond
)

var signer = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// sealed configures the members, of which w is a witness.
func sealed(revision uint64, names ...string) ledger.Sealed {
	c := ledger.Config{Revision: revision, Tolerance: tolerance}
	for _, name := range names {
		c.Members = append(c.Members, ledger.MemberSpec{Name: name, Witness: name == "w"})
	}
	return ledger.Seal(c, signer)
}

// host is a member with its disk.
type host struct {
	*Member
	saved     store.Saved
	unwritten []store.Write
	stalled   bool // its disk finishes nothing
	down      bool
	results   []Result
}

// cluster is members on a network that takes one tick for each hop.
type cluster struct {
	testing.TB
	now      clock.Instant
	names    []string
	hosts    map[string]*host
	inFlight []Packet
	drop     func(from string, p Packet) bool // sees every packet
	digests  map[string]string
	serial   uint64
}

// unformed returns a cluster in which no member runs yet.
func unformed(t testing.TB, names ...string) *cluster {
	return &cluster{TB: t, now: clock.Instant(time.Hour), names: names, hosts: map[string]*host{}, digests: map[string]string{}}
}

// formed returns a cluster of a, b and w with leases and a leader.
func formed(t testing.TB) *cluster { return formedOf(t, "a", "b", "w") }

func formedOf(t testing.TB, names ...string) *cluster {
	c := unformed(t, names...)
	for _, name := range c.names {
		c.start(name)
	}
	c.await("leases and a leader", func() bool {
		return !slices.ContainsFunc(c.names, func(name string) bool { return !c.leased(name) || c.hosts[name].Leader(c.now) == "" })
	})
	c.pass(tolerance / 4)
	return c
}

// start runs the member from what its disk has, or from a new state directory.
func (c *cluster) start(name string) *host {
	c.serial++
	saved := store.Saved{Name: name, ID: ledger.ID(c.serial)}
	if old := c.hosts[name]; old != nil {
		saved = old.saved
	}
	o := Options{Name: name, Run: c.serial << 32, Saved: saved, Addresses: map[string][]string{}, CompactEvery: 32}
	for _, other := range c.names {
		o.Addresses[other] = nil
	}
	if name != "w" {
		o.Founding, o.Digest = new(sealed(1, c.names...)), "file"+c.digests[name]
	}
	m, err := NewMember(c.now, o)
	if err != nil {
		c.Fatal(err)
	}
	c.hosts[name] = &host{Member: m, saved: saved}
	return c.hosts[name]
}

func (c *cluster) tick() {
	c.now = c.now.Add(tick)
	arriving := c.inFlight
	c.inFlight = nil
	for _, p := range arriving {
		if h := c.hosts[p.To]; h != nil && !h.down {
			h.Receive(c.now, must(DecodeEnvelope(p.Envelope.Encode())))
		}
	}
	for _, name := range c.names {
		if h := c.hosts[name]; h != nil && !h.down {
			c.serve(h)
		}
	}
}

func (c *cluster) serve(h *host) {
	if !h.stalled {
		for _, w := range h.unwritten {
			h.saved = h.saved.With(w)
		}
		h.Stored(c.now, len(h.unwritten))
		h.unwritten = nil
	}
	h.Step(c.now)
	out := h.Flush()
	h.unwritten, h.results = append(h.unwritten, out.Writes...), append(h.results, out.Results...)
	for _, p := range out.Packets {
		if c.drop == nil || !c.drop(h.Name(), p) {
			c.inFlight = append(c.inFlight, p)
		}
	}
}

func (c *cluster) pass(d time.Duration) {
	for range d / tick {
		c.tick()
	}
}

func (c *cluster) await(what string, done func() bool) {
	c.Helper()
	for deadline := c.now.Add(20 * tolerance); !done(); c.tick() {
		if c.now > deadline {
			c.Fatalf("waited in vain for %s", what)
		}
	}
}

// keep fails unless the condition holds at every tick for so long.
func (c *cluster) keep(d time.Duration, what string, holds func() bool) {
	c.Helper()
	for range d / tick {
		if c.tick(); !holds() {
			c.Fatalf("it is no longer so that %s", what)
		}
	}
}

func (c *cluster) isolate(name string) {
	c.drop = func(from string, p Packet) bool { return from == name || p.To == name }
}

func (c *cluster) leased(name string) bool { return c.now < c.hosts[name].LeaseUntil() }

func (c *cluster) state(name string) *ledger.State { return c.hosts[name].State() }

// follower returns a node that does not lead.
func (c *cluster) follower() *host {
	if c.hosts["a"].Leader(c.now) == "a" {
		return c.hosts["b"]
	}
	return c.hosts["a"]
}

// order gives an operator's order on the member, and waits for its outcome.
func (c *cluster) order(name string, op ledger.Order) error {
	c.Helper()
	h := c.hosts[name]
	h.results = nil
	h.Order(c.now, op, h.State().Orders)
	c.await("the outcome of an order", func() bool { return len(h.results) > 0 })
	return h.results[0].Err
}

// commit gives so many orders that change little.
func (c *cluster) commit(name string, orders int) {
	c.Helper()
	for i := range orders {
		if err := c.order(name, ledger.Drain{Node: "a", On: i%2 == 0}); err != nil {
			c.Fatal(err)
		}
	}
}

func (c *cluster) configure(names ...string) {
	c.Helper()
	next := sealed(c.state("a").Config.Revision+1, names...)
	if err := c.order("a", ledger.Configure{Sealed: next, Consent: next.Signature}); err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) awaitSameLedger(one, other string) {
	c.Helper()
	c.await(one+" to have the ledger of "+other, func() bool {
		return c.state(one) != nil && c.state(one).Index == c.state(other).Index
	})
	if !slices.Equal(c.state(one).Encode(), c.state(other).Encode()) {
		c.Fatalf("%s and %s differ at entry %d", one, other, c.state(one).Index)
	}
}
