package services

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

const tolerance = time.Second

var (
	address    = lab.LAN.ServiceAddr(0)
	threeNodes = cluster.Options{Nodes: []string{"a", "b", "c"}, NoWitness: true}
)

// rig adds ways to look into the hosts.
type rig struct{ *clustertest.Rig }

// newRig makes the test parallel, and returns a cluster that is yet to start.
func newRig(t *testing.T, labOpts lab.Options, opts cluster.Options) *rig {
	t.Helper()
	t.Parallel()
	opts.Tolerance = tolerance
	return &rig{clustertest.New(t, labtest.NewCluster(t, labOpts, opts), address)}
}

func (r *rig) start() {
	r.Helper()
	r.Must(r.Start(r.Ctx()))
	r.AwaitHealthy()
}

// startWith is start for a cluster without a witness, whose daemons are run
// from the given path and with more in their environment.
func (r *rig) startWith(daemon string, env ...string) {
	r.Helper()
	r.Must(r.Install(r.Ctx()))
	for _, n := range r.Nodes {
		r.Must(n.Enable(lab.Program{Argv: []string{daemon, "--node", n.Name}, Env: env}))
	}
	r.AwaitHealthy()
}

// sh runs a script on the host and returns its output, trimmed.
func (r *rig) sh(h *lab.Host, script string) string {
	r.Helper()
	out, err := h.Run(r.Ctx(), "sh", "-ec", script)
	r.Must(err)
	return strings.TrimSpace(out)
}

// awaitOutput waits until a script prints exactly want.
func (r *rig) awaitOutput(h *lab.Host, script, want string) {
	r.Helper()
	r.awaitExactly(script+" on "+h.Name, want, func() (string, error) { return h.Run(r.Context(), "sh", "-c", script) })
}

func (r *rig) awaitExactly(what, want string, read func() (string, error)) {
	r.Helper()
	r.Wait(func() error {
		got, err := read()
		if got = strings.TrimSpace(got); got != want {
			return fmt.Errorf("%s gives %q (%v), want %q", what, got, err, want) //nolint:errorlint // it may be nil
		}
		return nil
	})
}

// awaitService waits until n reports the service as want likes it.
func (r *rig) awaitService(n *cluster.Node, name string, want func(cluster.Service) bool) cluster.Service {
	r.Helper()
	return r.AwaitStatus(n, func(s cluster.Status) bool { return want(s.Services[name]) }).Services[name]
}

func (r *rig) awaitRunning(name string, on *cluster.Node) cluster.Service {
	r.Helper()
	return r.awaitService(on, name, func(s cluster.Service) bool { return s.Node == on.Name && s.State == "running" })
}

// awaitHolders waits until exactly these hosts have the address.
func (r *rig) awaitHolders(addr netip.Addr, want ...*lab.Host) {
	r.Helper()
	r.Wait(func() error {
		if !slices.Equal(r.Lab.Holders(addr), want) {
			return fmt.Errorf("the holds of %v are %v", addr, r.Lab.Holds(addr))
		}
		return nil
	})
}

// killEcho ends the node's echo program, as a crash would.
func (r *rig) killEcho(n *cluster.Node) {
	r.Helper()
	r.sh(n.Host, "kill -KILL $(pgrep -x lab-echo)")
}

// expectFencedBefore checks that the node's power was cut before something else happened.
func (r *rig) expectFencedBefore(n *cluster.Node, what string, at time.Time) {
	r.Helper()
	if off, ok := n.BMC.PoweredOff(time.Time{}); !ok || !off.Before(at) {
		r.Errorf("%s at %v, and the BMC of %s recorded %+v", what, at, n.Name, n.BMC.Commands())
	}
}

// sharedFile writes a file that every host can read, and returns its path.
func (r *rig) sharedFile(content string) string {
	r.Helper()
	path := r.TempDir() + "/file"
	r.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (r *rig) run(h *lab.Host, argv ...string) {
	r.Helper()
	_, err := h.Start(lab.Program{Argv: argv})
	r.Must(err)
}

// request sends a GET over a new connection from the host.
func request(ctx context.Context, h *lab.Host, network, address, path string) (*http.Response, error) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return h.Dial(network, address, time.Second) },
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://lab"+path, nil)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(req)
}

// fetch returns the body of a page, as the client gets it.
func (r *rig) fetch(address, path string) (string, error) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	response, err := request(ctx, r.Client, "tcp", address, path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func (r *rig) awaitPage(address, path, want string) {
	r.Helper()
	r.awaitExactly(address+path, want, func() (string, error) { return r.fetch(address, path) })
}

// modified returns when a file of the node was last written.
func (r *rig) modified(n *cluster.Node, path string) (at time.Time) {
	r.Helper()
	r.Must(n.Do(func() error {
		info, err := os.Stat(path)
		if err == nil {
			at = info.ModTime()
		}
		return err
	}))
	return at
}
