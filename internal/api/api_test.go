package api_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

var quiet = slog.New(slog.DiscardHandler)

func cluster(t *testing.T) (*apitest.Cluster, *api.Client, context.Context) {
	c := apitest.New(t, []string{"a", "b"}, apitest.Process("web", ""))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return c, api.NewClient(c.Socket, c.Catalog()), ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("want an error with %q, got %v", text, err)
	}
}

// firstStatus waits until the daemon has a seat for the client.
func firstStatus(ctx context.Context, client *api.Client) error {
	return client.WatchStatus(ctx, api.Watcher[report.Status]{Next: func(report.Status) (bool, error) { return true, nil }})
}

func serveAsOthers(ctx context.Context, t *testing.T, c *apitest.Cluster, client *api.Client) (root *atomic.Bool) {
	root = new(atomic.Bool)
	ended := make(chan error)
	go func() {
		ended <- api.ServeTrusting(ctx, c.Socket, c, quiet, func(uid uint32) bool { return root.Load() && int(uid) == os.Geteuid() })
	}()
	t.Cleanup(func() { must(t, <-ended) })
	must(t, firstStatus(ctx, client))
	return root
}

func TestOtherUsersMayOnlyLook(t *testing.T) {
	c, client, ctx := cluster(t)
	serveAsOthers(ctx, t, c, client)
	if info, err := os.Stat(c.Socket); err != nil || info.Mode().Perm() != 0o666 {
		t.Errorf("the socket: %v, %v", info, err)
	}
	_, historyErr := client.History(ctx)
	_, failoversErr := client.Failovers(ctx)
	why, whyErr := client.Why(ctx, "web")
	if err := errors.Join(historyErr, failoversErr, whyErr); err != nil || why.Node != "a" {
		t.Errorf("%+v, %v", why, err)
	}
	v := c.View()
	_, err := client.View(ctx)
	wantError(t, err, "root")
	wantError(t, client.WatchView(ctx, api.Watcher[*api.View]{}), "root")
	wantError(t, client.Order(ctx, v, ledger.Fence{Target: "a"}), "root")
	wantError(t, client.Configure(ctx, v, v.Model.Config.Text, ""), "root")
	if c.View().State.Index != v.State.Index {
		t.Error("the ledger changed")
	}
}

func TestOtherUsersCannotLockRootOut(t *testing.T) {
	c, client, ctx := cluster(t)
	root := serveAsOthers(ctx, t, c, client)
	watching := make(chan struct{})
	for range api.MaxGuests {
		go client.WatchStatus(ctx, api.Watcher[report.Status]{Next: func(report.Status) (bool, error) { //nolint:errcheck // it ends with the test
			watching <- struct{}{}
			<-ctx.Done()
			return true, nil
		}})
		<-watching
	}
	if _, err := client.Status(ctx); !errors.Is(err, api.ErrUnreachable) {
		t.Errorf("one guest too many: %v", err)
	}
	root.Store(true)
	_, err := client.View(ctx)
	must(t, err)
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	c, _, ctx := cluster(t)
	wantError(t, api.Serve(ctx, c.ConfigFile, c, quiet), "no socket")
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: c.Socket})
	must(t, err)
	stale.SetUnlinkOnClose(false)
	must(t, stale.Close())
	c.Serve()
	wantError(t, api.Serve(ctx, c.Socket, c, quiet), "another daemon")
}

func TestWatchSeesANewTokenAcrossARestart(t *testing.T) {
	c, client, ctx := cluster(t)
	stop := c.Serve()
	var first ledger.Token
	must(t, client.WatchStatus(ctx, api.Watcher[report.Status]{
		Next: func(s report.Status) (bool, error) {
			if first == 0 {
				first = s.Services["web"].Token
				stop()
			}
			return s.Services["web"].Token > first, nil
		},
		Lost: func(error) {
			c.Change(func(f *apitest.Faults) { f.Silent["a"] = true })
			c.Serve()
		},
	}))
}

func TestChangeMadeFromAnOldViewIsRefused(t *testing.T) {
	c, client, ctx := cluster(t)
	c.Serve()
	v, err := client.View(ctx)
	must(t, err)
	text := strings.Replace(v.Model.Config.Text, "/bin/true", "/bin/private", 1)
	must(t, client.Configure(ctx, v, text, ""))
	wantError(t, client.Configure(ctx, v, text, ""), "from revision 1 to 2")
	wantError(t, client.Order(ctx, v, ledger.Drain{Node: "a", On: true}), "another operator")

	events := c.View().State.Since(v.State.Index)
	if want := "revision 2, applied on b: changes service web"; events[0].Text != want {
		t.Errorf("history, which every user reads, has %q", events[0].Text)
	}
}

func TestDaemonChecksAConfigurationItself(t *testing.T) {
	c, client, ctx := cluster(t)
	c.Serve()
	v := c.View()
	wantError(t, client.Configure(ctx, v, v.Model.Config.Text+"colour = 1\n", ""), "colour")
	wantError(t, client.Configure(ctx, v, strings.Replace(v.Model.Config.Text, `"test"`, `"other"`, 1), ""), "cannot be renamed")
	if err := client.Configure(ctx, v, strings.Repeat("#", api.MaxBody), ""); err == nil || c.View().State.Orders != 0 {
		t.Errorf("a body over the limit: %v", err)
	}
}
