// Package web is a node's read-only HTTP listener: health checks for load
// balancers, status and history, Prometheus metrics and a status page. Anyone
// who can reach it may read it, so it shows no configuration, and bounds the
// connections, time and work that clients can take from the daemon.
package web

import (
	"context"
	"embed"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path"
	"time"

	"github.com/picket-ha/picket/internal/api"
)

const (
	maxConnections = 256
	maxStreams     = 32

	acceptsPerSecond   = 5000
	requestsPerSecond  = 5000
	documentsPerSecond = 50 // everything but health checks

	readTimeout  = 5 * time.Second
	writeTimeout = 15 * time.Second
	idleTimeout  = 2 * time.Minute

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed page
var page embed.FS

// Serve answers on address until ctx ends, and then returns nil.
func Serve(ctx context.Context, address string, b api.Backend, log *slog.Logger) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot open the HTTP listener: %w; free the port, or change `http` in [cluster]", err)
	}
	return serve(ctx, listener, b, log)
}

func serve(ctx context.Context, listener net.Listener, b api.Backend, log *slog.Logger) error {
	door := newDoor(ctx, listener)
	server := &http.Server{
		Handler: newHandler(b), ConnState: door.track,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 16 << 10,
		DisableGeneralOptionsHandler: true, // it would escape the pace
		ErrorLog:                     slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(door); ctx.Err() == nil {
		return fmt.Errorf("the HTTP listener failed: %w", err)
	}
	return nil
}

func newHandler(b api.Backend) http.Handler {
	views := &snapshots{backend: b, turn: newTurn()}
	render := func(contentType string, body func(*snapshot) []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(body(views.current(r)))
		}
	}
	documents := http.NewServeMux()
	documents.Handle("GET /status", render("application/json", func(s *snapshot) []byte { return s.statusJSON() }))
	documents.Handle("GET /history", render("application/json", func(s *snapshot) []byte { return s.historyJSON() }))
	documents.Handle("GET /failovers", render("application/json", func(s *snapshot) []byte { return s.failoversJSON() }))
	documents.Handle("GET /metrics", render(metricsType, func(s *snapshot) []byte { return s.metrics() }))
	documents.Handle("GET /events", &streams{views: views, seats: make(chan struct{}, maxStreams)})
	documents.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, page, path.Join("page", r.URL.Path))
	})

	all := http.NewServeMux()
	all.Handle("/", newPace(documentsPerSecond).limit(documents))
	checks := health{backend: b, node: b.View().Node, turn: newTurn()}
	for _, method := range []string{http.MethodGet, http.MethodOptions} {
		all.Handle(method+" /health/{service}/{role}", checks)
	}
	return newPace(requestsPerSecond).limit(withHeaders(all))
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		if r.ContentLength != 0 {
			h.Set("Connection", "close") // rather than read a body that nothing needs
		}
		next.ServeHTTP(w, r)
	})
}
