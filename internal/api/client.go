package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Errors that a caller may tell apart with errors.Is.
var (
	ErrNotRoot     = errors.New("only root may change the cluster or read its configuration; run the command as root")
	ErrUnreachable = errors.New("the daemon does not answer")
	ErrUnsure      = errors.New("no answer came, so the order may or may not take effect; see `picket history` before repeating it")
)

const redialPause = 50 * time.Millisecond

// Client talks to the daemon on one socket.
type Client struct {
	socket  string
	catalog config.Catalog
	web     *http.Client
}

// NewClient returns a client that reads the configuration in views through the
// catalog. It connects only when used.
func NewClient(socket string, catalog config.Catalog) *Client {
	return &Client{socket: socket, catalog: catalog, web: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// Status returns how the cluster stands.
func (c *Client) Status(ctx context.Context) (report.Status, error) {
	return get[report.Status](ctx, c, "status")
}

// History returns the events that the ledger keeps.
func (c *Client) History(ctx context.Context) ([]report.Event, error) {
	return get[[]report.Event](ctx, c, "history")
}

// Failovers returns the failovers among those events.
func (c *Client) Failovers(ctx context.Context) ([]report.Failover, error) {
	return get[[]report.Failover](ctx, c, "failovers")
}

// Why explains a service.
func (c *Client) Why(ctx context.Context, service string) (report.Explanation, error) {
	return get[report.Explanation](ctx, c, "why?service="+url.QueryEscape(service))
}

// View returns all that the daemon knows. It needs root.
func (c *Client) View(ctx context.Context) (*View, error) {
	s, err := get[Snapshot](ctx, c, "view")
	if err != nil {
		return nil, err
	}
	return s.View(c.catalog, nil)
}

// Order commits an op that was decided on in the view. It needs root.
func (c *Client) Order(ctx context.Context, v *View, op ledger.Order) error {
	return c.post(ctx, "order", ledger.Command{Order: v.State.Orders + 1, Ops: []ledger.Op{op}}.Encode())
}

// Configure commits the text as the revision after the view's, under the key in
// force unless keyID names another. It needs root.
func (c *Client) Configure(ctx context.Context, v *View, text, keyID string) error {
	body, err := json.Marshal(Configuration{Text: []byte(text), KeyID: keyID, Revision: v.State.Config.Revision, Seen: v.State.Orders})
	if err != nil {
		return err
	}
	return c.post(ctx, "configure", body)
}

// Watcher follows a stream, through restarts of the daemon.
type Watcher[T any] struct {
	// Next is called now, after each change and at least once a second. The watch
	// ends when it is done or fails.
	Next func(T) (done bool, err error)
	// Lost, if not nil, is called once each time that the daemon goes away.
	Lost func(error)
}

// WatchStatus follows the status until the watcher or ctx ends.
func (c *Client) WatchStatus(ctx context.Context, w Watcher[report.Status]) error {
	return watch(ctx, c, "watch", w)
}

// WatchView follows the view until the watcher or ctx ends. It needs root.
func (c *Client) WatchView(ctx context.Context, w Watcher[*View]) error {
	var v *View
	return watch(ctx, c, "views", Watcher[Snapshot]{Lost: w.Lost, Next: func(s Snapshot) (done bool, err error) {
		if v, err = s.View(c.catalog, v); err != nil {
			return false, err
		}
		return w.Next(v)
	}})
}

func watch[T any](ctx context.Context, c *Client, path string, w Watcher[T]) error {
	told := false
	for {
		err := follow(ctx, c, path, func(item T) (bool, error) {
			told = false
			return w.Next(item)
		})
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, ErrUnreachable):
			return err
		case !told && w.Lost != nil:
			told = true
			w.Lost(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(redialPause):
		}
	}
}

// follow reads one connection's stream, which a frozen daemon cannot hold open.
func follow[T any](ctx context.Context, c *Client, path string, next func(T) (bool, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(transferTime, cancel)
	defer silence.Stop()
	response, err := c.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; silence.Reset(transferTime) {
		var item T
		if err := lines.Decode(&item); err != nil {
			return c.unreachable(err)
		}
		silence.Stop()
		if done, err := next(item); done || err != nil {
			return err
		}
	}
}

func get[T any](ctx context.Context, c *Client, path string) (answer T, err error) {
	err = follow(ctx, c, path, func(item T) (bool, error) {
		answer = item
		return true, nil
	})
	return answer, err
}

func (c *Client) post(ctx context.Context, path string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, orderTime+transferTime)
	defer cancel()
	response, err := c.send(ctx, http.MethodPost, path, body)
	if err == nil {
		return response.Body.Close()
	}
	var call *os.SyscallError
	if neverSent := errors.As(err, &call) && call.Syscall == "connect"; errors.Is(err, ErrUnreachable) && !neverSent {
		return ErrUnsure
	}
	return err
}

// send returns a successful response, or the daemon's refusal as an error.
func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://picket/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := c.web.Do(request)
	if err != nil {
		return nil, c.unreachable(errors.Unwrap(err)) // without the made-up URL
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	var r refusal
	switch {
	case response.StatusCode == http.StatusForbidden:
		return nil, ErrNotRoot
	case response.StatusCode == http.StatusGatewayTimeout:
		return nil, ErrUnsure
	case json.NewDecoder(response.Body).Decode(&r) != nil:
		return nil, fmt.Errorf("the daemon answered %q; check that picket and picketd are of the same version", response.Status)
	}
	return nil, errors.New(r.Error)
}

func (c *Client) unreachable(cause error) error {
	var call *os.SyscallError
	switch {
	case errors.As(cause, &call):
		cause = call // without the socket's path a second time
	case errors.Is(cause, context.Canceled):
		cause = fmt.Errorf("it was silent for %v, or the wait was interrupted", transferTime)
	}
	return fmt.Errorf("%w on %s: %w", ErrUnreachable, c.socket, cause)
}
