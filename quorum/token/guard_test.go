//go:build unix

package token_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picket-ha/picket/quorum/token"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) (*token.Guard, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mark")
	guard, err := token.Open(path)
	must(t, err)
	t.Cleanup(func() { guard.Close() })
	return guard, path
}

func forbidden(t *testing.T) func(context.Context) error {
	return func(context.Context) error { t.Error("the write ran"); return nil }
}

func TestMarkIsDurableBeforeTheWriteAndSurvivesARestart(t *testing.T) {
	guard, path := open(t)
	must(t, guard.Do(t.Context(), 7, func(context.Context) error {
		if text, _ := os.ReadFile(path); string(text) != "7\n" {
			t.Errorf("on disk during the write: %q", text)
		}
		return nil
	}))
	if _, err := token.Open(path); err == nil {
		t.Error("a second guard opened the same file")
	}
	must(t, guard.Close())
	if guard.Do(t.Context(), 7, forbidden(t)) == nil {
		t.Error("a closed guard reported success")
	}
	guard, err := token.Open(path)
	must(t, err)
	defer guard.Close()
	if err := guard.Do(t.Context(), 6, forbidden(t)); !errors.Is(err, token.ErrStale) || guard.Highest() != 7 {
		t.Errorf("after a restart: %v, highest %d", err, guard.Highest())
	}
}

// Between fork and exec a child holds a copy of every descriptor, the lock's too.
func TestClosedGuardOpensAgainWhileProgramsStart(t *testing.T) {
	guard, path := open(t)
	for range 20 {
		started := make(chan error)
		go func() { started <- exec.Command("true").Run() }()
		for running := true; running; {
			must(t, guard.Close())
			var err error
			guard, err = token.Open(path)
			must(t, err)
			select {
			case err := <-started:
				must(t, err)
				running = false
			default:
			}
		}
	}
	must(t, guard.Close())
}

func TestNoWriteWithoutARecordedToken(t *testing.T) {
	guard, path := open(t)
	must(t, os.Mkdir(path+".new", 0o700))
	for _, presented := range []uint64{0, 3, 3} {
		if guard.Do(t.Context(), presented, forbidden(t)) == nil {
			t.Errorf("token %d: no error", presented)
		}
	}
}

func TestDamagedMarkIsRefused(t *testing.T) {
	for _, text := range []string{"", "12x", "\x00\x00"} {
		path := filepath.Join(t.TempDir(), "mark")
		must(t, os.WriteFile(path, []byte(text), 0o600))
		if _, err := token.Open(path); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestRacingHoldersWriteInTokenOrder(t *testing.T) {
	guard, _ := open(t)
	var mu sync.Mutex
	var log []uint64
	var holders sync.WaitGroup
	for holder := uint64(1); holder <= 12; holder++ {
		holders.Go(func() {
			time.Sleep(time.Duration(holder) * time.Millisecond)
			for range 40 {
				err := guard.Do(t.Context(), holder, func(context.Context) error {
					time.Sleep(200 * time.Microsecond) // the gap between check and write
					mu.Lock()
					defer mu.Unlock()
					log = append(log, holder)
					return nil
				})
				if err != nil && !errors.Is(err, token.ErrStale) {
					t.Error(err)
				}
			}
		})
	}
	holders.Wait()
	if !slices.IsSorted(log) || len(log) < 40 {
		t.Errorf("writes: %v", log)
	}
}

func send(t *testing.T, server *httptest.Server, method, header string) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, server.URL, nil)
	must(t, err)
	request.Header.Set(token.Header, header)
	response, err := server.Client().Do(request)
	must(t, err)
	response.Body.Close()
	return response.StatusCode
}

func TestMiddlewareAnswers(t *testing.T) {
	guard, _ := open(t)
	server := httptest.NewServer(guard.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	})))
	defer server.Close()
	for _, c := range []struct {
		method, header string
		want           int
	}{
		{"PUT", "5", 204}, {"PUT", "5", 204}, {"PUT", "4", 412}, {"GET", "4", 412}, {"GET", "", 204},
		{"POST", "", 428}, {"PUT", "-1", 400}, {"PUT", "6", 204}, {"DELETE", "5", 412},
	} {
		if got := send(t, server, c.method, c.header); got != c.want {
			t.Errorf("%s with %q: %d, want %d", c.method, c.header, got, c.want)
		}
	}
}

func TestClientFrozenInMidUploadDoesNotHoldUpItsSuccessor(t *testing.T) {
	guard, _ := open(t)
	entered, read := make(chan struct{}, 2), make(chan error, 2)
	server := httptest.NewServer(guard.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		entered <- struct{}{}
		_, err := io.ReadAll(r.Body)
		read <- err
	})))
	defer server.Close()
	frozen, err := net.Dial("tcp", server.Listener.Addr().String())
	must(t, err)
	defer frozen.Close()
	fmt.Fprint(frozen, "PUT / HTTP/1.1\r\nHost: x\r\nPicket-Token: 1\r\nContent-Length: 10\r\n\r\nhalf")
	<-entered
	if got := send(t, server, http.MethodPut, "2"); got != http.StatusOK {
		t.Errorf("successor: %d", got)
	}
	if first, second := <-read, <-read; first == nil || second != nil {
		t.Errorf("reads ended with %v, then %v", first, second)
	}
}

func TestFromEnv(t *testing.T) {
	t.Setenv(token.Env, "42")
	if got, err := token.FromEnv(); got != 42 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	os.Unsetenv(token.Env)
	if _, err := token.FromEnv(); err == nil {
		t.Error("no error without the variable")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1", "0", " 9\r\n", "-1", "18446744073709551616"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := token.Parse(text)
		if err == nil && strconv.FormatUint(got, 10) != strings.TrimLeft(strings.TrimSpace(text), "0") {
			t.Errorf("%q parsed as %d", text, got)
		}
	})
}
