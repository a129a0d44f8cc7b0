package web

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// transportOf makes connections from a lab host.
func transportOf(h *lab.Host) *http.Transport {
	return &http.Transport{DialContext: func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = h.Do(func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}}
}

func fetch(ctx context.Context, via http.RoundTripper, url string) (code int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func TestAFloodOfRequestsCostsARealDaemonNoLeaseAndNoHealthCheck(t *testing.T) {
	const tolerance = 2 * time.Second
	c := labtest.NewCluster(t, lab.Options{}, cluster.Options{Tolerance: tolerance})
	c.Settings = `http = ":7847"`
	c.Services = cluster.EchoService("web", lab.LAN.ServiceAddr(0), `prefer = ["a"]`)
	labtest.Must(t, c.Start(labtest.Context(t)))
	labtest.Must(t, c.AwaitHealthy(labtest.Context(t)))
	a, b := c.Nodes[0], c.Nodes[1]
	before, err := b.History(labtest.Context(t))
	labtest.Must(t, err)

	site := "http://" + a.Addr(lab.LAN).String() + ":7847"
	paths := []string{"/status", "/metrics", "/history", "/events", "/health/web/active", "/health/typo/active"}
	flooding, stop := context.WithTimeout(t.Context(), 3*tolerance)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	var answered atomic.Int64
	for i := range maxConnections + 50 {
		flood.Go(func() {
			client := transportOf(c.Client)
			defer client.CloseIdleConnections()
			for flooding.Err() == nil {
				if _, err := fetch(flooding, client, site+paths[i%len(paths)]); err == nil {
					answered.Add(1)
				}
			}
		})
	}

	balancer := transportOf(b.Host)
	balancer.DisableKeepAlives = true
	for ; flooding.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if code, err := fetch(labtest.Context(t), balancer, site+"/health/web/active"); code != http.StatusOK {
			t.Fatalf("a health check got %d: %v", code, err)
		}
	}
	if t.Logf("%d requests of the flood were answered", answered.Load()); answered.Load() == 0 {
		t.Error("the flood never arrived")
	}
	after, err := b.History(labtest.Context(t))
	labtest.Must(t, err)
	if len(after) != len(before) {
		t.Errorf("the flood made history: %+v", after[len(before):])
	}
}
