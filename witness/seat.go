package witness

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/daemon"
	"github.com/picket-ha/picket/internal/version"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/gossip"
	"github.com/picket-ha/picket/quorum/store"
)

// seat is the witness's vote in one cluster.
type seat struct {
	config *config.WitnessConfig
	loop   *quorum.Loop
	events daemon.EventLog
	stop   context.CancelFunc
	ended  chan struct{}
}

func takeSeat(c *config.WitnessConfig, dir string, network *gossip.Network, log *slog.Logger) (_ *seat, err error) {
	st, saved, err := store.Open(dir, c.Name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = st.Close()
		}
	}()
	member, err := quorum.NewMember(clock.Now(), quorum.Options{Name: c.Name, Run: store.Random(), Saved: saved, Addresses: c.Members})
	if err != nil {
		return nil, err
	}
	loop, err := quorum.NewLoop(quorum.LoopOptions{
		Member: member, Store: st, Network: network, Cluster: c.Cluster, Keys: keysOf(c), Version: version.String(), Log: log,
	})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &seat{config: c, loop: loop, events: daemon.NewEventLog(log, member), stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		loop.Run(ctx, s)
	}()
	log.Info("serving as witness", "name", c.Name, "listen", c.Listen, "state_dir", dir)
	return s, nil
}

func keysOf(c *config.WitnessConfig) []quorum.Key {
	var keys []quorum.Key
	for _, k := range c.Keys {
		keys = append(keys, daemon.Key(k))
	}
	return keys
}

// Step implements quorum.Driver.
func (s *seat) Step(now clock.Instant) clock.Instant {
	next := s.loop.Member.Step(now)
	s.events.Follow(now)
	return next
}

// Ordered implements quorum.Driver. A witness gives no orders.
func (*seat) Ordered(quorum.Result) {}

// checkKeys refuses a file that would cut the witness off from a cluster that it
// hears. One that hears nobody may have missed a rotation, and takes any keys.
func (s *seat) checkKeys(c *config.WitnessConfig) (err error) {
	s.call(func(now clock.Instant) {
		if !s.loop.Member.HearsMajority(now) {
			return
		}
		inForce := s.loop.Member.State().Config.KeyID
		if !slices.ContainsFunc(c.Keys, func(k config.TransportKey) bool { return k.ID() == inForce }) {
			err = fmt.Errorf("it lacks key %s, which cluster %s uses; make it again on one of that cluster's nodes with `picket witness-config %s`",
				inForce, s.config.Cluster, s.config.Name)
		}
	})
	return err
}

// update takes a file that differs at most in its keys, and reports whether it does.
func (s *seat) update(c *config.WitnessConfig) bool {
	old := s.config
	if c.Cluster != old.Cluster || c.Name != old.Name || listenKey(c) != listenKey(old) || !maps.EqualFunc(c.Members, old.Members, slices.Equal) {
		return false
	}
	s.config = c
	s.call(func(clock.Instant) { s.loop.SetKeys(keysOf(c)) })
	return true
}

// call runs f on the seat's loop, and waits for it.
func (s *seat) call(f func(now clock.Instant)) {
	back := make(chan struct{})
	s.loop.Do(func(now clock.Instant) {
		f(now)
		close(back)
	})
	<-back
}

func (s *seat) close() {
	s.stop()
	<-s.ended
	_ = s.loop.Store.Close()
	s.loop.Log.Info("no longer serving as witness")
}
