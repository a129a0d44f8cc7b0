package web

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/report"
)

func TestHealthSaysWhatThisNodeIsRightNow(t *testing.T) {
	d := start(t, database+process("web", "")+process("idle", "")+
		process("agent", "everywhere = true")+process("far", "everywhere = true\nnodes = ['a']"))
	d.change(func() {
		d.serving = map[string]api.Serving{"web": {Active: true, Token: 7}, "db": {Standby: true}, "agent@b": {Active: true, Token: 2}}
	})
	for path, want := range map[string]string{
		"web/active": "200 7", "web/standby": "503 ", "db/active": "503 ", "db/standby": "200 ", "idle/active": "503 ",
		"agent/active": "200 2", "agent@b/active": "200 2", "agent@a/active": "503 ", "far/active": "503 ",
		"typo/active": "404 ", "web/primary": "404 ",
	} {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodOptions} {
			r := d.request(method, "/health/"+path)
			if got := fmt.Sprint(r.code, " ", r.header.Get("Picket-Token")); got != want {
				t.Errorf("%s %s: got %q, want %q", method, path, got, want)
			}
		}
	}
	if r := d.get("/health/web/active"); r.body != `{"service":"web","node":"b","active":true,"standby":false,"token":7}`+"\n" {
		t.Error(r.body)
	}

	// A lease runs out with no announcement.
	d.mu.Lock()
	clear(d.serving)
	d.mu.Unlock()
	if r := d.get("/health/web/active"); r.code != 503 || r.header.Get("Cache-Control") != "no-store" {
		t.Errorf("without a lease: %+v", r)
	}
}

func TestANodeWithoutALedgerAnswersEverything(t *testing.T) {
	d := start(t, "")
	d.change(func() { d.view = api.View{Node: "b", Waiting: "a is absent"} })
	if r := d.get("/health/web/active"); r.code != 503 {
		t.Errorf("health: %+v", r)
	}
	for path, want := range map[string]string{"/status": "a is absent", "/history": "[]", "/failovers": "[]", "/metrics": `picket_quorate{cluster=""} 0`} {
		if r := d.get(path); r.code != 200 || !strings.Contains(r.body, want) {
			t.Errorf("%s: %+v", path, r)
		}
	}
}

func TestTheListenerIsReadOnlyAndKeepsTheConfigurationToItself(t *testing.T) {
	d := start(t, database+process("web", ""))
	for _, path := range []string{"/", "/main.js", "/status", "/history", "/failovers", "/metrics"} {
		r := d.get(path)
		if r.code != 200 || strings.Contains(r.body, private) || !strings.Contains(r.header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("GET %s: %+v", path, r)
		}
		if r := d.request(http.MethodPost, path); r.code != 405 {
			t.Errorf("POST %s: %d", path, r.code)
		}
	}
	for _, path := range []string{"/v1/view", "/%2e%2e/web.go", "/health/web"} {
		if r := d.get(path); r.code != 404 && r.code != 400 {
			t.Errorf("GET %s: %+v", path, r)
		}
	}
}

// watch opens the stream, and returns a function that reads its next event.
func (d *daemon) watch(ctx context.Context) (code int, next func() (event, data string)) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url+"/events", nil)
	labtest.Must(d.t, err)
	response, err := http.DefaultClient.Do(request)
	labtest.Must(d.t, err)
	d.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return response.StatusCode, func() (event, data string) {
		for _, field := range []*string{&event, &data, new("")} {
			line, err := lines.ReadString('\n')
			labtest.Must(d.t, err)
			_, *field, _ = strings.Cut(strings.TrimSpace(line), ": ")
		}
		return event, data
	}
}

func TestTheStreamCarriesChangesAndSignsOfLife(t *testing.T) {
	d := start(t, process("web", ""))
	_, next := d.watch(labtest.Context(t))
	for _, want := range []string{"services", "history", "cluster", "cluster"} {
		if event, data := next(); event != want || !json.Valid([]byte(data)) || strings.Contains(data, private) ||
			event == "cluster" && strings.Contains(data, `"services"`) {
			t.Fatalf("want %s, got %s: %s", want, event, data)
		}
	}
	d.loseA()
	d.fenceA("off")
	for web := (report.Service{}); web.Node != "b" || web.Token != 2 || web.State != report.Running; {
		if event, data := next(); event == "services" {
			var services map[string]report.Service
			labtest.Must(t, json.Unmarshal([]byte(data), &services))
			web = services["web"]
		}
	}
	var failovers []report.Failover
	labtest.Must(t, json.Unmarshal([]byte(d.get("/failovers").body), &failovers))
	if len(failovers) != 1 || !failovers[0].Complete {
		t.Errorf("failovers: %+v", failovers)
	}
}

