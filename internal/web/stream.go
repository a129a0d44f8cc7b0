package web

import (
	"bytes"
	"context"
	"net/http"
	"time"
)

// messages are a snapshot's server-sent events, each a line of JSON.
type messages struct {
	services, history []byte // sent when they differ from the last
	cluster           []byte // always sent, and last, as a sign of life
}

// streams serves /events. A slow client skips to the present; nothing queues for it.
type streams struct {
	views *snapshots
	seats chan struct{}
}

func (s *streams) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.seats <- struct{}{}:
		defer func() { <-s.seats }()
	default:
		w.Header().Set("Retry-After", "5")
		http.Error(w, "too many clients are watching; close some, or poll /status", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // for nginx in front
	if r.Method == http.MethodHead {
		return
	}
	control := http.NewResponseController(w)
	var sent messages
	for {
		snapshot := s.views.current(r)
		next := snapshot.messages()
		if control.SetWriteDeadline(time.Now().Add(writeTimeout)) != nil {
			return
		}
		if !bytes.Equal(next.services, sent.services) {
			send(w, "services", next.services)
		}
		if !bytes.Equal(next.history, sent.history) {
			send(w, "history", next.history)
		}
		send(w, "cluster", next.cluster)
		sent = next
		if control.Flush() != nil || !snapshot.awaitEnd(r.Context()) {
			return
		}
	}
}

// send leaves its errors for the next flush to report.
func send(w http.ResponseWriter, event string, line []byte) {
	for _, part := range [][]byte{[]byte("event: " + event + "\ndata: "), line, {'\n'}} {
		_, _ = w.Write(part)
	}
}

// awaitEnd waits until the snapshot is spent, or returns false once ctx ends.
func (s *snapshot) awaitEnd(ctx context.Context) bool {
	select {
	case <-s.changed:
	case <-time.After(time.Until(s.ends)):
	case <-ctx.Done():
	}
	select {
	case <-time.After(time.Until(s.rests)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
