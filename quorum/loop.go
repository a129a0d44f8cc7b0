package quorum

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/gossip"
	"github.com/picket-ha/picket/quorum/store"
)

// inboxSize bounds the messages that wait for the loop; more are dropped.
const inboxSize = 1024

// Key is a transport key.
type Key struct {
	ID     string
	Secret []byte
}

// Meta is what a member tells the others through gossip.
type Meta struct {
	Version string   `json:"version"`
	KeyIDs  []string `json:"keys"`
}

// LoopOptions connect a Member to the world.
type LoopOptions struct {
	Member  *Member
	Store   *store.Store
	Network *gossip.Network
	Cluster string
	Keys    []Key
	Version string
	Log     *slog.Logger
}

// Driver runs a Member, and whatever stands on it, inside a Loop. Its methods
// never wait for a disk, a resource or a device.
type Driver interface {
	// Step follows every batch of input, and returns when it must next be called.
	// The member's messages leave only after it returns.
	Step(now clock.Instant) clock.Instant
	// Ordered takes the result of an order.
	Ordered(Result)
}

// Loop gives a Member its messages, its disk and the time, on one goroutine.
type Loop struct {
	LoopOptions
	Group *gossip.Group
	disk  *disk
	inbox chan *Envelope

	mu    sync.Mutex
	calls []func(clock.Instant)
	woken chan struct{}

	// The rest belongs to Run's goroutine.
	addresses    map[string][]string
	keyID        string
	said         string
	longestPause time.Duration
}

// NewLoop joins the network. Nothing is answered until Run.
func NewLoop(o LoopOptions) (*Loop, error) {
	l := &Loop{LoopOptions: o, inbox: make(chan *Envelope, inboxSize), woken: make(chan struct{}, 1), addresses: o.Member.Addresses()}
	l.disk = &disk{store: o.Store, log: o.Log, work: make(chan struct{}, 1), done: func(n int) {
		l.Do(func(now clock.Instant) { l.Member.Stored(now, n) })
	}}
	var complain sync.Once
	var err error
	l.Group, err = o.Network.Join(gossip.Options{
		Cluster: o.Cluster, Self: o.Member.Name(), Keys: l.secrets(), Peers: l.addresses, Meta: l.meta(),
		Deliver: func(payload []byte) {
			e, err := DecodeEnvelope(payload)
			if err != nil {
				complain.Do(func() { o.Log.Error("ignoring messages that cannot be read", "error", err) })
				return
			}
			select {
			case l.inbox <- e:
			default:
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("join cluster %s: %w", o.Cluster, err)
	}
	return l, nil
}

// Do has the loop call f before its next step. It never blocks.
func (l *Loop) Do(f func(now clock.Instant)) {
	l.mu.Lock()
	l.calls = append(l.calls, f)
	l.mu.Unlock()
	nudge(l.woken)
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run drives the member until ctx ends, and then leaves the network.
func (l *Loop) Run(ctx context.Context, d Driver) {
	defer l.Group.Close()
	go l.disk.run(ctx)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for due := clock.Now(); ; {
		var first *Envelope
		select {
		case <-ctx.Done():
			return
		case first = <-l.inbox:
		case <-l.woken:
		case <-timer.C:
		}
		now := clock.Now()
		l.notePause(now.Sub(due))
		l.Member.SetWall(now, time.Now())
		l.take(first)
		due = d.Step(clock.Now())
		l.flush(d)
		now = clock.Now()
		due = min(max(due, now), now.Add(time.Minute))
		timer.Reset(due.Sub(now))
	}
}

// take passes on the input that is waiting. The clock is read after each message
// has arrived, because a promise must not be dated before what it answers.
func (l *Loop) take(first *Envelope) {
	if first != nil {
		l.Member.Receive(clock.Now(), first)
	}
	for range len(l.inbox) {
		e := <-l.inbox
		l.Member.Receive(clock.Now(), e)
	}
	l.mu.Lock()
	calls := l.calls
	l.calls = nil
	l.mu.Unlock()
	for _, f := range calls {
		f(clock.Now())
	}
}

func (l *Loop) flush(d Driver) {
	out := l.Member.Flush()
	l.disk.add(out.Writes)
	if addresses := l.Member.Addresses(); reflect.ValueOf(addresses).Pointer() != reflect.ValueOf(l.addresses).Pointer() {
		l.addresses = addresses
		l.Group.SetPeers(addresses)
	}
	if s := l.Member.State(); s != nil && s.Config.KeyID != l.keyID {
		l.SetKeys(l.Keys)
	}
	for _, p := range out.Packets {
		if p.Envelope.inOrder {
			l.Group.SendInOrder(p.To, p.Envelope.Encode())
		} else {
			l.Group.Send(p.To, p.Envelope.Encode())
		}
	}
	for _, r := range out.Results {
		d.Ordered(r)
	}
	l.report()
}

// report logs why the member has no vote, when that changes.
func (l *Loop) report() {
	why, level := l.Member.Retired(), slog.LevelError
	if why == "" {
		why, level = l.Member.Waiting(clock.Now()), slog.LevelInfo
	}
	if why != l.said && why != "" {
		l.Log.Log(context.Background(), level, "this member has no vote: "+why)
	}
	l.said = why
}

func (l *Loop) notePause(late time.Duration) {
	l.longestPause = max(l.longestPause, late)
	if s := l.Member.State(); s != nil && late > max(s.Config.Tolerance/10, 50*time.Millisecond) {
		l.Log.Warn("this process was paused", "for", late.Round(time.Millisecond), "tolerance", s.Config.Tolerance)
	}
}

// SetKeys replaces the transport keys. It is for the loop's goroutine.
func (l *Loop) SetKeys(keys []Key) {
	l.Keys = keys
	if err := l.Group.SetKeys(l.secrets()); err != nil {
		l.Log.Error("cannot change the keys", "error", err)
	}
	if err := l.Group.SetMeta(l.meta()); err != nil {
		l.Log.Warn("cannot tell the others which keys this member has", "error", err)
	}
}

// secrets returns the keys, the one that the ledger names first.
func (l *Loop) secrets() [][]byte {
	if s := l.Member.State(); s != nil {
		l.keyID = s.Config.KeyID
	}
	var secrets [][]byte
	for _, k := range l.Keys {
		if k.ID == l.keyID {
			secrets = slices.Insert(secrets, 0, k.Secret)
		} else {
			secrets = append(secrets, k.Secret)
		}
	}
	return secrets
}

func (l *Loop) meta() []byte {
	meta := Meta{Version: l.Version}
	for _, k := range l.Keys {
		meta.KeyIDs = append(meta.KeyIDs, k.ID)
	}
	return must(json.Marshal(meta))
}

// Health is how well the host has served the loop.
type Health struct {
	LongestPause, LongestSync time.Duration
	Disk                      string // what is wrong with it now, if anything
}

// Health is for the loop's goroutine.
func (l *Loop) Health() Health {
	h := Health{LongestPause: l.longestPause}
	h.LongestSync, h.Disk = l.disk.health()
	return h
}
