// Package alert tells operators' commands and webhooks about events. Delivery
// happens in the background, so no hook can delay a failover.
package alert

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

const (
	queueLimit = 256 // messages that wait for one hook
	closeGrace = 2 * time.Second
)

// Notifier delivers messages to each hook in order, and to different hooks
// independently. It is safe for concurrent use.
type Notifier struct {
	log        *slog.Logger
	retryAfter []time.Duration // the pauses between a webhook's attempts
	ctx        context.Context
	cancel     context.CancelFunc
	workers    sync.WaitGroup

	mu     sync.Mutex
	queues map[string]*queue // of the hooks that have work, each with one worker
	closed bool
}

type queue struct {
	waiting []Message
	dropped int
}

// New returns a Notifier that reports failed deliveries to log.
func New(log *slog.Logger) *Notifier {
	ctx, cancel := context.WithCancel(context.Background())
	return &Notifier{
		log: log, ctx: ctx, cancel: cancel, queues: map[string]*queue{},
		retryAfter: []time.Duration{time.Second, 4 * time.Second, 15 * time.Second},
	}
}

// Send queues the event for each hook, and returns at once. It does not ask
// whether the event is Worthy. A full queue loses its oldest message.
func (n *Notifier) Send(hooks []config.Alert, cluster string, e ledger.Event) {
	message := newMessage(cluster, e)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	for _, hook := range hooks {
		key := fmt.Sprintf("%#v", hook)
		q := n.queues[key]
		if q == nil {
			q = &queue{}
			n.queues[key] = q
			n.workers.Go(func() { n.work(key, hook) })
		}
		if len(q.waiting) == queueLimit {
			q.waiting = q.waiting[1:]
			q.dropped++
		}
		q.waiting = append(q.waiting, message)
	}
}

func (n *Notifier) work(key string, hook config.Alert) {
	for {
		message, dropped, ok := n.next(key)
		if dropped > 0 {
			n.log.Warn("alerts were dropped because their hook did not keep up", "hook", hookName(hook), "dropped", dropped)
		}
		if !ok {
			return
		}
		if err := n.deliver(hook, message); err != nil {
			n.log.Warn("an alert was not delivered", "hook", hookName(hook), "alert", message.Text, "error", err)
		}
	}
}

// next takes the hook's oldest message, or retires its queue.
func (n *Notifier) next(key string) (m Message, dropped int, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	q := n.queues[key]
	if len(q.waiting) == 0 || n.ctx.Err() != nil {
		delete(n.queues, key)
		return Message{}, q.dropped + len(q.waiting), false
	}
	m, dropped = q.waiting[0], q.dropped
	q.waiting, q.dropped = q.waiting[1:], 0
	return m, dropped, true
}

// Close gives waiting messages two seconds to go out, then ends their delivery.
func (n *Notifier) Close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	grace := time.AfterFunc(closeGrace, n.cancel)
	n.workers.Wait()
	grace.Stop()
	n.cancel()
}
