package redfish_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/internal/expect"
	"github.com/picket-ha/picket/agents/redfish"
	"github.com/picket-ha/picket/agents/redfish/redfishtest"
)

const uuid = "6173ecec-6ef5-11ee-834a-0a8fc3a58a71"

type settings = map[string]string

// quirk answers a request in place of the fake, or returns false.
type quirk func(http.ResponseWriter, *http.Request) bool

func serve(t *testing.T, host *agenttest.Host, q quirk) redfishtest.Server {
	bmc := &redfishtest.BMC{Username: "admin", Password: agenttest.Password, UUID: uuid, Read: host.Read, Set: host.Set, Fault: host.Fault}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := redfishtest.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if q == nil || !q(w, r) {
			bmc.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func configure(t *testing.T, server *httptest.Server, extra settings) agents.Configured {
	raw := settings{"ipaddr": server.Listener.Addr().String(), "login": "admin", "passwd": agenttest.Password, "login_timeout": "30"}
	maps.Copy(raw, extra)
	return expect.Valid(t, redfish.Agent, raw)
}

func start(t *testing.T, host *agenttest.Host, q quirk) agents.Configured {
	server := serve(t, host, q)
	return configure(t, server.Server, settings{"fingerprint": server.Fingerprint()})
}

func TestConformance(t *testing.T) {
	agenttest.Run(t, func(t *testing.T, host *agenttest.Host) agents.Configured { return start(t, host, nil) })
}

func TestCertificatesAreVerified(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, &agenttest.Host{}, func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false })
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for name, c := range map[string]struct {
		extra   settings
		problem string
	}{
		"by default":             {nil, "fingerprint to " + server.Fingerprint()},
		"ssl_insecure=0":         {settings{"ssl_insecure": "0"}, "could not be authenticated"},
		"ssl_secure=0":           {settings{"ssl_secure": "0"}, "could not be authenticated"},
		"another fingerprint":    {settings{"fingerprint": strings.Repeat("ab", 32)}, "not the one pinned"},
		"empty ca_file":          {settings{"ca_file": file("")}, "no PEM certificate"},
		"ssl_insecure=1":         {settings{"ssl_insecure": "1"}, ""},
		"ca_file":                {settings{"ca_file": file(ca)}, ""},
		"ca_file from Notepad":   {settings{"ca_file": file("\ufeff" + strings.ReplaceAll(ca, "\n", "\r\n"))}, ""},
		"lower-case fingerprint": {settings{"fingerprint": strings.ToLower(server.Fingerprint())}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			requests.Store(0)
			expect.Check(t, configure(t, server.Server, c.extra), c.problem)
			if c.problem != "" && requests.Load() > 0 {
				t.Error("the password went to an untrusted server")
			}
		})
	}
}

func TestPlainHTTPAndAnotherRootWorkWhenAskedFor(t *testing.T) {
	host := &agenttest.Host{}
	bmc := &redfishtest.BMC{Username: "admin", Password: agenttest.Password, Read: host.Read, Set: host.Set}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/redfish/v1/":
			r.URL.Path = "/nothing"
		case "/rest/v1/":
			r.URL.Path = "/redfish/v1/"
		}
		bmc.ServeHTTP(w, r)
	}))
	defer server.Close()
	expect.Fence(t, configure(t, server, settings{"ssl": "0", "redfish-uri": "/rest/v1"}), "")
}

func TestVendorQuirks(t *testing.T) {
	refuseReset := func(status int, id string) quirk {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost {
				redfishtest.Refuse(w, status, id)
			}
			return r.Method == http.MethodPost
		}
	}
	system := func(properties string) quirk {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == redfishtest.SystemPath {
				fmt.Fprintf(w, `{%s "Actions": {"#ComputerSystem.Reset": {"target": %q}}}`, properties, redfishtest.ResetPath)
			}
			return r.URL.Path == redfishtest.SystemPath
		}
	}
	etag := func(status int, accepted string) quirk {
		return func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("ETag", `W/"7"`)
			refused := r.Method == http.MethodPost && r.Header.Get("If-Match") != accepted
			if refused {
				redfishtest.Refuse(w, status, "PreconditionFailed")
			}
			return refused
		}
	}
	for name, c := range map[string]struct {
		off     bool
		quirk   quirk
		problem string
	}{
		"409 when already off":       {true, refuseReset(409, "PowerOffRefused"), ""},
		"400 when already off":       {true, refuseReset(400, "InvalidOperationForSystemState"), ""},
		"409 while on":               {false, refuseReset(409, "PowerOffRefused"), "HTTP 409 Base.1.8.PowerOffRefused"},
		"busy":                       {false, refuseReset(503, "ServiceTemporarilyUnavailable"), "HTTP 503"},
		"read-only account":          {false, refuseReset(403, "InsufficientPrivilege"), "denied permission"},
		"task that never runs":       {false, refuseReset(202, "Accepted"), "not confirmed"},
		"If-Match is refused":        {false, etag(412, ""), ""},
		"If-Match is required":       {false, etag(428, `W/"7"`), ""},
		"no power state":             {true, system(""), "not confirmed"},
		"null power state":           {true, system(`"PowerState": null,`), "not confirmed"},
		"paused":                     {true, system(`"PowerState": "Paused",`), "not confirmed"},
		"odd types in other members": {true, system(`"PowerState": "Off", "MemorySummary": "n/a",`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := &agenttest.Host{}
			if c.off {
				host.Set(agents.Off)
			}
			device := start(t, host, c.quirk)
			if c.problem == "not confirmed" {
				device = expect.Impatient(device)
			}
			expect.Fence(t, device, c.problem)
			if c.problem == "" && !host.IsOff() {
				t.Error("the host is on")
			}
		})
	}
}

