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
			power := cordOf(r.A.Host)
			r.A.Fence = wire(r, power)
			r.start()
			r.Lab.Isolate(r.A.Host)
			moved := r.expectTakeoverAfter(power)
			r.expectRecovery()
			r.ExpectSteadySince(moved)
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
	r.A.Fence = entry("fence_ipmilan", "ip", r.A.BMC.Addr().String(), "lanplus", "1", "cipher", "3", "power_wait", "0",
		"username", bmc.Username, "password_file", cluster.PasswordFile)
	r.start()
	r.A.Freeze()
	r.expectTakeoverAfter(r.A.BMC)
	r.expectRecovery()
}

// The BMC shares its server's power, and the server has two supplies.
func TestSecondLevelCutsBothOutletsWhenTheBMCIsDead(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := &supply{host: r.A.Host}
	left, right := power.cord(), power.cord()
	r.A.Fence += "level = 1\nlogin_timeout = 1\n" + r.pdu(left) + "level = 2\n" + r.pdu(right) + "level = 2\n"
	r.start()

	r.A.BMC.SetReachable(false)
	right.linger(agents.On)
	r.Lab.Isolate(r.A.Host)
	r.await("both outlets to be told", func() bool { return left.commanded() && right.commanded() })
	r.OutlastTolerance()
	r.ExpectNoTakeover()

	right.finish()
	r.expectTakeoverAfter(power)
	if evidence := r.AwaitEvent(r.B, "fenced", "a", "").Text; !strings.Contains(evidence, "unreachable") || strings.Count(evidence, "pdu ") != 2 {
		t.Errorf("the history does not tell what each device said: %s", evidence)
	}
	r.expectRecovery()
	r.await("both outlets to be on", func() bool { return left.read() == agents.On && right.read() == agents.On })
}

func TestTakeoverWaitsUntilASlowBMCReadsOff(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.A.Host)
	r.A.Fence = r.redfish(redfishBMC(power, "")) + "power_timeout = 1\n"
	r.start()

	power.linger(agents.On)
	r.Lab.Isolate(r.A.Host)
	for _, stage := range []struct {
		shows agents.Power
		word  string
	}{{agents.On, `reads "On"`}, {agents.Changing, `reads "PoweringOff"`}, {agents.Unknown, `reads ""`}} {
		power.linger(stage.shows)
		r.awaitBlocked(stage.word)
		r.ExpectNoTakeover()
	}
	if slices.Contains(power.received(), agents.On) {
		t.Error("the power-on did not wait for the power to be off")
	}
	power.finish()
	r.expectTakeoverAfter(power)
}

func TestTakeoverWaitsWhileAnInstanceIsStopping(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.A.Host)
	r.A.Fence = r.ec2(power, func(request *http.Request) {
		if request.FormValue("Action") == "StopInstances" && (request.FormValue("Force") != "true" || request.FormValue("SkipOsShutdown") != "true") {
			t.Errorf("a stop was not forced: %v", request.Form)
		}
	}) + "power_timeout = 2\n"
	r.start()

	power.linger(agents.Changing)
	r.Lab.Isolate(r.A.Host) // it runs on, and can reach the BMC of b
	r.awaitBlocked(`reads "stopping"`)
	r.ExpectNoTakeover()
	power.finish()
	r.expectTakeoverAfter(power)
}

func TestSlowLoginIsOverBeforeTheVerdict(t *testing.T) {
	r := newRig(t, cluster.Options{Tolerance: 3 * time.Second})
	r.Settings = `check_interval = "1h"`
	r.start()

	r.A.BMC.SetLoginTime(2 * time.Second)
	crash := time.Now()
	r.A.Crash()
	r.expectTakeoverAfter(r.A.BMC)
	off, _ := r.A.BMC.PoweredOff(crash)
	verdict := r.AwaitEvent(r.B, "verdict", "a", "").Time
	logins := slices.DeleteFunc(r.A.BMC.Logins(crash), func(l bmc.Login) bool { return l.Began.After(off) })
	if len(logins) != 1 || logins[0].Refused || !logins[0].Ended.Before(verdict) || !verdict.Before(off) {
		t.Fatalf("want one login, the verdict at %v, then the power off at %v; the logins are %+v", verdict, off, logins)
	}
	t.Logf("after the crash: login from %v to %v, verdict at %v, off at %v",
		logins[0].Began.Sub(crash), logins[0].Ended.Sub(crash), verdict.Sub(crash), off.Sub(crash))
}
