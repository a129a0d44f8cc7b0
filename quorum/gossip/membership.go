package gossip

import (
	"bytes"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// silentJoinInterval is the pause between attempts to join a silent peer.
const silentJoinInterval = 10 * time.Second

// Opinion is what memberlist believes of a member. It is for the operator to
// read, and authorises nothing.
type Opinion struct {
	Alive bool
	Meta  []byte // the last that the member published
}

// listConfig keeps memberlist's timers slow: no decision waits for them.
func (g *Group) listConfig() *memberlist.Config {
	c := memberlist.DefaultLANConfig()
	c.Name, c.Label = g.self, g.cluster
	c.Transport, c.RequireNodeNames = g.transport, true
	c.Keyring = g.keyring
	c.Logger = log.New(g.noise, "", 0)
	c.Delegate, c.Events, c.Alive = delegate{g}, &g.view, delegate{g}
	c.EnableCompression = false
	c.DisableTcpPings = true // a member that only TCP reaches gets no heartbeats
	c.TCPTimeout = streamTimeout
	c.ProbeInterval, c.ProbeTimeout = 2*time.Second, time.Second
	c.GossipInterval = time.Second
	c.PushPullInterval = time.Minute
	c.AwarenessMaxMultiplier = 2
	c.UDPBufferSize = maxPacket - maxName
	return c
}

// joinMissing contacts the peers that memberlist holds dead, since it never
// merges the sides of a partition by itself.
func (g *Group) joinMissing() {
	for name, p := range *g.peers.Load() {
		heard := slices.ContainsFunc(p.links, func(l *link) bool { return l.heard.within(silentJoinInterval) })
		routed := slices.ContainsFunc(p.links, func(l *link) bool { return l.route.Load() != nil })
		if !routed || g.view.of(name).Alive || !heard && p.joinTried.within(silentJoinInterval) || p.joining.Swap(true) {
			continue
		}
		p.joinTried.mark()
		g.running.Go(func() {
			defer p.joining.Store(false)
			_, _ = g.list.Join([]string{name + "/" + placeholder.String()}) // which logs its failures
		})
	}
}

// Opinions returns the opinion of every configured member, this one included.
func (g *Group) Opinions() map[string]Opinion {
	all := map[string]Opinion{g.self: g.view.of(g.self)}
	for name := range *g.peers.Load() {
		all[name] = g.view.of(name)
	}
	return all
}

// SetMeta publishes up to 512 bytes about this member. It does not wait for the
// others to learn of them.
func (g *Group) SetMeta(meta []byte) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if bytes.Equal(meta, g.view.ownMeta()) {
		return nil
	}
	if err := g.view.setOwnMeta(meta); err != nil {
		return err
	}
	_ = g.list.UpdateNode(time.Nanosecond) // whose only error is that the broadcast is still under way
	return nil
}

// view records memberlist's events. Members() would hand out nodes that
// memberlist goes on changing.
type view struct {
	mu       sync.Mutex
	opinions map[string]Opinion
	meta     []byte
}

func (v *view) NotifyJoin(n *memberlist.Node)   { v.record(n, true) }
func (v *view) NotifyUpdate(n *memberlist.Node) { v.record(n, true) }
func (v *view) NotifyLeave(n *memberlist.Node)  { v.record(n, false) }

func (v *view) record(n *memberlist.Node, alive bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.opinions == nil {
		v.opinions = map[string]Opinion{}
	}
	v.opinions[n.Name] = Opinion{Alive: alive, Meta: bytes.Clone(n.Meta)}
}

func (v *view) of(name string) Opinion {
	v.mu.Lock()
	defer v.mu.Unlock()
	opinion := v.opinions[name]
	opinion.Meta = bytes.Clone(opinion.Meta)
	return opinion
}

func (v *view) ownMeta() []byte {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.meta
}

func (v *view) setOwnMeta(meta []byte) error {
	if len(meta) > memberlist.MetaMaxSize {
		return fmt.Errorf("%d bytes of metadata exceed the limit of %d", len(meta), memberlist.MetaMaxSize)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.meta = bytes.Clone(meta)
	return nil
}

// delegate answers memberlist's questions.
type delegate struct{ group *Group }

func (d delegate) NodeMeta(int) []byte           { return d.group.view.ownMeta() }
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}

// NotifyMsg gets only what came by stream, since receive delivers datagrams.
func (d delegate) NotifyMsg(message []byte) {
	if payload, whole := d.group.inbox.add(message); whole {
		d.group.hand(payload)
	}
}

func (d delegate) NotifyAlive(n *memberlist.Node) error {
	if n.Name != d.group.self && d.group.peer(n.Name) == nil {
		return errNotConfigured
	}
	return nil
}
