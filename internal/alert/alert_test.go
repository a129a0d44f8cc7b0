package alert

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/quorum/ledger"
)

var fenced = ledger.Event{Index: 7, Time: 1e18, Kind: ledger.Fenced, Node: "a", Text: "ipmi reads off"}

// notifier returns a Notifier that retries at once, and a function that waits
// for its deliveries and returns its log.
func notifier(t *testing.T) (*Notifier, func() string) {
	var log bytes.Buffer
	n := New(slog.New(slog.NewTextHandler(&log, nil)))
	clear(n.retryAfter)
	t.Cleanup(n.Close)
	return n, func() string {
		n.workers.Wait()
		return log.String()
	}
}

func webhook(t *testing.T, handler http.HandlerFunc) config.Alert {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return config.Alert{URL: server.URL, Timeout: time.Minute}
}

func TestACommandGetsTheEventAsJSONAndVariables(t *testing.T) {
	n, finish := notifier(t)
	dir := t.TempDir()
	hook := config.Alert{Command: []string{"sh", "-c", `cd "$0" && cat >stdin && env >env`, dir}, Timeout: time.Minute}
	n.Send([]config.Alert{hook}, "billing", ledger.Event{
		Index: 9, Time: 1e18, Kind: ledger.Granted, Node: "b", Service: "db", Token: 4, Text: "$(id) \x00'x'",
	})
	if log := finish(); log != "" {
		t.Fatal(log)
	}
	stdin, _ := os.ReadFile(filepath.Join(dir, "stdin"))
	const want = `{"cluster":"billing","kind":"granted","severity":"info","time":"2001-09-09T01:46:40Z","index":9,` +
		`"node":"b","service":"db","token":4,"detail":"$(id) 'x'","text":"billing: db goes to b: $(id) 'x'"}` + "\n"
	if string(stdin) != want {
		t.Errorf("stdin: %s", stdin)
	}
	env, _ := os.ReadFile(filepath.Join(dir, "env"))
	for _, line := range []string{"CLUSTER=billing", "KIND=granted", "SEVERITY=info", "NODE=b", "SERVICE=db", "TOKEN=4", "DETAIL=$(id) 'x'"} {
		if !bytes.Contains(env, []byte("PICKET_"+line+"\n")) {
			t.Errorf("no PICKET_%s in:\n%s", line, env)
		}
	}
}

func TestAFailedOrOverdueCommandIsLogged(t *testing.T) {
	n, finish := notifier(t)
	n.Send([]config.Alert{
		{Command: []string{"sh", "-c", "echo no mailer >&2; exit 3"}, Timeout: time.Minute},
		{Command: []string{"sleep", "600"}, Timeout: 50 * time.Millisecond},
	}, "billing", fenced)
	if log := finish(); !strings.Contains(log, "exit status 3: no mailer") || !strings.Contains(log, "deadline exceeded") {
		t.Error(log)
	}
}

func TestAWebhookIsRetriedOnlyWhileThatCouldHelp(t *testing.T) {
	for name, c := range map[string]struct {
		answers   []int
		delivered bool
	}{
		"recovers":   {[]int{503, 429, 204}, true},
		"stays down": {[]int{500, 500, 500, 500}, false},
		"refuses":    {[]int{403}, false},
		"redirects":  {[]int{302}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var attempts atomic.Int64
			hook := webhook(t, func(w http.ResponseWriter, r *http.Request) {
				var m Message
				if err := json.NewDecoder(r.Body).Decode(&m); err != nil || m.Text != "billing: a is fenced: ipmi reads off" ||
					r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" {
					t.Errorf("%s %+v: %v", r.Method, m, err)
				}
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(c.answers[min(int(attempts.Add(1)), len(c.answers))-1])
			})
			n, finish := notifier(t)
			n.Send([]config.Alert{hook}, "billing", fenced)
			if log := finish(); (log == "") != c.delivered || int(attempts.Load()) != len(c.answers) {
				t.Errorf("%d attempts; log: %s", attempts.Load(), log)
			}
		})
	}
}

