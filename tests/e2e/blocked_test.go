package e2e

import (
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
)

// bmcFaults can each be set and cleared. Status must then name the cause.
var bmcFaults = map[string]struct {
	set   func(r *rig, broken bool)
	cause string
}{
	"unreachable": {func(r *rig, broken bool) { r.A.BMC.SetReachable(!broken) }, "unreachable"},
	"stuck on":    {func(r *rig, broken bool) { r.A.BMC.SetStuckOn(broken) }, "still reads"},
	"wrong password": {func(r *rig, broken bool) {
		password := bmc.Password
		if broken {
			password = "changed"
		}
		r.Must(r.A.BMC.SetPassword(r.Ctx(), password))
	}, "password"},
}

// forEachBlockedTakeover crashes a behind each kind of broken BMC, checks that
// nothing is taken over and that status says why, and then calls unblock.
func forEachBlockedTakeover(t *testing.T, unblock func(r *rig, repair func())) {
	t.Parallel()
	for name, fault := range bmcFaults {
		t.Run(name, func(t *testing.T) {
			r := clustertest.Start(t, setup{Fence: "login_timeout = \"1s\"\npower_timeout = \"1s\"\n"})
			fault.set(r, true)
			r.A.Crash()
			r.AwaitStatus(r.B, func(s cluster.Status) bool {
				web := s.Services["web"]
				return web.State == "blocked" && strings.Contains(web.Reason, fault.cause)
			})
			r.OutlastTolerance()
			r.ExpectNoTakeover()
			expectHistory(r, "verdict", "fence-failed")
			if said := r.B.Log() + r.Picket(r.B, "history"); strings.Contains(said, bmc.Password) {
				t.Error("the password is in the log or the history")
			}
			unblock(r, func() { fault.set(r, false) })
		})
	}
}

func TestTakeoverWaitsUntilTheBMCWorks(t *testing.T) {
	forEachBlockedTakeover(t, func(r *rig, repair func()) {
		repair()
		r.ExpectFencedTakeover()
	})
}

func TestTakeoverWaitsUntilAnOperatorAttests(t *testing.T) {
	forEachBlockedTakeover(t, func(r *rig, _ func()) {
		if _, err := r.B.Picket(r.Ctx(), "attest-off", "a"); err == nil {
			r.Error("attest-off went ahead with no answer to its question")
		}
		r.Picket(r.B, "attest-off", "--yes", "a")
		r.ExpectMoved()
	})
}
