package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/report"
)

const (
	// A snapshot serves for maxAge, or until something changes. However busy the
	// cluster, it lasts minAge, and restFactor times as long as it took to make.
	maxAge     = time.Second
	minAge     = 50 * time.Millisecond
	restFactor = 4

	recentEvents    = 50
	recentFailovers = 10
)

// snapshot is one view's documents, each rendered at most once for all clients.
type snapshot struct {
	changed     <-chan struct{}
	rests, ends time.Time

	statusJSON, historyJSON, failoversJSON, metrics func() []byte
	messages                                        func() messages
}

// snapshots makes a snapshot only when a client asks, so an unused listener costs nothing.
type snapshots struct {
	backend api.Backend
	turn    turn
	latest  *snapshot
}

func (c *snapshots) current(r *http.Request) *snapshot {
	hangUpOn(c.turn.take(r.Context()))
	defer c.turn.release()
	if c.latest == nil || c.latest.spent() {
		c.latest = newSnapshot(c.backend)
	}
	return c.latest
}

func (s *snapshot) spent() bool {
	now := time.Now()
	if now.Before(s.rests) {
		return false
	}
	select {
	case <-s.changed:
		return true
	default:
		return !now.Before(s.ends)
	}
}

// history is the end of the history, as the stream carries it.
type history struct {
	Events    []report.Event    `json:"events"`
	Failovers []report.Failover `json:"failovers"`
}

func newSnapshot(b api.Backend) *snapshot {
	began := time.Now()
	changed := b.Changed() // before the view, so that no change falls between them
	view := b.View()
	status, failovers := report.StatusOf(view), report.Failovers(view.State)
	now := time.Now()
	return &snapshot{
		changed: changed, rests: now.Add(max(minAge, restFactor*now.Sub(began))), ends: now.Add(maxAge),

		statusJSON:    sync.OnceValue(func() []byte { return encode(status) }),
		historyJSON:   sync.OnceValue(func() []byte { return encode(report.History(view.State)) }),
		failoversJSON: sync.OnceValue(func() []byte { return encode(failovers) }),
		metrics:       sync.OnceValue(func() []byte { return metricsOf(view, status, failovers, b) }),
		messages: sync.OnceValue(func() messages {
			recent := history{last(report.History(view.State), recentEvents), last(failovers, recentFailovers)}
			cluster := struct {
				report.Status
				Services any `json:"services,omitempty"` // hides those of Status
			}{Status: status}
			return messages{services: encode(status.Services), history: encode(recent), cluster: encode(cluster)}
		}),
	}
}

func last[E any](list []E, n int) []E { return list[max(0, len(list)-n):] }

// encode returns one line of JSON.
func encode(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("encode %T: %v", v, err)) // reports hold only plain values
	}
	return append(text, '\n')
}