func TestAnAddressFromAFileWorksAndIsNeverLogged(t *testing.T) {
	var reached atomic.Bool
	server := webhook(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/s3cret/good":
			reached.Store(true)
		case "/s3cret/hang-up":
			panic(http.ErrAbortHandler)
		default:
			http.Error(w, r.URL.String(), http.StatusNotFound)
		}
	})
	var hooks []config.Alert
	for _, content := range []string{
		"\ufeff" + server.URL + "/s3cret/good \r\n",
		server.URL + "/s3cret/hang-up", server.URL + "/s3cret/gone", server.URL + "/s3cret%zz", "s3cret",
	} {
		file := filepath.Join(t.TempDir(), "url")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		hooks = append(hooks, config.Alert{URLFile: file, Timeout: time.Minute})
	}
	n, finish := notifier(t)
	n.Send(hooks, "billing", fenced)
	if log := finish(); !reached.Load() || strings.Count(log, "not delivered") != 4 || strings.Contains(log, "s3cret") {
		t.Errorf("reached=%v; log:\n%s", reached.Load(), log)
	}
}

func TestAStuckHookDelaysNobodyAndKeepsTheNewestAlerts(t *testing.T) {
	entered, resume, heard := make(chan struct{}), make(chan struct{}), make(chan struct{})
	got := make(chan ledger.Index, 2*queueLimit)
	stuck := webhook(t, func(_ http.ResponseWriter, r *http.Request) {
		var m Message
		_ = json.NewDecoder(r.Body).Decode(&m)
		if m.Index == 0 {
			close(entered)
			<-resume
		}
		got <- m.Index
	})
	healthy := webhook(t, func(http.ResponseWriter, *http.Request) { close(heard) })
	n, finish := notifier(t)
	n.Send([]config.Alert{stuck, healthy}, "billing", ledger.Event{Kind: NoMajority, Node: "a"})
	<-entered
	<-heard
	for i := range ledger.Index(queueLimit + 10) {
		n.Send([]config.Alert{stuck}, "billing", ledger.Event{Index: i + 1, Kind: Blocked, Service: "db"})
	}
	close(resume)
	if log := finish(); !strings.Contains(log, "dropped=10") || len(got) != queueLimit+1 {
		t.Fatalf("%d delivered; log: %s", len(got), log)
	}
	<-got
	for want := ledger.Index(11); len(got) > 0; want++ {
		if index := <-got; index != want {
			t.Fatalf("got event %d, want %d", index, want)
		}
	}
}

func TestCloseEndsAHookThatWouldRunForever(t *testing.T) {
	n, finish := notifier(t)
	hooks := []config.Alert{{Command: []string{"sleep", "3600"}, Timeout: time.Hour}}
	n.Send(hooks, "billing", fenced)
	n.Send(hooks, "billing", fenced)
	n.Close()
	n.Send(hooks, "billing", fenced)
	if log := finish(); strings.Count(log, "not delivered") != 1 || !strings.Contains(log, "dropped=1") {
		t.Error(log)
	}
}

func TestOnlyTheLossOfTheLastStandbyIsWorthAnAlert(t *testing.T) {
	state := &ledger.State{
		Members: []*ledger.Member{{Name: "a", ID: 1}},
		Services: []*ledger.Service{{
			ServiceSpec: ledger.ServiceSpec{Name: "db", Guarded: true}, Hold: ledger.Hold{Node: "a", Token: 1},
		}},
	}
	for version, standbys := range [][]string{{"b", "c"}, {"b"}, nil} {
		var err error
		if state, err = state.Try(1, ledger.Sync{Service: "db", Token: 1, Version: uint64(version), Standbys: standbys}); err != nil {
			t.Fatal(err)
		}
		if e := state.History[version]; Worthy(e) != (standbys == nil) {
			t.Errorf("Worthy(%+v) = %v", e, Worthy(e))
		}
	}
	if Worthy(ledger.Event{Kind: ledger.Accused}) || !Worthy(fenced) || !Worthy(ledger.Event{Kind: Blocked}) {
		t.Error("an accusation is routine; a fence and a blocked service are not")
	}
}
