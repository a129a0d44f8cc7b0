package fencing

import (
	"os"
	"strings"
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

const (
	ownUUID         = "4c4c4544-0042-3510-8054-b4c04f4e3732"
	ownUUIDSwapped  = "44454C4C-4200-1035-8054-B4C04F4E3732"
	otherUUID       = "4c4c4544-0051-3010-8038-c7c04f595031"
	placeholderUUID = "03000200-0400-0500-0006-000700080009"
)

func TestChangedPasswordShowsInStatusUntilItIsCorrected(t *testing.T) {
	r := newRig(t, cluster.Options{})
	r.Settings = `check_interval = "1s"`
	r.start()

	r.Must(r.A.BMC.SetPassword(r.Ctx(), "changed"))
	r.awaitWarning("rejected the credentials")
	r.AwaitStatus(r.B, func(s cluster.Status) bool { return !s.Survives })

	r.Must(r.B.WriteFile(cluster.PasswordFile, "changed\n", 0o600))
	r.AwaitHealthy()
	r.ExpectSteadySince(r.First)
	r.ExpectNotFenced(r.Nodes...)
}

// bystander is the power of a machine that is no member.
func (r *rig) bystander() *cord {
	return cordOf(labtest.AddHost(r.T, r.Lab, lab.HostSpec{Name: "bystander", Networks: []lab.Network{lab.LAN}}))
}

func TestDeviceOfAnotherMachineIsFlaggedAndConfirmsNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		wire    func(*rig, *cord) string
		warning string
	}{
		"other UUID":     {func(r *rig, c *cord) string { return r.redfish(redfishBMC(c, otherUUID)) }, "controls another machine"},
		"other instance": {func(r *rig, c *cord) string { return r.ec2(c, nil) }, "controls another machine"},
		"reads off": {func(r *rig, c *cord) string {
			c.switchByHand(agents.Off)
			return r.pdu(c)
		}, "reads off while a is alive"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cluster.Options{})
			r.Must(r.A.SetIdentity(ownUUID, "i-0fedcba9876543210"))
			wrong := r.bystander()
			r.A.Fence = test.wire(r, wrong)
			r.launch()
			r.awaitWarning(test.warning)

			r.A.Crash()
			r.AwaitEvent(r.B, "fence-failed", "a", "")
			r.awaitBlocked(test.warning)
			r.OutlastTolerance()
			r.ExpectNoTakeover()
			if wrong.commanded() {
				t.Errorf("the other machine was told %v", wrong.received())
			}
		})
	}
}

// No check can tell that an outlet feeds some other machine that is on.
func TestTrialFenceFlagsAnOutletThatLeavesItsNodeAlive(t *testing.T) {
	r := newRig(t, cluster.Options{})
	r.A.Fence = r.pdu(r.bystander())
	r.start()
	if _, err := r.B.Picket(r.Ctx(), "fence", "--yes", "a"); err == nil || !strings.Contains(err.Error(), "other machine") {
		t.Fatalf("picket fence ended with %v", err)
	}
	r.awaitWarning("reads off while a is alive")
	if history := r.Picket(r.B, "history", "--json"); strings.Contains(history, `"fenced"`) {
		t.Errorf("a counts as fenced:\n%s", history)
	}
}

func TestIdentitiesThatContradictNothingBlockNothing(t *testing.T) {
	t.Parallel()
	for name, ids := range map[string]struct{ a, b, device string }{
		"other byte order":      {a: ownUUID, device: ownUUIDSwapped},
		"node has none":         {device: otherUUID},
		"device has none":       {a: ownUUID},
		"placeholder":           {a: placeholderUUID, device: otherUUID},
		"boards share one UUID": {a: ownUUID, b: ownUUID, device: otherUUID},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cluster.Options{})
			r.Must(r.A.SetIdentity(ids.a, "Default string"))
			r.Must(r.B.SetIdentity(ids.b, "Default string"))
			power := cordOf(r.A.Host)
			r.A.Fence = r.redfish(redfishBMC(power, ids.device))
			r.start()
			r.A.Crash()
			r.expectTakeoverAfter(power)
		})
	}
}

func TestNodeFencedTooOftenStaysOffAndRaisesAnAlert(t *testing.T) {
	const heard = cluster.ConfigDir + "/alerts"
	r := newRig(t, cluster.Options{})
	r.Settings = "max_fences = 2"
	r.Services += `[[alert]]
command = ["/bin/sh", "-c", 'echo "$PICKET_KIND $PICKET_NODE $PICKET_DETAIL" >>` + heard + `']
`
	r.start()

	r.A.Crash()
	r.expectTakeoverAfter(r.A.BMC)
	r.expectRecovery()
	r.Picket(r.B, "move", "web", "a")
	r.AwaitAnswer(r.A.Host)

	r.A.Crash()
	r.AwaitAnswer(r.B.Host)
	r.await("the alert", func() bool {
		alerts, _ := os.ReadFile(r.B.Path(heard)) // missing until the first
		return strings.Contains(string(alerts), "left-off a it was fenced 2 times")
	})
	r.OutlastTolerance()
	if commands := r.A.BMC.Commands(); r.A.Powered() || len(commands) != 3 {
		t.Fatalf("a did not stay off: %+v", commands)
	}

	r.A.PowerOn()
	r.Picket(r.B, "clear", "a")
	r.AwaitHealthy()
}
