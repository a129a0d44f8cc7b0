package fencing

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/repo"
)

func TestFailoverThroughEachDevice(t *testing.T) {
	t.Parallel()
	for name, wire := range map[string]func(*rig, *cord) string{
		"redfish": func(r *rig, c *cord) string { return r.redfish(redfishBMC(c, "")) },
		"ec2":     func(r *rig, c *cord) string { return r.ec2(c, nil) },
		"pdu":     (*rig).pdu,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cluster.Options{})
			power := cordOf(r.a.Host)
			r.a.Fence = wire(r, power)
			r.start()
			r.Lab.Isolate(r.a.Host)
			moved := r.expectTakeoverAfter(power)
			r.expectRecovery()
			r.expectSteadySince(moved)
			if got := power.received(); !slices.Equal(got, []agents.Power{agents.Off, agents.On}) {
				t.Errorf("the device was told %v, want off and then on", got)
			}
		})
	}
}

func TestFailoverThroughDebiansFenceIpmilan(t *testing.T) {
	repo.Program(t, "/usr/sbin/fence_ipmilan", "fence-agents")
	repo.Program(t, "ipmitool", "ipmitool")
	r := newRig(t, cluster.Options{})
	r.a.Fence = entry("fence_ipmilan", "ip", r.a.BMC.Addr().String(), "lanplus", "1", "cipher", "3", "power_wait", "0",
		"username", bmc.Username, "password_file", cluster.PasswordFile)
	r.start()
	r.a.Freeze()
	r.expectTakeoverAfter(r.a.BMC)
	r.expectRecovery()
}

// The BMC shares its server's power, and the server has two supplies.
func TestSecondLevelCutsBothOutletsWhenTheBMCIsDead(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := &supply{host: r.a.Host}
	left, right := power.cord(), power.cord()
	r.a.Fence += "level = 1\nlogin_timeout = 1\n" + r.pdu(left) + "level = 2\n" + r.pdu(right) + "level = 2\n"
	r.start()

	r.a.BMC.SetReachable(false)
	right.linger(agents.On)
	r.Lab.Isolate(r.a.Host)
	r.await("both outlets to be told", func() bool { return left.commanded() && right.commanded() })
	r.outlastTolerance()
	r.expectNoTakeover()

	right.finish()
	r.expectTakeoverAfter(power)
	if evidence := r.awaitEvent("fenced").Text; !strings.Contains(evidence, "unreachable") || strings.Count(evidence, "pdu ") != 2 {
		t.Errorf("the history does not tell what each device said: %s", evidence)
	}
	r.expectRecovery()
	r.await("both outlets to be on", func() bool { return left.read() == agents.On && right.read() == agents.On })
}

func TestTakeoverWaitsUntilASlowBMCReadsOff(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.a.Host)
	r.a.Fence = r.redfish(redfishBMC(power, "")) + "power_timeout = 1\n"
	r.start()

	power.linger(agents.On)
	r.Lab.Isolate(r.a.Host)
	for _, stage := range []struct {
		shows agents.Power
		word  string
	}{{agents.On, `reads "On"`}, {agents.Changing, `reads "PoweringOff"`}, {agents.Unknown, `reads ""`}} {
		power.linger(stage.shows)
		r.awaitBlocked(stage.word)
		r.expectNoTakeover()
	}
	if slices.Contains(power.received(), agents.On) {
		t.Error("the power-on did not wait for the power to be off")
	}
	power.finish()
	r.expectTakeoverAfter(power)
}

func TestTakeoverWaitsWhileAnInstanceIsStopping(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.a.Host)
	r.a.Fence = r.ec2(power, func(request *http.Request) {
		if request.FormValue("Action") == "StopInstances" && (request.FormValue("Force") != "true" || request.FormValue("SkipOsShutdown") != "true") {
			t.Errorf("a stop was not forced: %v", request.Form)
		}
	}) + "power_timeout = 2\n"
	r.start()

	power.linger(agents.Changing)
	r.Lab.Isolate(r.a.Host) // it runs on, and can reach the BMC of b
	r.awaitBlocked(`reads "stopping"`)
	r.expectNoTakeover()
	power.finish()
	r.expectTakeoverAfter(power)
}

func TestSlowLoginIsOverBeforeTheVerdict(t *testing.T) {
	r := newRig(t, cluster.Options{Tolerance: 3 * time.Second})
	r.Settings = `check_interval = "1h"`
	r.start()

	r.a.BMC.SetLoginTime(2 * time.Second)
	crash := time.Now()
	r.a.Crash()
	r.expectTakeoverAfter(r.a.BMC)
	off, _ := r.a.BMC.PoweredOff(crash)
	verdict := r.awaitEvent("verdict").Time
	logins := slices.DeleteFunc(r.a.BMC.Logins(crash), func(l bmc.Login) bool { return l.Began.After(off) })
	if len(logins) != 1 || logins[0].Refused || !logins[0].Ended.Before(verdict) || !verdict.Before(off) {
		t.Fatalf("want one login, the verdict at %v, then the power off at %v; the logins are %+v", verdict, off, logins)
	}
	t.Logf("after the crash: login from %v to %v, verdict at %v, off at %v",
		logins[0].Began.Sub(crash), logins[0].Ended.Sub(crash), verdict.Sub(crash), off.Sub(crash))
}
