package gossip

import (
	"cmp"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// refreshInterval is how often names are resolved and routes reconsidered.
	refreshInterval = 10 * time.Second
	// reopenInterval is how often traffic retries a link that has no route.
	reopenInterval = 20 * time.Millisecond
	// streamPenalty is how long a link on which a stream failed is tried last.
	streamPenalty = 30 * time.Second
	// never is the age of something that has not happened.
	never time.Duration = -1
)

// Link is the state of one of a peer's addresses.
type Link struct {
	Address string
	Silent  time.Duration // since a packet last came from there; negative if never
}

var started = time.Now()

// moment is when something last happened. It is safe for concurrent use.
type moment struct{ sinceStart atomic.Int64 }

func (m *moment) mark() { m.sinceStart.Store(int64(max(time.Since(started), 1))) }

func (m *moment) age() time.Duration {
	at := m.sinceStart.Load()
	if at == 0 {
		return never
	}
	return max(time.Since(started)-time.Duration(at), 0)
}

func (m *moment) within(d time.Duration) bool {
	age := m.age()
	return age != never && age < d
}

// link leads to one of a peer's addresses.
type link struct {
	address      string
	route        atomic.Pointer[route] // nil until the address is resolved
	heard        moment
	streamFailed moment
}

// route is how a link's packets travel.
type route struct {
	ends
	path *path // nil while the kernel has no way there
}

// peer is another member. SetPeers replaces it, keeping its links and state.
type peer struct {
	name  string
	links []*link
	*peerState
}

type peerState struct {
	outbox    outbox
	joining   atomic.Bool
	joinTried moment
}

// bestLinks orders the links for a stream: those on which none failed lately,
// then those heard from last.
func (p *peer) bestLinks() []*link {
	type ranked struct {
		*link
		failedAt, heardAt int64
	}
	ranks := make([]ranked, len(p.links))
	for i, l := range p.links {
		ranks[i] = ranked{link: l, heardAt: l.heard.sinceStart.Load()}
		if l.streamFailed.within(streamPenalty) {
			ranks[i].failedAt = l.streamFailed.sinceStart.Load()
		}
	}
	slices.SortStableFunc(ranks, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.failedAt, b.failedAt), cmp.Compare(b.heardAt, a.heardAt))
	})
	links := make([]*link, len(ranks))
	for i, r := range ranks {
		links[i] = r.link
	}
	return links
}

// reroute gives every link its two ends and a path. The caller holds g.mu.
func (g *Group) reroute() {
	g.rerouted.mark()
	own := g.ownAddresses()
	for _, p := range *g.peers.Load() {
		for i, l := range p.links {
			if remote := g.lookups[l.address].address; remote.Addr().IsValid() {
				g.setRoute(l, ends{g.network.source(own, remote, i, len(p.links)), remote})
			}
		}
	}
}

// reopenSoon retries a missing path as soon as there is traffic for it, so that
// an interface that comes up is used at once.
func (g *Group) reopenSoon() {
	if !g.rerouted.within(reopenInterval) {
		select {
		case g.reopen <- struct{}{}:
		default:
		}
	}
}

func (g *Group) setRoute(l *link, e ends) {
	old := l.route.Load()
	if old != nil && old.ends == e && old.path != nil {
		return
	}
	next := &route{ends: e}
	if e.local.Addr().IsValid() {
		var err error
		if next.path, err = g.network.openPath(e); err != nil && (old == nil || old.ends != e) {
			g.log.Debug("a link has no route yet", "from", e.local, "to", e.remote, "error", err)
		}
	}
	g.release(l.route.Swap(next))
}

func (g *Group) release(r *route) {
	if r != nil && r.path != nil {
		g.network.closePath(r.ends)
	}
}

// ownAddresses lists this member's end of each link: its configured addresses
// where it listens on them, and otherwise whatever it listens on.
func (g *Group) ownAddresses() []netip.AddrPort {
	var own []netip.AddrPort
	for _, configured := range g.own {
		address := g.lookups[configured].address
		if slices.ContainsFunc(g.network.sockets, func(s *socket) bool { return covers(s.local, address) }) {
			own = append(own, address)
		}
	}
	if len(own) == 0 {
		for _, s := range g.network.sockets {
			own = append(own, s.local)
		}
	}
	return own
}

// source picks the address from which to reach remote, the index'th of a peer's
// count links. Left alone, the kernel might pick a virtual IP.
func (n *Network) source(own []netip.AddrPort, remote netip.AddrPort, index, count int) netip.AddrPort {
	routed := func() netip.Addr {
		address, _ := routedSource(netip.Addr{}, remote)
		return address
	}
	local := pairLink(own, remote.Addr(), index, count, routed)
	if local.Port() == 0 {
		return local
	}
	if local.Addr().IsValid() {
		if slices.ContainsFunc(n.sockets, func(s *socket) bool { return s.local == local }) {
			return local
		}
		if _, usable := routedSource(local.Addr(), remote); usable {
			return local
		}
	}
	// The member listens on all addresses and its configured one is not on this
	// host, as behind NAT.
	return netip.AddrPortFrom(routed(), local.Port())
}

// pairLink picks, of the own addresses in remote's family: one in the same
// subnet; or the one at the same position, if both members have as many; or the
// one that the kernel routes by; or the first.
func pairLink(own []netip.AddrPort, remote netip.Addr, index, count int, routed func() netip.Addr) netip.AddrPort {
	var candidates []netip.AddrPort
	if len(own) == count {
		candidates = append(candidates, own[index])
	}
	candidates = slices.DeleteFunc(append(candidates, own...), func(c netip.AddrPort) bool {
		return c.Addr().IsValid() && c.Addr().Is4() != remote.Is4()
	})
	if len(candidates) == 0 {
		return netip.AddrPort{}
	}
	bits := 64
	if remote.Is4() {
		bits = 24
	}
	subnet, _ := remote.Prefix(bits)
	chosen := slices.IndexFunc(candidates, func(c netip.AddrPort) bool { return subnet.Contains(c.Addr().WithZone("")) })
	if chosen < 0 && len(own) != count && len(candidates) > 1 {
		source := routed()
		chosen = slices.IndexFunc(candidates, func(c netip.AddrPort) bool { return c.Addr() == source })
	}
	return candidates[max(chosen, 0)]
}
