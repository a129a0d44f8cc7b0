package ocf

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/nstest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/resources"
	dt "github.com/picket-ha/picket/resources/internal/drivertest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

func stockAgent(t *testing.T, name string) string {
	t.Helper()
	if _, err := (agent{"heartbeat", name}).stat(); err != nil {
		t.Fatalf("%v: install the Debian package resource-agents", err)
	}
	return "ocf:heartbeat:" + name
}

func follow(t *testing.T, r *dt.Resource, upstream string) resources.Replica {
	t.Helper()
	replica, err := r.Driver.(resources.Replicated).Follow(t.Context(), resources.Upstream{Node: upstream})
	dt.Must(t, err)
	return replica
}

func TestDummyIsStartedAdoptedAndStopped(t *testing.T) {
	const state = "/run/resource-agents/Dummy-web.ocf.state"
	r := dt.New(t, Kind, "a", dt.Settings{"agent": stockAgent(t, "Dummy")})
	r.MustStop()
	r.MustStart(1)
	dt.Must(t, os.Remove(state))
	r.Expect(resources.Stopped)
	r.MustStart(1)
	r.Restart()
	r.Expect(resources.Active)
	r.MustStop()
	if _, err := os.Stat(state); err == nil {
		t.Error("the state file is left")
	}
}

func TestIPaddr2MovesARealAddress(t *testing.T) {
	ip := func(args string) string {
		out, err := exec.Command(repo.Program(t, "ip", "iproute2"), strings.Fields(args)...).CombinedOutput()
		if err != nil {
			t.Fatalf("ip %s: %v\n%s", args, err, out)
		}
		return string(out)
	}
	settings := dt.Settings{"agent": stockAgent(t, "IPaddr2"), "params": dt.Settings{"ip": "192.0.2.100", "cidr_netmask": 24, "arp_count": 1}}
	r := dt.New(t, Kind, "a", settings)

	// A node without the subnet cannot run it, and must not be fenced for that.
	r.MustStop()
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), "IPaddr2 start")
	r.MustStop()

	ip("link add service type veth peer name switch")
	defer ip("link delete service")
	ip("address add 192.0.2.1/24 dev service")
	ip("link set switch up")
	ip("link set service up")
	r.MustStart(2)
	if !strings.Contains(ip("address show service"), "192.0.2.100/24") {
		t.Error("the address is missing")
	}
	r.MustStop()
	if strings.Contains(ip("address"), "192.0.2.100") {
		t.Error("the address is left")
	}
}

func TestStatefulGoesThroughEveryRole(t *testing.T) {
	r := dt.New(t, Kind, "a", dt.Settings{"agent": stockAgent(t, "Stateful"), "promotable": true})
	expect := func(got, want resources.Replica, role string) {
		t.Helper()
		text, _ := os.ReadFile("/run/resource-agents/Stateful-web.ocf.state")
		if got != want || strings.TrimSpace(string(text)) != role {
			t.Fatalf("got %+v as %q, want %+v as %q", got, text, want, role)
		}
	}
	inspect := func() resources.Replica {
		replica, err := r.Driver.(resources.Replicated).Inspect(dt.Patient(t))
		dt.Must(t, err)
		return replica
	}
	standby := resources.Replica{Promotable: true, Offset: 5}
	expect(follow(t, r, "b"), resources.Replica{Promotable: true, Offset: 5, Following: true}, "slave")
	expect(follow(t, r, ""), standby, "slave")
	r.Expect(resources.Standby)
	r.MustStart(1)
	r.Restart()
	expect(inspect(), resources.Replica{Promotable: true, Offset: 10, WasActive: true}, "master")
	expect(follow(t, r, ""), standby, "slave")
	r.MustStart(2)
	r.MustStop()
	expect(inspect(), resources.Replica{Detail: "not running"}, "")
	expect(follow(t, r, ""), standby, "slave")

	dt.Must(t, os.WriteFile("/run/resource-agents/Stateful-web.ocf.state", []byte("damaged"), 0o644))
	expect(follow(t, r, ""), standby, "slave")
	dt.Must(t, os.WriteFile("/run/resource-agents/Stateful-web.ocf.state", []byte("master"), 0o644))
	r.MustStop()
	r.MustStart(3)
	dt.Must(t, r.Stop(dt.Patient(t), true))
	r.Expect(resources.Stopped)
}

