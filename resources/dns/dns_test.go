package dns

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/lab/nstest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/resources"
	dt "github.com/picket-ha/picket/resources/internal/drivertest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

const (
	secret     = "c2VjcmV0LWZvci10aGUtdGVzdHMtb25seS0xMjM0NTY="
	knotConfig = `server:
  listen: 127.0.0.1@53
  rundir: %[1]s
database:
  storage: %[1]s
%[2]s    storage: %[1]s
    file: zone
`
	zone = `$TTL 60
@ SOA ns admin 1 60 60 60 60
@ NS ns
ns A 127.0.0.1
alias CNAME ns
`
)

func file(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	dt.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// documentedConfig follows the manual's steps for Knot, with the tests' secret and names.
func documentedConfig(t *testing.T) string {
	page, err := os.ReadFile(repo.Path(t, "docs", "dns.md"))
	dt.Must(t, err)
	steps := regexp.MustCompile("(?s)`keymgr ([^`]*)`.*?```yaml\n(.*?)```").FindStringSubmatch(string(page))
	key, err := exec.Command(repo.Program(t, "keymgr", "knot"), strings.Fields(steps[1])...).Output()
	dt.Must(t, err)
	return regexp.MustCompile(`secret: .*`).ReplaceAllString(string(key), "secret: "+secret) +
		strings.NewReplacer("example.com", "example.test", "[web]", "[web, alias]").Replace(steps[2])
}

func startKnot(t *testing.T) *os.Process {
	dir, err := os.MkdirTemp("/run", "knot") // its control socket needs a short path
	dt.Must(t, err)
	file(t, dir, "zone", zone)
	cmd := exec.Command(repo.Program(t, "knotd", "knot"), "-c", file(t, dir, "knot.conf", fmt.Sprintf(knotConfig, dir, documentedConfig(t))))
	cmd.Stderr = t.Output()
	dt.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	dt.Await(t, "Knot", func() bool { return lookUp("ns") != "" })
	return cmd.Process
}

// lookUp asks as a resolver does: over UDP, unsigned.
func lookUp(name string) string {
	var found []string
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		if reply, err := dns.Exchange(new(dns.Msg).SetQuestion(name+".example.test.", kind), "127.0.0.1:53"); err == nil {
			for _, answer := range reply.Answer {
				found = append(found, fmt.Sprintf("%s/%d", dns.Field(answer, 1), answer.Header().Ttl))
			}
		}
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func expectRecord(t *testing.T, want string) {
	t.Helper()
	if got := lookUp("web"); got != want {
		t.Fatalf("the record is %q, want %q", got, want)
	}
}

func settings(t *testing.T, changes dt.Settings) dt.Settings {
	all := dt.Settings{"record": "Web.example.test", "zone": "example.test", "server": "127.0.0.1",
		"key_name": "picket", "secret_file": file(t, t.TempDir(), "secret", "\ufeff"+secret+"\r\n")}
	maps.Copy(all, changes)
	return all
}

func TestRecordFollowsTheHolder(t *testing.T) {
	startKnot(t)
	a := dt.New(t, Kind, "a", settings(t, dt.Settings{"ttl": "1s", "addresses": dt.Settings{"a": "2001:db8::1, 198.51.100.2,198.51.100.1"}}))
	b := dt.New(t, Kind, "b", settings(t, nil))
	a.Expect(resources.Stopped)
	a.MustStart(1)
	expectRecord(t, "198.51.100.1/1 198.51.100.2/1 2001:db8::1/1")
	a.MustStop()
	b.MustStart(2)
	a.Expect(resources.Stopped)
	expectRecord(t, "192.0.2.2/5")
	if len(a.Notes)+len(b.Notes) > 0 {
		t.Error(a.Notes, b.Notes)
	}
}

func TestOnlyAHolderWithALeaseCorrectsTheRecord(t *testing.T) {
	startKnot(t)
	a, b := dt.New(t, Kind, "a", settings(t, nil)), dt.New(t, Kind, "b", settings(t, nil))
	a.MustStart(1)
	b.MustStart(2)
	a.Host.LeaseUntil = func() clock.Instant { return 0 }
	a.Restart()
	a.Expect(resources.Active)
	expectRecord(t, "192.0.2.2/5")

	dt.Must(t, a.Start(dt.Patient(t), resources.Grant{Token: 1})) // an update that arrives late
	b.Restart()
	b.Expect(resources.Active)
	expectRecord(t, "192.0.2.2/5")
	if len(b.Notes) != 1 {
		t.Error(b.Notes)
	}
}

func TestAbsentServerHoldsNothingUp(t *testing.T) {
	r := dt.New(t, Kind, "a", settings(t, nil))
	r.MustStop()
	r.MustStart(1)
	server := startKnot(t)
	r.Expect(resources.Active)
	expectRecord(t, "192.0.2.1/5")
	if len(r.Notes) != 2 || !strings.Contains(r.Notes[0], "unavailable") {
		t.Errorf("notes: %q", r.Notes)
	}

	dt.Must(t, server.Signal(syscall.SIGSTOP))
	if state, err := r.Probe(dt.Within(t, 400*time.Millisecond)); state != resources.Active || err != nil {
		t.Errorf("probe of a silent server: %v, %v", state, err)
	}
	r.MustStop()
	dt.Must(t, r.Start(dt.Within(t, 400*time.Millisecond), resources.Grant{Token: 2}))
}

func TestRefusedUpdateFailsTheStart(t *testing.T) {
	startKnot(t)
	for _, c := range []struct {
		want    string
		changes dt.Settings
	}{
		{"BADSIG", dt.Settings{"secret_file": file(t, t.TempDir(), "secret", "d3Jvbmc=")}},
		{"BADKEY", dt.Settings{"key_name": "other"}},
		{"update the record", dt.Settings{"record": "ns.example.test"}},
		{"NOTAUTH", dt.Settings{"record": "web.other.test", "zone": "other.test"}},
		{"is an alias", dt.Settings{"record": "alias.example.test"}},
		{"node a: no address", dt.Settings{"addresses": dt.Settings{"b": "192.0.2.2"}}},
	} {
		r := dt.New(t, Kind, "a", settings(t, c.changes))
		dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), c.want)
		r.Expect(resources.Stopped)
	}
	expectRecord(t, "")
}

