package ip

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/lab/nstest"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

func TestMain(m *testing.M) { nstest.Main(m) }

const ownMAC, wrongMAC = "02:00:00:00:00:01", "02:00:00:00:00:99"

// site is this host's eth0, wired to a namespace called peer, with a Runner.
type site struct {
	*resources.Runner
	t         *testing.T
	dir       string
	tolerance time.Duration
	lease     atomic.Pointer[clock.Instant] // nil while it is being renewed
	goals     uint64
	mu        sync.Mutex
	reports   []resources.Report
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), tolerance: time.Minute}
	s.ip("netns add peer")
	s.ip("link add eth0 address " + ownMAC + " type veth peer eth0 netns peer")
	t.Cleanup(func() { s.Close(); s.ip("link del eth0"); s.ip("netns del peer") })
	for i, on := range []string{"", "-n peer "} {
		s.ip(fmt.Sprintf("%saddr add 192.0.2.%d/24 dev eth0", on, i+1))
		s.ip(fmt.Sprintf("%saddr add 2001:db8::%d/64 dev eth0 nodad", on, i+1))
		s.ip(on + "link set eth0 up")
	}
	s.until("link show eth0", "state UP", true)
	s.until("-n peer link show eth0", "state UP", true)
	s.boot()
	return s
}

func (s *site) boot() {
	var err error
	s.Runner, err = resources.NewRunner(resources.Options{
		RunDir: s.dir, StateDir: s.dir,
		Kinds:     func(string) (resources.Kind, bool) { return Kind, true },
		Peers:     func(string) []resources.Peer { return []resources.Peer{{Name: "a", Addresses: []string{"192.0.2.1"}}} },
		Tolerance: func() time.Duration { return s.tolerance },
		LeaseUntil: func() clock.Instant {
			if until := s.lease.Load(); until != nil {
				return *until
			}
			return clock.Now().Add(30 * time.Second)
		},
		Report: func(r resources.Report) { s.mu.Lock(); defer s.mu.Unlock(); s.reports = append(s.reports, r) },
	})
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) ip(args string) string {
	s.t.Helper()
	out, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("ip %s (Debian package iproute2): %v: %s", args, err, out)
	}
	return string(out)
}

func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(25 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.t.Fatalf("gave up waiting for %s; reports: %+v", what, s.reports)
		}
	}
}

func (s *site) until(args, text string, present bool) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%q in `ip %s` to be %v", text, args, present), func() bool {
		return strings.Contains(s.ip(args), text) == present
	})
}

// set gives a goal to the service named for the address.
func (s *site) set(role resources.Role, address string, more ...string) {
	raw := map[string]string{"address": address}
	for i := 0; i < len(more); i += 2 {
		raw[more[i]] = more[i+1]
	}
	values, problems := param.CheckText(Kind.AllParams(), raw)
	if len(problems) > 0 {
		s.t.Fatal(problems)
	}
	s.goals++
	s.Set(resources.Goal{Service: address, ID: s.goals, Role: role,
		Definition: &resources.Definition{Resources: []resources.Resource{{Name: "ip", Kind: "ip", Values: values}}}})
}

// await waits for n reports of an outcome, from the last n goals, that hold text.
func (s *site) await(n int, outcome resources.Outcome, text string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("outcome %d %q", outcome, text), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		found := 0
		for _, r := range s.reports {
			if r.Goal+uint64(n) > s.goals && r.Outcome == outcome && strings.Contains(r.Text, text) {
				found++
			}
		}
		return found >= n
	})
}

func (s *site) reach(role resources.Role, address string, more ...string) {
	s.t.Helper()
	s.set(role, address, more...)
	s.await(1, resources.Reached, "")
}

func (s *site) shown(address string) string {
	return s.ip("-o addr show to " + strings.Split(address, "/")[0])
}

func eachFamily(t *testing.T, test func(s *site, address, bare, peer string)) {
	t.Run("IPv4", func(t *testing.T) { test(newSite(t), "192.0.2.100/24", "192.0.2.100", "192.0.2.2") })
	t.Run("IPv6", func(t *testing.T) { test(newSite(t), "2001:db8::100/64", "2001:db8::100", "2001:db8::2") })
}