func TestRefusedAgentIsNeverStarted(t *testing.T) {
	r := dt.New(t, Kind, "a", dt.Settings{"agent": stockAgent(t, "redis"), "promotable": true})
	_, err := r.Driver.(resources.Replicated).Follow(t.Context(), resources.Upstream{})
	dt.Fails(t, err, "cluster-wide")
	dt.Fails(t, r.Start(dt.Patient(t), resources.Grant{Token: 1}), "cluster-wide")
	r.MustStop()
}

func TestTimingComesFromMetadata(t *testing.T) {
	r := dt.New(t, Kind, "a", dt.Settings{"agent": stockAgent(t, "Filesystem")})
	got, err := r.Driver.(resources.Timer).Timing(t.Context())
	if want := (resources.Timing{Start: time.Minute, Stop: time.Minute, Probe: 40 * time.Second, Interval: 20 * time.Second}); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCheckNamesTheMistake(t *testing.T) {
	dummy, address := stockAgent(t, "Dummy"), stockAgent(t, "IPaddr2")
	for want, settings := range map[string]dt.Settings{
		"ocf:PROVIDER:TYPE":       {"agent": "ocf:../..:sh"},
		"not installed":           {"agent": "ocf:heartbeat:Absent"},
		`did you mean "state"`:    {"agent": dummy, "params": dt.Settings{"stat": "x"}},
		"cannot be a parameter":   {"agent": dummy, "params": dt.Settings{"a=b": "x"}},
		"requires ip":             {"agent": address},
		"a whole number":          {"agent": address, "params": dt.Settings{"ip": "192.0.2.9", "arp_count": "3x"}},
		"true or false":           {"agent": address, "params": dt.Settings{"ip": "192.0.2.9", "lvs_support": "ture"}},
		"no promote":              {"agent": dummy, "promotable": true},
		`kind = "postgres"`:       {"agent": "ocf:heartbeat:pgsql", "promotable": true},
		"cluster-wide":            {"agent": "ocf:linbit:drbd"},
		"knows nothing of tokens": {"agent": address, "checks_token": true},
		"/run/absent":             {"agent": dummy, "secret_files": dt.Settings{"fake": "/run/absent"}},
	} {
		_, err := dt.Problems(t, Kind, settings)
		dt.Fails(t, err, want)
	}
}

func TestOnlyKnownHarmlessAgentsGoWithoutAFence(t *testing.T) {
	mount := dt.Settings{"device": "/dev/sdb", "directory": "/srv", "fstype": "ext4", "force_unmount": "safe"}
	for _, c := range []struct {
		settings dt.Settings
		want     resources.Traits
	}{
		{dt.Settings{"agent": stockAgent(t, "nginx")}, resources.Traits{}},
		{dt.Settings{"agent": stockAgent(t, "jboss"), "params": dt.Settings{"jboss_home": "/srv", "rotate_logsuffix": ".%Y"}}, resources.Traits{}},
		{dt.Settings{"agent": stockAgent(t, "Stateful"), "promotable": true}, resources.Traits{Replication: resources.Scored}},
		{dt.Settings{"agent": stockAgent(t, "Filesystem"), "params": mount}, resources.Traits{NeedsFence: true}},
		{dt.Settings{"agent": stockAgent(t, "pgsql")}, resources.Traits{NeedsFence: true}},
		{dt.Settings{"agent": stockAgent(t, "IPaddr2"), "params": dt.Settings{"ip": "192.0.2.9"}}, resources.Traits{NeedsFence: true, Exclusive: "address 192.0.2.9"}},
	} {
		if got, err := dt.Problems(t, Kind, c.settings); got != c.want || err != nil {
			t.Errorf("%v: got %+v, %v", c.settings, got, err)
		}
	}
	script(t, "")
	for _, declared := range []bool{false, true} {
		if got, _ := dt.Problems(t, Kind, dt.Settings{"agent": "ocf:test:script", "checks_token": declared}); got.NeedsFence == declared {
			t.Errorf("checks_token = %v: %+v", declared, got)
		}
	}
}