func TestSuccessIsNotTakenOnTrust(t *testing.T) {
	for want, signed := range map[string]bool{"not signed": false, "but answers []": true} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		dt.Must(t, err)
		defer listener.Close()
		server := dns.Server{
			Listener:      listener,
			TsigSecret:    map[string]string{"picket.": secret},
			MsgAcceptFunc: func(dns.Header) dns.MsgAcceptAction { return dns.MsgAccept },
			Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
				reply := new(dns.Msg).SetReply(request)
				if signed {
					reply.SetTsig("picket.", dns.HmacSHA256, clockSkew, time.Now().Unix())
				}
				_ = w.WriteMsg(reply)
			}),
		}
		go func() { _ = server.ActivateAndServe() }()
		r := dt.New(t, Kind, "a", settings(t, dt.Settings{"server": listener.Addr().String()}))
		dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), want)
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	for want, changes := range map[string]dt.Settings{
		"not in the zone":      {"record": "web"},
		"not a domain name":    {"zone": "a..b"},
		"HOST:PORT":            {"server": "127.0.0.1:dns"},
		"whole seconds":        {"ttl": "1500ms"},
		"not an IP address":    {"addresses": dt.Settings{"a": "192.0.2.1/24"}},
		"does not hold base64": {"secret_file": file(t, t.TempDir(), "secret", `key "picket" {`)},
	} {
		_, err := dt.Problems(t, Kind, settings(t, changes))
		dt.Fails(t, err, want)
	}
	_, err := dt.Problems(t, Kind, settings(t, dt.Settings{"server": "::1"}))
	dt.Must(t, err)
}

func FuzzParseAddresses(f *testing.F) {
	for _, seed := range []string{"", "192.0.2.1, ::1", "::ffff:192.0.2.1,192.0.2.1", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		first, err := parseAddresses(list)
		if again, _ := parseAddresses(strings.Trim(fmt.Sprint(first), "[]")); err == nil && !slices.Equal(first, again) {
			t.Errorf("%q gives %v, then %v", list, first, again)
		}
	})
}

func FuzzServerKeepsItsHostAndPort(f *testing.F) {
	f.Add("192.0.2.53", uint16(53))
	f.Add("2001:db8::53", uint16(5353))
	f.Add("ns.example.com", uint16(1))
	f.Fuzz(func(t *testing.T, host string, port uint16) {
		if strings.ContainsAny(host, "[]") || strings.Contains(host, ":") && net.ParseIP(host) == nil {
			return
		}
		plain, full := net.JoinHostPort(host, "53"), net.JoinHostPort(host, fmt.Sprint(port))
		if serverAddress(host) != plain || serverAddress("["+host+"]") != plain || serverAddress(full) != full {
			t.Errorf("%q gives %q, and %q gives %q", host, serverAddress(host), full, serverAddress(full))
		}
	})
}
