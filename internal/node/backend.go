package node

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/node/control"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/internal/version"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
)

// viewLife is how long one view serves all callers while nothing changes.
const viewLife = 50 * time.Millisecond

// front is what the loop has published, and the view last made of it.
type front struct {
	mu      sync.Mutex // never held for long, as the loop takes it
	serving map[string]control.Serving
	changed chan struct{}

	viewing sync.Mutex // one caller at a time troubles the loop
	view    *api.View
	viewed  time.Time
	viewFor <-chan struct{} // the changed channel that was open then
}

func (f *front) publish(serving map[string]control.Serving) {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.changed)
	f.serving, f.changed = serving, make(chan struct{})
}

// Changed implements api.Backend.
func (n *node) Changed() <-chan struct{} {
	n.front.mu.Lock()
	defer n.front.mu.Unlock()
	return n.front.changed
}

// Serving implements api.Backend.
func (n *node) Serving(service string) api.Serving {
	n.front.mu.Lock()
	s := n.front.serving[service]
	n.front.mu.Unlock()
	if !s.Keep && clock.Now() >= n.leaseUntil() {
		return api.Serving{}
	}
	return api.Serving{Active: s.Active, Standby: s.Standby, Token: s.Token}
}

// View implements api.Backend.
func (n *node) View() *api.View {
	f := &n.front
	f.viewing.Lock()
	defer f.viewing.Unlock()
	changed := n.Changed()
	if f.view != nil && changed == f.viewFor && time.Since(f.viewed) < viewLife {
		return f.view
	}
	last, made := f.view, make(chan *api.View, 1)
	if !n.call(func(now clock.Instant) { made <- n.look(now, last) }) {
		return &api.View{Node: n.name, Version: version.String(), Waiting: "the daemon is stopping"}
	}
	f.view, f.viewed, f.viewFor = <-made, time.Now(), changed
	n.addGossip(f.view)
	return f.view
}

// look makes a view, on the loop. The ledger is copied only if it has changed.
func (n *node) look(now clock.Instant, last *api.View) *api.View {
	// The plan must be that of the ledger.
	for n.Step(now); n.control.Behind(); {
		n.Step(now)
	}
	health := n.loop.Health()
	v := &api.View{
		Node: n.name, Version: version.String(), ConfigFile: n.ConfigFile, Started: n.started,
		Troubles: n.control.Troubles(), Peers: map[string]api.Peer{},
		Quorate: n.member.HearsMajority(now), Lease: max(n.member.LeaseUntil().Sub(now), 0), Leader: n.member.Leader(now),
		LongestPause: health.LongestPause, LongestSync: health.LongestSync,
	}
	for _, k := range n.loop.Keys {
		v.KeyIDs = append(v.KeyIDs, k.ID)
	}
	for name := range n.member.Addresses() {
		if c := n.member.Contact(now, name); name != n.name {
			p := api.Peer{Reachable: c.Reachable, Silent: -1, RTT: c.RTT, Relayed: c.Reachable && n.member.Relayed(name), Applied: n.member.Applied(name)}
			if c.Heard != 0 {
				p.Silent = now.Sub(c.Heard)
			}
			v.Peers[name] = p
		}
	}
	troubles := []*string{new(n.member.Retired()), &health.Disk, n.watchdog.trouble.Load(), n.web.trouble.Load()}
	if n.unsaved != nil {
		troubles = append(troubles, new(fmt.Sprintf("it cannot write to %s, so a restart of its daemon would stop its services: %v", n.boot.path, n.unsaved)))
	}
	for _, t := range troubles {
		if t != nil && *t != "" {
			v.Troubles = append(v.Troubles, *t)
		}
	}

	s := n.member.State()
	if s == nil {
		v.Waiting = cmp.Or(n.member.Waiting(now), "all members are present, and the cluster is forming")
		return v
	}
	v.Lagging, v.Applicants = n.member.Lagging(now), n.member.Applicants(now)
	var err error
	if v.Plan = n.control.Plan(); last != nil && last.State != nil && last.State.Index == s.Index {
		v.State, v.Losses = last.State, last.Losses
	} else {
		v.State, v.Losses = s.Clone(), new(report.Losses)
	}
	if v.Model, err = n.control.Model(); err != nil {
		v.Waiting = err.Error()
	}
	return v
}

// addGossip is done off the loop, because memberlist takes locks.
func (n *node) addGossip(v *api.View) {
	opinions, links := n.loop.Group.Opinions(), n.loop.Group.Links()
	for name, p := range v.Peers {
		var meta quorum.Meta
		_ = json.Unmarshal(opinions[name].Meta, &meta) // a peer not yet seen has none
		p.GossipAlive, p.Version, p.KeyIDs = opinions[name].Alive, meta.Version, meta.KeyIDs
		for _, l := range links[name] {
			p.Links = append(p.Links, api.Link(l))
		}
		v.Peers[name] = p
	}
}

// Order implements api.Backend.
func (n *node) Order(ctx context.Context, op ledger.Order, seen uint64) error {
	result := make(chan error, 1)
	n.loop.Do(func(now clock.Instant) { n.orders[n.member.Order(now, op, seen)] = result })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	case <-n.ctx.Done():
	}
	select {
	case err := <-result: // the order itself may have caused a reload
		return err
	default:
		return quorum.ErrUndecided
	}
}

// Ordered implements quorum.Driver.
func (n *node) Ordered(r quorum.Result) {
	n.orders[r.ID] <- r.Err
	delete(n.orders, r.ID)
}

// Configure implements api.Backend.
func (n *node) Configure(v *api.View, m *plan.Model, keyID, summary string) (ledger.Configure, error) {
	if v.State == nil {
		return ledger.Configure{}, errors.New(v.Waiting)
	}
	current := v.State.Config
	if err := n.keys.verify(current); err != nil {
		return ledger.Configure{}, err
	}
	keyID = cmp.Or(keyID, current.KeyID)
	next, ok := n.keys.find(keyID)
	if !ok {
		return ledger.Configure{}, fmt.Errorf("this daemon does not have key %s; reload it after changing the key file", keyID)
	}
	inForce, _ := n.keys.find(current.KeyID)
	sealed := ledger.Seal(m.LedgerConfig(current.Revision+1, keyID), next.Signer())
	return ledger.Configure{Sealed: sealed, Consent: ed25519.Sign(inForce.Signer(), sealed.Body), Summary: summary}, nil
}

// Catalog implements api.Backend.
func (*node) Catalog() config.Catalog { return catalog.Catalog{} }