func TestInterruptSendsAnNMI(t *testing.T) {
	sent := make(chan string, 1)
	c := start(t, &agenttest.Host{}, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			sent <- string(body)
		}
		return r.Method == http.MethodPost
	})
	device, err := c.Agent.Open(t.Context(), c.Values)
	if err != nil {
		t.Fatal(err)
	}
	if err := device.(agents.Interrupter).Interrupt(t.Context()); err != nil {
		t.Fatal(err)
	}
	if body := <-sent; body != `{"ResetType":"Nmi"}` {
		t.Errorf("the request was %s", body)
	}
}

func TestOneConnectionAndNoSessionServeAFence(t *testing.T) {
	var first atomic.Value
	expect.Fence(t, start(t, &agenttest.Host{Lag: 1}, func(_ http.ResponseWriter, r *http.Request) bool {
		if first.CompareAndSwap(nil, r.RemoteAddr); first.Load() != r.RemoteAddr {
			t.Error("a second connection was made")
		}
		if r.Method != http.MethodGet && r.URL.Path != redfishtest.ResetPath {
			t.Errorf("unexpected %s %s", r.Method, r.URL)
		}
		return false
	}), "")
}

func TestRedirectToAnotherServerIsNotFollowed(t *testing.T) {
	other := serve(t, &agenttest.Host{}, func(http.ResponseWriter, *http.Request) bool {
		t.Error("the other server was asked")
		return false
	})
	expect.Check(t, start(t, &agenttest.Host{}, func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, other.URL+r.URL.Path, http.StatusTemporaryRedirect)
		return true
	}), "the BMC refers to "+other.URL)
}

func TestEchoedCredentialsAreHidden(t *testing.T) {
	expect.Check(t, start(t, &agenttest.Host{}, func(w http.ResponseWriter, r *http.Request) bool {
		http.Error(w, "bad header "+r.Header.Get("Authorization"), http.StatusBadRequest)
		return true
	}), "bad header Basic ***")
}

func TestSystemWithoutForceOffFailsItsCheck(t *testing.T) {
	expect.Check(t, start(t, &agenttest.Host{}, func(w http.ResponseWriter, r *http.Request) bool {
		body, found := settings{
			redfishtest.SystemPath: `{"PowerState": "On", "Actions": {"#ComputerSystem.Reset": {"target": "/reset", "@Redfish.ActionInfo": "/info"}}}`,
			"/info":                `{"Parameters": [{"Name": "ResetType", "AllowableValues": ["On", "GracefulShutdown"]}]}`,
		}[r.URL.Path]
		if found {
			_, _ = io.WriteString(w, body)
		}
		return found
	}), "offers no ForceOff")
}

func TestSeveralSystemsAreListedAndNoneIsGuessed(t *testing.T) {
	host := &agenttest.Host{}
	server := serve(t, host, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/redfish/v1/Systems" {
			_, _ = io.WriteString(w, `{"Members": [{"@odata.id": "/redfish/v1/Systems/2"}, {"@odata.id": "/redfish/v1/Systems/1"}]}`)
		}
		return r.URL.Path == "/redfish/v1/Systems"
	})
	extra := settings{"fingerprint": server.Fingerprint()}
	expect.Fence(t, configure(t, server.Server, extra), "one of /redfish/v1/Systems/1, /redfish/v1/Systems/2")
	if host.Commands() > 0 {
		t.Fatal("a system was commanded")
	}
	extra["systems_uri"] = redfishtest.SystemPath
	expect.Fence(t, configure(t, server.Server, extra), "")
}

func TestAnotherMachineIsNoticed(t *testing.T) {
	device := start(t, &agenttest.Host{}, nil)
	for want, mismatch := range map[string]bool{uuid: false, "4c4c4544-0035-3410-8050-c6c04f314733": true} {
		if health := agents.Check(t.Context(), device, agents.Identity{SystemUUID: want}); health.Mismatch != mismatch {
			t.Errorf("node %s: %+v", want, health)
		}
	}
}
