//go:build unix

package token

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"
)

// Header is the HTTP request header that carries a token.
const Header = "Picket-Token"

// Middleware runs next inside [Guard.Do] with the token in the request's
// [Header]. It answers 428 without a token, 400 for a malformed one and 412 for
// a stale one. GET, HEAD and OPTIONS requests that carry no token pass unguarded.
func (g *Guard) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text := r.Header.Get(Header)
		if text == "" {
			switch r.Method {
			case http.MethodGet, http.MethodHead, http.MethodOptions:
				next.ServeHTTP(w, r)
			default:
				http.Error(w, "send the value of "+Env+" in the "+Header+" header", http.StatusPreconditionRequired)
			}
			return
		}
		token, err := Parse(text)
		if err != nil {
			http.Error(w, Header+": "+err.Error(), http.StatusBadRequest)
			return
		}
		err = g.Do(r.Context(), token, func(ctx context.Context) error {
			defer cutOffWhenStale(ctx, w)()
			next.ServeHTTP(w, r.WithContext(ctx))
			return nil
		})
		switch {
		case errors.Is(err, ErrStale):
			http.Error(w, err.Error(), http.StatusPreconditionFailed)
		case err != nil:
			slog.ErrorContext(r.Context(), "token guard admitted no write", "error", err)
			http.Error(w, "the token could not be recorded", http.StatusServiceUnavailable)
		}
	})
}

// cutOffWhenStale keeps a client that froze in mid-request from holding up its
// successor. The returned function must be called before the handler returns.
func cutOffWhenStale(ctx context.Context, w http.ResponseWriter) (release func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(done)
		if errors.Is(context.Cause(ctx), ErrStale) {
			// A writer without deadlines leaves this to the server's own timeouts.
			control := http.NewResponseController(w)
			_ = control.SetReadDeadline(time.Now())
			_ = control.SetWriteDeadline(time.Now())
		}
	})
	return func() {
		if !stop() {
			<-done
		}
	}
}
