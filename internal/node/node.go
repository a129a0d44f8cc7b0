// Package node is picketd. It connects a data node's pure parts, the member and
// the controller, to the network, the disk, the resources and the fence devices.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/alert"
	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/daemon"
	"github.com/picket-ha/picket/internal/node/control"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/version"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/gossip"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
	"github.com/picket-ha/picket/resources"
	"github.com/picket-ha/picket/resources/builtin"
)

// errReload ends a run that is to be followed by another, with services untouched.
var errReload = errors.New("reload")

type node struct {
	Options
	setup
	log     *slog.Logger
	started time.Time
	listen  []string
	ctx     context.Context
	end     context.CancelCauseFunc
	helpers sync.WaitGroup

	loop   *quorum.Loop
	boot   *bootDir
	runner *resources.Runner
	alerts *alert.Notifier

	// Published by the loop for other goroutines.
	until atomic.Int64 // a clock.Instant
	model atomic.Pointer[plan.Model]
	front front

	// The rest belongs to the loop.
	member   *quorum.Member
	control  *control.Controller
	events   daemon.EventLog
	round    uint64
	fencers  map[string]*fencer
	watchdog watchdogFeeder
	web      listener
	orders   map[uint64]chan error
	unsaved  error
	unusable error // what was last logged of the configuration in force
}

// run is the daemon. It returns nil after a hand-over.
func run(o Options, signals <-chan os.Signal, log *slog.Logger) error {
	s, err := readSetup(o, log)
	if err != nil {
		return err
	}
	n := &node{Options: o, setup: s, log: log, started: time.Now(), fencers: map[string]*fencer{}, orders: map[uint64]chan error{}}
	n.front.changed = make(chan struct{})
	n.ctx, n.end = context.WithCancelCause(context.Background())
	defer n.end(nil)

	st, saved, err := store.Open(o.StateDir, n.name)
	if err != nil {
		return err
	}
	// A stalled write would hold Close up, and the process is about to go anyway.
	defer func() { go st.Close() }()
	if n.boot, err = openBootDir(filepath.Join(filepath.Dir(o.Socket), n.name+".boot"), saved.ID); err != nil {
		return fmt.Errorf("prepare the directory beside the socket: %w", err)
	}
	defer n.boot.lease.Close()
	if err := n.assemble(saved); err != nil {
		return err
	}
	defer n.runner.Close()
	network, err := gossip.Listen(n.listen, log)
	if err != nil {
		return err
	}
	defer network.Close()
	var keys []quorum.Key
	for _, k := range n.keys {
		keys = append(keys, daemon.Key(k.Transport()))
	}
	n.loop, err = quorum.NewLoop(quorum.LoopOptions{
		Member: n.member, Store: st, Network: network, Cluster: n.config.Cluster.Name, Keys: keys, Version: version.String(), Log: log,
	})
	if err != nil {
		return err
	}
	return n.serve(signals)
}

// assemble builds the member, the runner and the controller.
func (n *node) assemble(saved store.Saved) (err error) {
	memory, until := n.boot.recall()
	key := n.keys[0]
	founding := ledger.Seal(plan.NewModel(n.config).LedgerConfig(1, key.Transport().ID()), key.Signer())
	n.member, err = quorum.NewMember(clock.Now(), quorum.Options{
		Name: n.name, Run: store.Random(), Saved: saved, Addresses: n.config.Addresses(),
		Founding: &founding, Digest: n.config.Digest, Applied: memory.Applied, LeaseUntil: until,
	})
	if err != nil {
		return err
	}
	if n.listen = n.member.Addresses()[n.name]; n.member.Retired() != "" {
		return errors.New(n.member.Retired())
	}
	n.runner, err = resources.NewRunner(resources.Options{
		Node: n.name, RunDir: n.boot.path, StateDir: n.StateDir,
		Kinds: builtin.Lookup, Peers: n.peers, LeaseUntil: n.leaseUntil, Log: n.log,
		Tolerance: func() time.Duration { return n.inForce().Cluster.Tolerance },
		Report:    func(r resources.Report) { n.loop.Do(func(clock.Instant) { n.control.Report(r) }) },
	})
	if err != nil {
		return err
	}
	n.control = control.New(control.Options{
		Member: n.member, Memory: memory, NewBoot: store.Random(), Inherited: n.runner.Inherited(),
		Identity: ledger.Identity(agents.LocalIdentity()), Load: n.keys.load,
		Deadline: func(m *plan.Model, name string) time.Duration { return n.target(m, name).Deadline() },
	})
	n.events = daemon.NewEventLog(n.log, n.member)
	return nil
}

