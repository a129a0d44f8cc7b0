package fencing

import (
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

// outliveAFence has a rejoin after an attempt at its power has failed, and give web up.
func (r *rig) outliveAFence() {
	r.Helper()
	r.Lab.Isolate(r.A.Host)
	r.AwaitEvent(r.B, "fence-failed", "a", "")
	r.Lab.Heal()
	// A move to a is refused until the last attempt has ended.
	for _, to := range []*cluster.Node{r.B, r.A, r.B} {
		r.Wait(func() error {
			_, err := r.B.Picket(r.Ctx(), "move", "web", to.Name)
			return err
		})
	}
}

func TestIdleNodeThatALatePowerOffHitsIsPoweredOnAgain(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.A.Host)
	r.A.Fence = r.redfish(redfishBMC(power, "")) + "power_timeout = 1\n"
	r.start()
	power.linger(agents.On)
	r.outliveAFence()
	serving := r.AwaitAnswer(r.B.Host)

	power.finish()
	r.AwaitEvent(r.B, "note", "a", "carried out an earlier power-off late")
	r.expectRecovery()
	r.ExpectSteadySince(serving)
}

func TestIdleNodeStaysOffIfItsFailedFenceSentNoCommand(t *testing.T) {
	r := newRig(t, cluster.Options{})
	r.A.Fence += "login_timeout = 1\n"
	r.start()
	r.A.BMC.SetReachable(false)
	r.outliveAFence()
	r.A.BMC.SetReachable(true)

	r.A.PowerOff()
	r.AwaitStatus(r.B, func(s cluster.Status) bool { return s.Members["a"].State == "lost" })
	r.OutlastTolerance()
	r.OutlastTolerance()
	r.ExpectNotFenced(r.Nodes...)
}
