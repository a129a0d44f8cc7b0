package gossip

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// Options describe one member of one cluster.
type Options struct {
	Cluster, Self string
	Keys          [][]byte // the first encrypts, all decrypt
	// Peers gives each member's host:port on every link. An entry for Self names
	// the addresses that packets leave from.
	Peers map[string][]string
	Meta  []byte // shown to the others; at most 512 bytes
	// Deliver is called for one payload at a time, and may keep it. It must not
	// block or call Close.
	Deliver func(payload []byte)
}

// Group is one member's connection to its cluster. It is safe for concurrent use.
type Group struct {
	cluster, self string
	label         []byte // begins every packet
	network       *Network
	log           *slog.Logger
	noise         *noise
	resolve       func(context.Context, string) (netip.AddrPort, error)

	list      *memberlist.Memberlist
	keyring   *memberlist.Keyring
	transport *transport
	view      view
	inbox     inbox

	// Sending and receiving read these without a lock.
	peers    atomic.Pointer[map[string]*peer]
	ciphers  atomic.Pointer[ciphers]
	rerouted moment
	wrongKey moment

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	reopen  chan struct{}
	closing sync.Once

	mu      sync.Mutex
	own     []string
	lookups map[string]*lookup

	delivering sync.Mutex
	deliver    func([]byte) // nil once closed
}

// Join starts serving a cluster. It does not wait for any peer, and keeps
// trying those that it cannot reach.
func (n *Network) Join(o Options) (*Group, error) {
	g, err := n.join(o, resolve)
	if err != nil {
		return nil, fmt.Errorf("join cluster %q: %w", o.Cluster, err)
	}
	return g, nil
}

func (n *Network) join(o Options, resolve func(context.Context, string) (netip.AddrPort, error)) (*Group, error) {
	if o.Cluster == "" || o.Self == "" || len(o.Cluster) > maxName || len(o.Self) > maxName {
		return nil, fmt.Errorf("the cluster and the member each need a name of 1 to %d bytes", maxName)
	}
	g := &Group{
		cluster: o.Cluster, self: o.Self, network: n, resolve: resolve, deliver: o.Deliver,
		log: n.log.With("cluster", o.Cluster), keyring: &memberlist.Keyring{}, reopen: make(chan struct{}, 1),
	}
	g.noise = &noise{log: g.log, limit: n.noise.limit}
	g.transport = newTransport(g)
	g.peers.Store(&map[string]*peer{})
	if err := errors.Join(g.SetKeys(o.Keys), g.view.setOwnMeta(o.Meta)); err != nil {
		return nil, err
	}
	var err error
	if g.label, err = memberlist.AddLabelHeaderToPacket(nil, o.Cluster); err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	if g.list, err = memberlist.Create(g.listConfig()); err != nil {
		g.cancel()
		return nil, err
	}
	g.SetPeers(o.Peers)
	g.running.Go(g.maintain)
	if err := n.register(g); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Send passes a copy of payload to a peer, and never blocks. Up to 1,200 bytes
// travel as a datagram over every link, so the peer gets them once per link. Up
// to 64 MiB are queued and travel once, by stream. Anything else is dropped.
func (g *Group) Send(to string, payload []byte) {
	p := g.peer(to)
	switch {
	case p == nil:
	case len(payload) <= maxDatagram:
		g.broadcast(p, g.seal(payload))
	case len(payload) > maxPayload:
		g.log.Error("dropped a message that is too large to send", "to", to, "bytes", len(payload), "limit", maxPayload)
	case p.outbox.push(slices.Clone(payload)):
		go g.drain(to, &p.outbox)
	}
}

// SendInOrder is Send for a payload that must not overtake a large one.
func (g *Group) SendInOrder(to string, payload []byte) {
	if p := g.peer(to); p == nil || len(payload) > maxDatagram || !p.outbox.follow(payload) {
		g.Send(to, payload)
	}
}

func (g *Group) peer(name string) *peer { return (*g.peers.Load())[name] }

// SetPeers replaces the members and their addresses. Links that stay keep their state.
func (g *Group) SetPeers(members map[string][]string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() == nil {
		g.replacePeers(members)
	}
}

func (g *Group) replacePeers(members map[string][]string) {
	old := *g.peers.Load()
	peers, lookups, kept := map[string]*peer{}, map[string]*lookup{}, map[*link]bool{}
	for name, addresses := range members {
		for _, address := range addresses {
			if lookups[address] = g.lookups[address]; lookups[address] == nil {
				lookups[address] = newLookup(address)
			}
		}
		if name != g.self {
			peers[name] = successor(old[name], name, addresses)
			for _, l := range peers[name].links {
				kept[l] = true
			}
		}
	}
	g.own, g.lookups = slices.Clone(members[g.self]), lookups
	g.peers.Store(&peers)
	g.reroute()
	for _, p := range old {
		for _, l := range p.links {
			if !kept[l] {
				g.release(l.route.Swap(nil))
			}
		}
	}
	g.resolveDue()
}

// successor makes a peer with the given addresses and what old, if any, knew.
func successor(old *peer, name string, addresses []string) *peer {
	if old == nil {
		old = &peer{peerState: &peerState{}}
	}
	p := &peer{name: name, peerState: old.peerState}
	for _, address := range addresses {
		l := &link{address: address}
		if i := slices.IndexFunc(old.links, func(l *link) bool { return l.address == address }); i >= 0 {
			l = old.links[i]
		}
		p.links = append(p.links, l)
	}
	return p
}

// Links says, for each address of each peer, how long it has been silent. Only
// packets that decrypt count.
func (g *Group) Links() map[string][]Link {
	all := map[string][]Link{}
	for name, p := range *g.peers.Load() {
		for _, l := range p.links {
			all[name] = append(all[name], Link{Address: l.address, Silent: l.heard.age()})
		}
	}
	return all
}

// Close stops serving the cluster, without telling the peers. Deliver is not
// called after it returns.
func (g *Group) Close() {
	g.closing.Do(func() {
		g.mu.Lock()
		g.cancel()
		g.replacePeers(nil)
		g.mu.Unlock()
		g.delivering.Lock()
		g.deliver = nil
		g.delivering.Unlock()
		_ = g.list.Shutdown() // which fails only if the transport does
		g.running.Wait()
		g.network.groups.CompareAndDelete(g.cluster, g)
	})
}

func (g *Group) hand(payload []byte) {
	g.delivering.Lock()
	defer g.delivering.Unlock()
	if g.deliver != nil {
		g.deliver(payload)
	}
}

// maintain does everything that is retried or refreshed.
func (g *Group) maintain() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	g.joinMissing()
	for {
		maxAge := refreshInterval
		select {
		case <-g.ctx.Done():
			return
		case <-g.reopen:
			maxAge = reopenInterval
		case <-ticker.C:
			g.joinMissing()
			g.inbox.expire()
		}
		g.mu.Lock()
		if maxAge == refreshInterval {
			g.resolveDue()
		}
		if !g.rerouted.within(maxAge) {
			g.reroute()
		}
		g.mu.Unlock()
	}
}