func TestPeerLearnsWhereTheAddressIs(t *testing.T) {
	eachFamily(t, func(s *site, address, bare, peer string) {
		mislead := func() { s.ip("-n peer neigh replace " + bare + " dev eth0 nud stale lladdr " + wrongMAC) }
		mislead()
		route := s.ip("route get " + peer)
		s.reach(resources.RoleActive, address, "ping", peer)
		if got := s.shown(address); !strings.Contains(got, address) || strings.Contains(got, "tentative") {
			s.t.Errorf("the address is not usable: %q", got)
		}
		if got := s.ip("route get " + peer); got != route {
			s.t.Errorf("the host's own route went from %q to %q", route, got)
		}
		s.until("-n peer neigh show "+bare, ownMAC, true)
		mislead() // as if the first announcements were lost
		s.until("-n peer neigh show "+bare, ownMAC, true)
		s.reach(resources.RoleOff, address)
		if got := s.shown(address); got != "" || s.ip("route get "+peer) != route {
			s.t.Errorf("after the stop: %q, %q", got, s.ip("route get "+peer))
		}
	})
}

func TestAnnouncementsGoOnAfterTheBurst(t *testing.T) {
	s := newSite(t)
	s.reach(resources.RoleActive, "192.0.2.100/24", "announce_interval", "1s")
	for range len(burst) + 1 {
		s.ip("-n peer neigh replace 192.0.2.100 dev eth0 nud stale lladdr " + wrongMAC)
		s.until("-n peer neigh show 192.0.2.100", ownMAC, true)
	}
}

func TestNarrowerAddressDoesNotBecomeTheSource(t *testing.T) {
	s := newSite(t)
	s.reach(resources.RoleActive, "192.0.2.100/25")
	if got := s.ip("route get 192.0.2.2"); !strings.Contains(got, "src 192.0.2.1 ") {
		t.Error(got)
	}
}

func TestAddressIsRestoredOnTheHolderAndRemovedElsewhere(t *testing.T) {
	eachFamily(t, func(s *site, address, _, _ string) {
		slow := []string{"monitor_interval", "1h"} // so that only events can help
		s.reach(resources.RoleActive, address, slow...)
		s.ip("addr del " + address + " dev eth0")
		s.await(1, resources.Noted, "repaired")
		s.ip("link set eth0 down")
		s.ip("link set eth0 up")
		s.until("addr show eth0", address, true)
		s.reach(resources.RoleOff, address, slow...)
		s.ip("addr add " + address + " dev lo")
		s.await(1, resources.Noted, "found running")
		s.until("addr", address, false)
	})
}

func TestLifetimeFollowsTheLease(t *testing.T) {
	eachFamily(t, func(s *site, address, _, _ string) {
		left := func() int {
			m := regexp.MustCompile(`valid_lft (\d+)sec`).FindStringSubmatch(s.shown(address))
			if m == nil {
				return -1
			}
			n, _ := strconv.Atoi(m[1])
			return n
		}
		s.reach(resources.RoleActive, address)
		if n := left(); n < 1 || n > 32 {
			s.t.Errorf("it has %d s left under a lease of 30 s", n)
		}
		s.Close()
		s.lease.Store(new(clock.Now().Add(time.Hour)))
		s.boot()
		s.reach(resources.RoleActive, address)
		s.eventually("the adopted address to be renewed", func() bool { return left() > 3000 })
		s.reach(resources.RoleUnmanaged, address)
		s.until("-o addr show to "+strings.Split(address, "/")[0], "valid_lft forever", true)
	})
}

func TestAddressExpiresSoonAfterItsDaemonDies(t *testing.T) {
	s := newSite(t)
	s.reach(resources.RoleActive, "192.0.2.100/24")
	lease := clock.Now().Add(900 * time.Millisecond)
	s.lease.Store(&lease)
	s.eventually("a short lifetime", func() bool {
		s.lease.Store(new(clock.Now().Add(900 * time.Millisecond)))
		return !regexp.MustCompile(`valid_lft \d\d`).MatchString(s.shown("192.0.2.100"))
	})
	s.Close()
	s.until("addr", "192.0.2.100", false)
	if clock.Now() < lease {
		t.Error("it expired before the lease")
	}
}

