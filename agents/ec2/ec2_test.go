package ec2

import (
	"context"
	"maps"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/agents/internal/expect"
	"github.com/picket-ha/picket/internal/param"
)

const target, own = "i-0a", "i-0b"

type settings = map[string]string

// quirk answers a request in place of the fake, or returns false.
type quirk func(http.ResponseWriter, *http.Request) bool

func TestMain(m *testing.M) {
	ec2test.Isolate()
	m.Run()
}

func configure(t *testing.T, endpoint string, extra settings) agents.Configured {
	raw := settings{"port": target, "region": ec2test.Region, "endpoint": endpoint, "login_timeout": "60"}
	maps.Copy(raw, extra)
	return expect.Valid(t, Agent, raw)
}

func start(t *testing.T, host *agenttest.Host, q quirk, extra settings) agents.Configured {
	api := &ec2test.API{Instances: map[string]ec2test.Instance{target: {Read: host.Read, Set: host.Set}}, Fault: host.Fault}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := ec2test.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if q == nil || !q(w, r) {
			api.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return configure(t, server.URL, extra)
}

func reply(action, body string) quirk {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.FormValue("Action") == action {
			ec2test.Reply(w, r, body)
		}
		return r.FormValue("Action") == action
	}
}

func refuse(action string, status int, code string) quirk {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.FormValue("Action") == action {
			ec2test.Refuse(w, status, code)
		}
		return r.FormValue("Action") == action
	}
}

func described(state string) quirk {
	return reply("DescribeInstances", ec2test.Description(target, state))
}

func both(a, b quirk) quirk {
	return func(w http.ResponseWriter, r *http.Request) bool { return a(w, r) || b(w, r) }
}

func TestConformance(t *testing.T) {
	agenttest.Run(t, func(t *testing.T, host *agenttest.Host) agents.Configured {
		return start(t, host, nil, settings{"access_key": ec2test.AccessKey, "secret_key": agenttest.Password})
	})
}

func TestStopIsForcedAndSkipsTheShutdown(t *testing.T) {
	for skip, extra := range map[bool]settings{true: nil, false: {"skip_os_shutdown": "false"}} {
		expect.Fence(t, start(t, &agenttest.Host{}, func(_ http.ResponseWriter, r *http.Request) bool {
			if r.FormValue("Action") == "StopInstances" &&
				(r.FormValue("Force") != "true" || r.FormValue("SkipOsShutdown") != strconv.FormatBool(skip) || r.Form.Has("Hibernate")) {
				t.Errorf("the request was %v", r.Form)
			}
			return false
		}, extra), "")
	}
}

func TestWhatIsNotProofOfAStop(t *testing.T) {
	for name, q := range map[string]quirk{
		"a stale description":                    described("stopped"),
		"a stale description and a refused stop": both(described("stopped"), refuse("StopInstances", 403, "UnauthorizedOperation")),
		"shutting down":                          described("shutting-down"),
		"not found":                              refuse("DescribeInstances", 400, "InvalidInstanceID.NotFound"),
		"an empty result":                        reply("DescribeInstances", "<reservationSet/>"),
		"another instance":                       reply("DescribeInstances", ec2test.Description(own, "stopped")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect.Fence(t, expect.Impatient(start(t, &agenttest.Host{Stuck: true}, q, nil)), "not confirmed")
		})
	}
}

func TestTerminatedInstanceIsOff(t *testing.T) {
	q := both(described("terminated"), refuse("StopInstances", 400, "IncorrectInstanceState"))
	expect.Fence(t, start(t, &agenttest.Host{}, q, nil), "")
}

func TestThrottlingAndLagAreOutlasted(t *testing.T) {
	var stops, reads atomic.Int32
	host := &agenttest.Host{}
	expect.Fence(t, start(t, host, func(w http.ResponseWriter, r *http.Request) bool {
		switch action := r.FormValue("Action"); {
		case action == "StopInstances" && stops.Add(1) == 1:
			ec2test.Refuse(w, http.StatusServiceUnavailable, "RequestLimitExceeded")
		case action == "DescribeInstances" && reads.Add(1) <= 2:
			ec2test.Refuse(w, http.StatusBadRequest, "InvalidInstanceID.NotFound")
		default:
			return false
		}
		return true
	}, nil), "")
	if !host.IsOff() {
		t.Error("the instance runs")
	}
}

func TestInstanceBeingStoppedDoesNotFenceBack(t *testing.T) {
	for state, problem := range map[string]string{"stopping": "is itself stopping", "running": "", "": ""} {
		host := &agenttest.Host{}
		c := start(t, host, func(w http.ResponseWriter, r *http.Request) bool {
			return state != "" && r.FormValue("InstanceId.1") == own && reply("DescribeInstances", ec2test.Description(own, state))(w, r)
		}, nil)
		c.Agent.Open = func(ctx context.Context, v param.Values) (agents.Device, error) {
			d, err := open(ctx, v)
			if err == nil {
				d.(*device).self, d.(*device).raceLimit = own, Agent.PowerTimeout
			}
			return d, err
		}
		expect.Fence(t, c, problem)
		if host.IsOff() != (problem == "") {
			t.Errorf("own state %q: the target's power is wrong", state)
		}
	}
}

func TestCheckFindsWhatWouldBlockAStop(t *testing.T) {
	expect.Check(t, start(t, &agenttest.Host{}, refuse("StopInstances", 403, "UnauthorizedOperation"), nil), "denied permission")
	expect.Check(t, start(t, &agenttest.Host{}, refuse("DescribeInstanceAttribute", 403, "UnauthorizedOperation"), nil), "")
	expect.Check(t, start(t, &agenttest.Host{}, nil, settings{"port": own}), "does not know the machine")
	expect.Check(t, start(t, &agenttest.Host{}, nil, settings{"access_key": "other", "secret_key": "wrong"}), "rejected the credentials")
}

func TestMissingRegionIsNamed(t *testing.T) {
	device := start(t, &agenttest.Host{}, nil, nil)
	delete(device.Values, "region")
	expect.Check(t, device, "set region")
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for key, value := range (settings{"plug": "node-a", "filter": "vpc-id", "boto3_debug": "True", "access_key": "alone", "endpoint": "ec2.example"}) {
		raw := settings{"plug": target, "boto3_debug": "False"}
		raw[key] = value
		expect.Refused(t, Agent, raw, key)
	}
}
