package web

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/time/rate"
)

// turn is a lock whose waiters leave with their client, so that requests cannot
// pile up behind a daemon that is slow to answer.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

// hangUpOn ends a request whose wait was cut short. Returning would answer 200.
func hangUpOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

// pace lets callers through at a bounded rate, in the order they came. It delays
// and never refuses, since a load balancer takes a refusal for an outage.
type pace struct {
	// Only the holder of the turn asks the limiter, so callers that give up
	// leave no debt for the others to wait out.
	turn    turn
	limiter *rate.Limiter
}

func newPace(perSecond int) *pace {
	return &pace{turn: newTurn(), limiter: rate.NewLimiter(rate.Limit(perSecond), perSecond)}
}

func (p *pace) wait(ctx context.Context) error {
	if p.limiter.Allow() {
		return nil
	}
	if err := p.turn.take(ctx); err != nil {
		return err
	}
	defer p.turn.release()
	return p.limiter.Wait(ctx)
}

func (p *pace) limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hangUpOn(p.wait(r.Context()))
		next.ServeHTTP(w, r)
	})
}

// door bounds the open connections. A newcomer always gets in, at the expense of
// the client that has the most, so held connections cannot shut out a health check.
type door struct {
	net.Listener
	ctx  context.Context
	pace *pace

	mu     sync.Mutex
	guests []guest // the longest unchanged first
}

type guest struct {
	conn net.Conn
	host string
}

func newDoor(ctx context.Context, listener net.Listener) *door {
	return &door{Listener: listener, ctx: ctx, pace: newPace(acceptsPerSecond)}
}

func (d *door) Accept() (net.Conn, error) {
	if err := d.pace.wait(d.ctx); err != nil {
		return nil, err
	}
	return d.Listener.Accept()
}

// track is the server's ConnState hook.
func (d *door) track(conn net.Conn, state http.ConnState) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if state == http.StateNew {
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
		if d.guests = append(d.guests, guest{conn, host}); len(d.guests) > maxConnections {
			d.evict()
		}
		return
	}
	if i := slices.IndexFunc(d.guests, func(g guest) bool { return g.conn == conn }); i >= 0 {
		g := d.guests[i]
		if d.guests = slices.Delete(d.guests, i, i+1); state != http.StateClosed {
			d.guests = append(d.guests, g)
		}
	}
}

func (d *door) evict() {
	counts, most := map[string]int{}, 0
	for _, g := range d.guests {
		counts[g.host]++
		most = max(most, counts[g.host])
	}
	i := slices.IndexFunc(d.guests, func(g guest) bool { return counts[g.host] == most })
	d.guests[i].conn.Close()
	d.guests = slices.Delete(d.guests, i, i+1)
}