func (n *node) serve(signals <-chan os.Signal) error {
	n.alerts = alert.New(n.log)
	defer n.alerts.Close()
	n.watchdog.start(n)
	n.helpers.Go(func() {
		if err := api.Serve(n.ctx, n.Socket, n, n.log); err != nil {
			n.end(fmt.Errorf("serve %s: %w", n.Socket, err))
		}
	})
	n.helpers.Go(func() { n.obey(signals) })
	daemon.Ready(n.ctx, func() { n.call(func(clock.Instant) {}) })
	n.log.Info("started", "node", n.name, "cluster", n.config.Cluster.Name, "version", version.String())

	n.loop.Run(n.ctx, n)
	for name := range n.fencers {
		n.dropFencer(name)
	}
	n.helpers.Wait()
	if err := context.Cause(n.ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	n.log.Info("stopped")
	return nil
}

func (n *node) obey(signals <-chan os.Signal) {
	for leaving := false; ; {
		select {
		case <-n.ctx.Done():
			return
		case signal := <-signals:
			if signal != syscall.SIGHUP {
				leaving = true
				daemon.Stopping()
				n.log.Info("handing services over before stopping")
				n.loop.Do(func(clock.Instant) { n.control.Leave() })
			} else if err := n.mayReload(); err != nil {
				n.log.Error("not reloading, since the daemon could not go on afterwards", "error", err)
			} else if !leaving {
				n.end(errReload)
			}
		}
	}
}

func (n *node) mayReload() error {
	c, err := config.Load(n.ConfigFile, n.Catalog())
	s := n.View().State
	if err != nil && s == nil {
		return err
	} else if err != nil {
		c = n.inForce()
	}
	keys, err := config.LoadKeys(c.Cluster.KeyFile)
	if err != nil || s == nil {
		return err
	}
	return keyring(keys).verify(s.Config)
}

// Step implements quorum.Driver.
func (n *node) Step(now clock.Instant) clock.Instant {
	next := n.control.Step(now)
	if until := n.member.LeaseUntil(); until != n.leaseUntil() {
		n.boot.rememberLease(until)
		n.until.Store(int64(until))
	}
	out := n.control.Flush()
	if out.Memory != nil {
		n.unsaved = n.boot.remember(*out.Memory)
	}
	if round := n.control.Round(); round != n.round {
		n.round = round
		n.publish()
	}
	for _, order := range out.Power {
		n.switchPower(order)
	}
	for _, g := range out.Goals {
		n.runner.Set(g)
	}
	for _, name := range out.Checks {
		n.checkDevices(name)
	}
	if out.Announce {
		n.runner.Announce()
	}
	for _, e := range out.Alerts {
		n.raise(e)
	}
	n.events.Follow(now)
	if n.control.Left() {
		n.end(nil)
	}
	return next
}

// publish shows the controller's latest derivation to the rest of the daemon.
func (n *node) publish() {
	model, err := n.control.Model()
	if model != n.model.Load() || !errors.Is(err, n.unusable) {
		n.model.Store(model)
		n.unusable = err
		n.reconfigure(err)
	}
	n.watchdog.want(n.control.Watchdog())
	n.front.publish(n.control.Serving())
}

func (n *node) reconfigure(err error) {
	if err != nil {
		n.log.Error("this node runs nothing until it can use the configuration", "error", err)
		return
	}
	n.web.move(n, n.inForce().Cluster.HTTP)
	if self := n.inForce().Node(n.name); self != nil && !slices.Equal(self.Addresses, n.listen) && n.round > 1 {
		n.log.Info("reloading to listen on new addresses", "addresses", self.Addresses)
		n.end(errReload)
	}
}

func (n *node) raise(e ledger.Event) {
	if e.Time == 0 {
		e.Time = time.Now().UnixNano()
		n.log.Error(string(e.Kind)+": "+e.Text, "service", e.Service)
	}
	if c := n.inForce(); alert.Worthy(e) {
		n.alerts.Send(c.Alerts, c.Cluster.Name, e)
	}
}

func (n *node) leaseUntil() clock.Instant { return clock.Instant(n.until.Load()) }

// inForce returns the ledger's configuration, or the file's until there is one.
func (n *node) inForce() *config.Config {
	if m := n.model.Load(); m != nil {
		return m.Config
	}
	return n.config
}

func (n *node) peers(service string) []resources.Peer {
	m := n.model.Load()
	if m == nil || m.Unit(service) == nil {
		return nil
	}
	var peers []resources.Peer
	for _, name := range m.Unit(service).Service.Nodes {
		peer := resources.Peer{Name: name}
		for _, address := range m.Config.Node(name).Addresses {
			host, _, _ := net.SplitHostPort(address)
			peer.Addresses = append(peer.Addresses, host)
		}
		peers = append(peers, peer)
	}
	return peers
}

// call runs f on the loop and waits for it. It reports false if the daemon is ending.
func (n *node) call(f func(now clock.Instant)) bool {
	done := make(chan struct{})
	n.loop.Do(func(now clock.Instant) {
		f(now)
		close(done)
	})
	select {
	case <-done:
		return true
	case <-n.ctx.Done():
		return false
	}
}