func TestStreamsAreLimitedAndTheirSeatsComeFree(t *testing.T) {
	d := start(t, "")
	ctx, leave := context.WithCancel(labtest.Context(t))
	defer leave()
	for i := range maxStreams + 1 {
		if code, _ := d.watch(ctx); (code == 200) != (i < maxStreams) {
			t.Fatalf("stream %d: %d", i, code)
		}
	}
	leave()
	eventually(t, "a seat is free", func() bool { return d.request(http.MethodHead, "/events").code == 200 })
}

func TestClientsShareOneViewHoweverBusyTheCluster(t *testing.T) {
	d := start(t, process("web", ""))
	views, request := &snapshots{backend: d, turn: newTurn()}, (&http.Request{}).WithContext(context.Background())
	d.get("/status") // the listener has made its own calls by now
	synctest.Test(t, func(t *testing.T) {
		views.turn = newTurn()
		before := d.views.Load()
		for range 1000 {
			d.change(func() {})
			views.current(request)
			time.Sleep(time.Millisecond)
		}
		d.changed = nil // it belongs to the bubble
		if made := d.views.Load() - before; made != int64(time.Second/minAge) {
			t.Errorf("%d views in a second", made)
		}
	})
}

func TestAFloodIsSlowedToThePaceAndQuittersLeaveNoDebt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, passed := newPace(100), atomic.Int64{}
		ctx, quit := context.WithCancel(t.Context())
		var flood sync.WaitGroup
		for range 2000 {
			flood.Go(func() {
				if p.wait(ctx) == nil {
					passed.Add(1)
				}
			})
		}
		time.Sleep(2 * time.Second)
		quit()
		flood.Wait()
		if n := passed.Load(); n < 299 || n > 301 {
			t.Errorf("%d passed; want a burst of 100 and 200 more", n)
		}
		if began := time.Now(); p.wait(t.Context()) != nil || time.Since(began) > 20*time.Millisecond {
			t.Errorf("the next caller waited %v", time.Since(began))
		}
	})
}

func TestHealthAnswersThroughHeldConnectionsAndAStalledDaemon(t *testing.T) {
	d := start(t, process("web", ""))
	d.change(func() { d.serving["web"] = api.Serving{Active: true} })
	dial := func(from string) net.Conn {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
		conn, err := dialer.Dial("tcp", strings.TrimPrefix(d.url, "http://"))
		labtest.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	balancer := dial("127.0.0.3")
	check := func() {
		fmt.Fprint(balancer, "GET /health/web/active HTTP/1.1\r\nHost: b\r\n\r\n")
		response, err := http.ReadResponse(bufio.NewReader(balancer), nil)
		labtest.Must(t, err)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Error(response.Status)
		}
	}
	check()

	d.stall.Lock()
	defer d.stall.Unlock()
	var closed atomic.Int64
	for range 3 * maxConnections {
		conn := dial("127.0.0.2")
		fmt.Fprint(conn, "GET /status HTTP/1.1\r\nHost: b\r\n\r\n")
		go func() {
			_, _ = conn.Read(make([]byte, 1))
			closed.Add(1)
		}()
	}
	eventually(t, "the excess is closed", func() bool { return closed.Load() >= 2*maxConnections })
	check() // the oldest connection of all, but its host's only one
	if r := d.get("/health/web/active"); r.code != 200 {
		t.Errorf("a new connection: %+v", r)
	}
}

func TestABusyPortIsReportedWithItsRemedy(t *testing.T) {
	d := start(t, "")
	err := Serve(t.Context(), strings.TrimPrefix(d.url, "http://"), d, slog.Default())
	if err == nil || !strings.Contains(err.Error(), "address already in use; free the port") {
		t.Error(err)
	}
}
