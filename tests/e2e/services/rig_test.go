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
	"github.com/picket-ha/picket/internal/lab/labtest"
)

const tolerance = time.Second

var (
	address    = lab.LAN.ServiceAddr(0)
	vip        = address.Addr()
	threeNodes = cluster.Options{Nodes: []string{"a", "b", "c"}, NoWitness: true}
)

// rig is a cluster, with its waits and commands tied to a test.
type rig struct {
	*testing.T
	*cluster.Cluster
	a, b  *cluster.Node
	probe *lab.Probe
}

// newRig makes the test parallel, and returns a cluster that is yet to start.
// However the test goes on, it fails if two hosts ever hold vip.
func newRig(t *testing.T, labOpts lab.Options, opts cluster.Options) *rig {
	t.Helper()
	t.Parallel()
	opts.Tolerance = tolerance
	r := &rig{T: t, Cluster: labtest.NewCluster(t, labOpts, opts)}
	r.a, r.b = r.Nodes[0], r.Nodes[1]
	t.Cleanup(func() {
		if err := r.Lab.OneHolder(vip); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) ctx() context.Context { return labtest.Context(r.T) }

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r.T, err)
}

func (r *rig) start() {
	r.Helper()
	r.must(r.Start(r.ctx()))
	r.must(r.AwaitHealthy(r.ctx()))
}

// startWith is start for a cluster without a witness, whose daemons are run
// from the given path and with more in their environment.
func (r *rig) startWith(daemon string, env ...string) {
	r.Helper()
	r.must(r.Install(r.ctx()))
	for _, n := range r.Nodes {
		r.must(n.Enable(lab.Program{Argv: []string{daemon, "--node", n.Name}, Env: env}))
	}
	r.must(r.AwaitHealthy(r.ctx()))
}

func (r *rig) wait(ready func() error) {
	r.Helper()
	r.must(r.Lab.Wait(r.ctx(), ready))
}

// sh runs a script on the host and returns its output, trimmed.
func (r *rig) sh(h *lab.Host, script string) string {
	r.Helper()
	out, err := h.Run(r.ctx(), "sh", "-ec", script)
	r.must(err)
	return strings.TrimSpace(out)
}

// awaitOutput waits until a script prints exactly want.
func (r *rig) awaitOutput(h *lab.Host, script, want string) {
	r.Helper()
	r.awaitText(script+" on "+h.Name, want, func() (string, error) { return h.Run(r.Context(), "sh", "-c", script) })
}

func (r *rig) awaitText(what, want string, read func() (string, error)) {
	r.Helper()
	r.wait(func() error {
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
	s, err := r.Await(r.ctx(), n, func(s cluster.Status) bool { return want(s.Services[name]) })
	r.must(err)
	return s.Services[name]
}

func (r *rig) awaitRunning(name string, on *cluster.Node) cluster.Service {
	r.Helper()
	return r.awaitService(on, name, func(s cluster.Service) bool { return s.Node == on.Name && s.State == "running" })
}

// awaitEvent returns the first event of the kind, about that node, that holds text.
func (r *rig) awaitEvent(asked *cluster.Node, kind, node, text string) (event cluster.Event) {
	r.Helper()
	r.wait(func() error {
		events, err := asked.History(r.Context())
		i := slices.IndexFunc(events, func(e cluster.Event) bool {
			return e.Kind == kind && e.Node == node && strings.Contains(e.Text, text)
		})
		if i < 0 {
			return fmt.Errorf("no %s event of %s with %q in %+v (%v)", kind, node, text, events, err) //nolint:errorlint // it may be nil
		}
		event = events[i]
		return nil
	})
	return event
}

// awaitAnswer waits until the client is answered at vip by the echo program of n.
func (r *rig) awaitAnswer(n *cluster.Node) lab.Answer {
	r.Helper()
	var err error
	if r.probe == nil {
		r.probe, err = r.Client.Probe(vip, 10*time.Millisecond)
		r.must(err)
	}
	answer, err := r.probe.Await(r.ctx(), n.Host)
	r.must(err)
	return answer
}

// awaitHolders waits until exactly these hosts have the address.
func (r *rig) awaitHolders(addr netip.Addr, want ...*lab.Host) {
	r.Helper()
	r.wait(func() error {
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

func (r *rig) expectNobodyFenced() {
	r.Helper()
	for _, n := range r.Nodes {
		if commands := n.BMC.Commands(); len(commands) > 0 {
			r.Errorf("the BMC of %s was sent %+v", n.Name, commands)
		}
	}
}

// sharedFile writes a file that every host can read, and returns its path.
func (r *rig) sharedFile(content string) string {
	r.Helper()
	path := r.TempDir() + "/file"
	r.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (r *rig) run(h *lab.Host, argv ...string) {
	r.Helper()
	_, err := h.Start(lab.Program{Argv: argv})
	r.must(err)
}

func dialFrom(h *lab.Host, network, address string) (conn net.Conn, err error) {
	err = h.Do(func() (err error) {
		conn, err = net.DialTimeout(network, address, time.Second)
		return err
	})
	return conn, err
}

// request sends a GET over a new connection from the host.
func request(ctx context.Context, h *lab.Host, network, address, path string) (*http.Response, error) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return dialFrom(h, network, address) },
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
	r.awaitText(address+path, want, func() (string, error) { return r.fetch(address, path) })
}

// modified returns when a file of the node was last written.
func (r *rig) modified(n *cluster.Node, path string) (at time.Time) {
	r.Helper()
	r.must(n.Do(func() error {
		info, err := os.Stat(path)
		if err == nil {
			at = info.ModTime()
		}
		return err
	}))
	return at
}
