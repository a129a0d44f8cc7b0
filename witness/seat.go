package witness

import (
	"context"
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
	log.Info("serving as witness", "name", c.Name, "listen", c.Listen)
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

// update takes a file that differs at most in its keys, and reports whether it does.
func (s *seat) update(c *config.WitnessConfig) bool {
	old := s.config
	if c.Cluster != old.Cluster || c.Name != old.Name || listenKey(c) != listenKey(old) || !maps.EqualFunc(c.Members, old.Members, slices.Equal) {
		return false
	}
	s.loop.Do(func(clock.Instant) { s.loop.SetKeys(keysOf(c)) })
	return true
}

func (s *seat) roundTrip() {
	back := make(chan struct{})
	s.loop.Do(func(clock.Instant) { close(back) })
	<-back
}

func (s *seat) close() {
	s.stop()
	<-s.ended
	_ = s.loop.Store.Close()
	s.loop.Log.Info("no longer serving as witness")
}
