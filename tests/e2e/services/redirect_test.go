//go:build interop

package services

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// serve answers HTTP on a port of the host, and returns the address.
func (r *rig) serve(h *lab.Host, port uint16, handler http.Handler) netip.AddrPort {
	at := netip.AddrPortFrom(h.Addr(lab.LAN), port)
	listener, err := h.Listen(at)
	r.Must(err)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	r.Cleanup(func() { server.Close() })
	return at
}

func TestInteropHAProxyFollowsTheHealthEndpoint(t *testing.T) {
	haproxy := repo.Program(t, "haproxy", "haproxy")
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.Settings = `http = "0.0.0.0:7847"`
	r.start()
	config := `global
	maxconn 100
defaults
	mode tcp
	timeout connect 1s
	timeout client 5s
	timeout server 5s
listen web
	bind 127.0.0.1:8000
	option httpchk GET /health/web/active
	default-server check port 7847 inter 200ms rise 1 fall 5 on-marked-down shutdown-sessions
`
	// Both backends answer, even on a frozen host, so only the checks can choose.
	for _, n := range r.Nodes {
		backend := r.serve(n.Host, 8080, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, n.Name) }))
		config += fmt.Sprintf("\tserver %s %v\n", n.Name, backend)
	}
	r.run(r.Client, haproxy, "-db", "-f", r.sharedFile(config))
	awaitOnly := func(n *cluster.Node) {
		t.Helper()
		r.Wait(func() error {
			for range 10 {
				if got, err := r.fetch("127.0.0.1:8000", "/"); err != nil {
					return err
				} else if got != n.Name {
					return fmt.Errorf("HAProxy chose %q, want %s", got, n.Name)
				}
			}
			return nil
		})
	}
	awaitOnly(r.A)
	r.Picket(r.A, "move", "web", "b")
	awaitOnly(r.B)
	r.AwaitHealthy()
	r.B.Freeze()
	awaitOnly(r.A)
}

func TestInteropResolverFollowsAFailoverThroughKnot(t *testing.T) {
	const secret = "c2VjcmV0LWZvci10aGUtdGVzdHMtb25seS0xMjM0NTY="
	knot, unbound := repo.Program(t, "knotd", "knot"), repo.Program(t, "unbound", "unbound")
	r := newRig(t, lab.Options{}, cluster.Options{})
	ns := labtest.AddHost(t, r.Lab, lab.HostSpec{Name: "ns", Networks: []lab.Network{lab.LAN}})
	server, storage := ns.Addr(lab.LAN), t.TempDir()
	r.Must(os.WriteFile(filepath.Join(storage, "zone"), fmt.Appendf(nil, "$TTL 60\n@ SOA ns admin 1 60 60 60 1\n@ NS ns\nns A %v\n", server), 0o600))
	r.run(ns, knot, "-c", r.sharedFile(fmt.Sprintf(`server:
  listen: %v@53
  rundir: /run
database:
  storage: /run
key:
  - id: picket
    algorithm: hmac-sha256
    secret: %s
acl:
  - id: picket
    key: picket
    action: update
zone:
  - domain: example.test
    storage: %s
    file: zone
    zonefile-sync: -1
    acl: picket
`, server, secret, storage)))
	r.run(r.Client, unbound, "-d", "-c", r.sharedFile(fmt.Sprintf(`server:
  interface: 127.0.0.1
  username: ""
  chroot: ""
  pidfile: ""
  use-syslog: no
  module-config: iterator
  local-zone: test. nodefault
forward-zone:
  name: .
  forward-addr: %v
`, server)))
	resolve := func(name string) (string, error) {
		conn, err := r.Client.Dial("udp", "127.0.0.1:53", time.Second)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(name+".example.test.", dns.TypeA), &dns.Conn{Conn: conn})
		if err != nil || len(reply.Answer) != 1 {
			return fmt.Sprint(reply), err
		}
		return dns.Field(reply.Answer[0], 1), nil
	}
	awaitResolves := func(name string, to *lab.Host) {
		t.Helper()
		r.awaitExactly("the resolver", to.Addr(lab.LAN).String(), func() (string, error) { return resolve(name) })
	}
	awaitResolves("ns", ns)

	r.Must(r.WriteFile(cluster.ConfigDir+"/dns.secret", secret+"\n", 0o600))
	r.Services = fmt.Sprintf(`[service.web]
prefer = ["a"]
[[service.web.resource]]
kind = "dns"
record = "web.example.test"
zone = "example.test"
server = %q
key_name = "picket"
secret_file = "/etc/picket/dns.secret"
ttl = "1s"
`, server)
	r.start()
	awaitResolves("web", r.A.Host)
	r.A.Freeze()
	awaitResolves("web", r.B.Host)
	r.expectFencedBefore(r.A, "the name had moved", time.Now())

	// The former holder leaves the record alone when it is back.
	r.AwaitHealthy()
	time.Sleep(2 * time.Second) // longer than the TTL
	if got, err := resolve("web"); got != r.B.Addr(lab.LAN).String() {
		t.Errorf("after a rejoined, the name is %s (%v)", got, err)
	}
}