func TestRenewalStaysAheadOfTheLeaseAndIsRare(t *testing.T) {
	for _, length := range []time.Duration{120 * time.Millisecond, time.Second, 3300 * time.Millisecond, 5999 * time.Millisecond} {
		var expires clock.Instant
		renewals := 0
		for now := clock.Instant(time.Hour); now < clock.Instant(time.Hour+time.Minute); now = now.Add(upkeepEvery) {
			lease := now.Add(length)
			if renewals > 0 && expires < lease {
				t.Fatalf("%v: it would expire before the lease", length)
			}
			if renewalDue(now, lease, expires) {
				renewals, expires = renewals+1, now.Add(time.Duration(lifetime(now, lease))*time.Second)
			}
			if expires.Sub(lease) > 2*time.Second {
				t.Fatalf("%v: it would outlast the lease by %v", length, expires.Sub(lease))
			}
		}
		if renewals > 60 {
			t.Errorf("%v: %d renewals in a minute", length, renewals)
		}
	}
}

func TestRemovalSparesTheRestOfTheSubnet(t *testing.T) {
	s := newSite(t)
	s.reach(resources.RoleActive, "198.51.100.1/24", "interface", "eth0")
	s.ip("addr add 198.51.100.2/24 dev eth0")
	s.reach(resources.RoleOff, "198.51.100.1/24", "interface", "eth0")
	if s.shown("198.51.100.1") != "" || s.shown("198.51.100.2") == "" {
		t.Error(s.ip("addr show eth0"))
	}
}

func TestDeadNetworkFailsTheService(t *testing.T) {
	for cause, cut := range map[string]string{"no carrier": "link set eth0 down", "no answer": "addr flush eth0"} {
		t.Run(cause, func(t *testing.T) {
			s := newSite(t)
			s.tolerance = 200 * time.Millisecond
			keys := []string{"monitor_interval", "1h"}
			if cause == "no answer" {
				keys = []string{"monitor_interval", "50ms", "ping", "192.0.2.2"}
			}
			s.reach(resources.RoleActive, "192.0.2.100/24", keys...)
			s.ip("-n peer " + cut)
			s.await(1, resources.Failed, cause)
		})
	}
}

func TestUnusableAddressFailsAndChangesNothing(t *testing.T) {
	s := newSite(t)
	before := s.ip("-4 addr")
	for address, cause := range map[string]string{"192.0.2.1/24": "own address of node a", "203.0.113.1/24": "no interface"} {
		s.set(resources.RoleActive, address)
		s.await(1, resources.Failed, cause)
		s.reach(resources.RoleOff, address)
	}
	if after := s.ip("-4 addr"); after != before {
		t.Errorf("addresses went from %s to %s", before, after)
	}
}

func TestAThousandAddressesComeAndGo(t *testing.T) {
	s := newSite(t)
	s.ip("addr add 198.18.0.1/15 dev eth0")
	for _, step := range []struct {
		role resources.Role
		want int
	}{{resources.RoleActive, 1000}, {resources.RoleOff, 0}} {
		began := time.Now()
		for i := range 1000 {
			s.set(step.role, fmt.Sprintf("198.19.%d.%d/15", i/200, i%200))
		}
		s.await(1000, resources.Reached, "")
		t.Log(time.Since(began))
		if got := strings.Count(s.ip("addr show eth0"), "inet 198.19."); got != step.want {
			t.Errorf("%d addresses, want %d", got, step.want)
		}
	}
}

func TestLostEventsAreMadeUpFor(t *testing.T) {
	s := newSite(t)
	s.reach(resources.RoleActive, "192.0.2.100/24", "monitor_interval", "1h")
	flood := exec.Command("ip", "-batch", "-")
	flood.Stdin = strings.NewReader(strings.Repeat("addr replace 192.0.2.7/24 dev eth0\n", 5000) + "addr del 192.0.2.100/24 dev eth0\n")
	if err := host.with(flood.Run); err != nil { // nobody reads meanwhile
		t.Fatal(err)
	}
	s.await(1, resources.Noted, "repaired")
}

func TestBadSettingsAreRefused(t *testing.T) {
	for key, texts := range map[string][]string{
		"address":   {"192.0.2.5", "192.0.2.0/24", "192.0.2.255/24", "224.0.0.1/24", "127.0.0.2/8", "fe80::1/64", "::ffff:192.0.2.5/120"},
		"interface": {"eth0:1", "../x", "much-too-long-a-name"},
		"ping":      {"gateway", "192.0.2.5", "0.0.0.0"},
	} {
		for _, text := range texts {
			v := param.Values{"address": "192.0.2.5/24", "announce_interval": time.Minute}
			v[key] = text
			if _, problems := check(v); len(problems) != 1 || problems[0].Key != key {
				t.Errorf("%s = %q: %v", key, text, problems)
			}
		}
	}
}
