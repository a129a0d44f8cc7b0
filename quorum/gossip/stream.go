package gossip

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	maxPayload     = 64 << 20
	maxQueued      = 256 // payloads for each peer
	maxQueuedBytes = maxPayload + 16<<20
	streamTimeout  = 10 * time.Second // for each chunk
)

// outbox queues the large payloads for one peer, and the small ones that follow them.
type outbox struct {
	mu       sync.Mutex
	queue    [][]byte
	bytes    int
	draining bool
}

// push adds a payload, dropping the oldest to make room. It reports whether the
// caller must start draining.
func (o *outbox) push(payload []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(payload)
	idle := !o.draining
	o.draining = true
	return idle
}

// follow adds a copy of a payload if others are under way, and reports whether they are.
func (o *outbox) follow(payload []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.draining {
		o.add(slices.Clone(payload))
	}
	return o.draining
}

func (o *outbox) add(payload []byte) {
	o.queue = append(o.queue, payload)
	o.bytes += len(payload)
	for len(o.queue) > maxQueued || o.bytes > maxQueuedBytes {
		o.shift()
	}
}

// pop returns the next payload. After false the caller must stop draining.
func (o *outbox) pop() ([]byte, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.draining = len(o.queue) > 0; !o.draining {
		return nil, false
	}
	return o.shift(), true
}

func (o *outbox) shift() []byte {
	first := o.queue[0]
	o.queue[0], o.queue = nil, o.queue[1:]
	o.bytes -= len(first)
	return first
}

func (g *Group) drain(to string, o *outbox) {
	for payload, ok := o.pop(); ok; payload, ok = o.pop() {
		if len(payload) <= maxDatagram {
			g.Send(to, payload)
			continue
		}
		for message := range chunks(g.self, rand.Uint64(), payload) {
			if err := g.overBestLink(to, func(l *link) error { return g.sendChunk(l, message) }); err != nil {
				g.noise.debug("dropped a large message", "to", to, "bytes", len(payload), "error", err)
				break
			}
		}
	}
}

// overBestLink tries a peer's links until one works.
func (g *Group) overBestLink(name string, try func(*link) error) error {
	p := g.peer(name)
	if p == nil || len(p.links) == 0 {
		return errNotConfigured
	}
	var failures error
	for _, l := range p.bestLinks() {
		err := try(l)
		if err == nil {
			return nil
		}
		l.streamFailed.mark()
		failures = errors.Join(failures, fmt.Errorf("%s: %w", l.address, err))
	}
	return failures
}

// sendChunk returns once the peer has taken the message. Memberlist sends no
// receipt, but it answers only to complain, and closes after delivering.
func (g *Group) sendChunk(l *link, message []byte) error {
	conn, err := g.dial(l)
	if err != nil {
		return err
	}
	// Ending the context closes the connection, on a timeout or on return.
	ctx, cancel := context.WithTimeout(g.ctx, streamTimeout)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	if err := g.transport.writeMessage(conn, message); err != nil {
		return err
	}
	switch _, err := conn.Read(make([]byte, 1)); {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil:
		return errors.New("the peer could not read the message")
	default:
		return err
	}
}
