// Package api is how programs on a node talk to its daemon: HTTP over a Unix
// socket. Anyone may read status and history. Only root, or the daemon's own
// user, may read the configuration or change anything.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/picket-ha/picket/internal/report"
)

// DefaultSocket is where the daemon listens unless told otherwise.
const DefaultSocket = "/run/picket/picket.sock"

const (
	transferTime = 10 * time.Second // for one request to arrive, or one answer to leave
	orderTime    = 30 * time.Second
	farewellTime = time.Second // for an order under way when the daemon ends
	// watchInterval is the longest pause in a stream. Contact with peers changes
	// without a change of the ledger.
	watchInterval = time.Second
)

// Serve answers on the socket until ctx ends. It replaces a socket that no
// daemon listens on.
func Serve(ctx context.Context, socketPath string, b Backend, log *slog.Logger) error {
	own := uint32(os.Geteuid())
	return serve(ctx, socketPath, b, log, func(uid uint32) bool { return uid == 0 || uid == own })
}

func serve(ctx context.Context, socketPath string, b Backend, log *slog.Logger, trusts func(uid uint32) bool) error {
	l, err := listen(socketPath, trusts)
	if err != nil {
		return fmt.Errorf("listen on %s: %w", socketPath, err)
	}
	s := &server{backend: b, log: log, life: ctx, guestTurn: make(chan struct{}, 1)}
	web := &http.Server{
		Handler:     s.routes(),
		ReadTimeout: transferTime, WriteTimeout: transferTime + orderTime, MaxHeaderBytes: 8 << 10,
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, callerKey{}, c) },
	}
	ended := make(chan error, 1)
	go func() { ended <- web.Serve(l) }()
	select {
	case err := <-ended:
		return fmt.Errorf("serve %s: %w", socketPath, err)
	case <-ctx.Done():
	}
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTime)
	defer cancel()
	if web.Shutdown(farewell) != nil {
		_ = web.Close() // only the listener's close can fail, and that is done
	}
	if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve %s: %w", socketPath, err)
	}
	return nil
}

type server struct {
	backend Backend
	log     *slog.Logger
	life    context.Context
	// Other users take turns, so that together they cost one core at most.
	guestTurn chan struct{}
}

type callerKey struct{}

func callerOf(r *http.Request) *caller { return r.Context().Value(callerKey{}).(*caller) }

// reading makes an answer of a view.
type reading func(*View, *http.Request) (any, error)

func (s *server) routes() http.Handler {
	status := func(v *View, _ *http.Request) (any, error) { return report.StatusOf(v), nil }
	whole := func(v *View, _ *http.Request) (any, error) { return SnapshotOf(v), nil }
	mux := http.NewServeMux()
	mux.Handle("GET /v1/status", s.once(status))
	mux.Handle("GET /v1/watch", s.stream(status))
	mux.Handle("GET /v1/history", s.once(func(v *View, _ *http.Request) (any, error) { return report.History(v.State), nil }))
	mux.Handle("GET /v1/failovers", s.once(func(v *View, _ *http.Request) (any, error) { return report.Failovers(v.State), nil }))
	mux.Handle("GET /v1/why", s.once(func(v *View, r *http.Request) (any, error) { return report.Why(v, r.URL.Query().Get("service")) }))
	mux.Handle("GET /v1/view", rootOnly(s.once(whole)))
	mux.Handle("GET /v1/views", rootOnly(s.stream(whole)))
	mux.Handle("POST /v1/order", rootOnly(s.change(readOrder)))
	mux.Handle("POST /v1/configure", rootOnly(s.change(s.readConfiguration)))
	return mux
}

func rootOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !callerOf(r).trusted {
			refuse(w, http.StatusForbidden, ErrNotRoot)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *server) read(read reading, r *http.Request) (any, error) {
	if !callerOf(r).trusted {
		select {
		case s.guestTurn <- struct{}{}:
			defer func() { <-s.guestTurn }()
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
	return read(s.backend.View(), r)
}

func (s *server) once(read reading) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer, err := s.read(read, r)
		if err != nil {
			refuse(w, http.StatusNotFound, err)
			return
		}
		reply(w, http.StatusOK, answer)
	}
}

// stream sends a line of JSON now and after each change. A slow reader misses
// states in between, never the latest.
func (s *server) stream(read reading) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		control, lines := http.NewResponseController(w), json.NewEncoder(w)
		for {
			changed := s.backend.Changed()
			answer, err := s.read(read, r)
			if err != nil || errors.Join(control.SetWriteDeadline(time.Now().Add(transferTime)), lines.Encode(answer), control.Flush()) != nil {
				return
			}
			select {
			case <-changed:
			case <-time.After(watchInterval):
			case <-r.Context().Done():
				return
			case <-s.life.Done():
				return
			}
		}
	}
}

// refusal is the body of every answer but a success.
type refusal struct {
	Error string `json:"error"`
}

func refuse(w http.ResponseWriter, code int, err error) { reply(w, code, refusal{Error: err.Error()}) }

func reply(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller is gone
}
