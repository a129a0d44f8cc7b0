package e2e

import (
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestClientNoticesNothing(t *testing.T) {
	t.Parallel()
	// These cases must finish inside the tolerance, also on a busy machine.
	roomy := setup{tolerance: 3 * time.Second}
	for name, tc := range map[string]struct {
		setup
		fault func(*rig)
	}{
		"pause just under the tolerance": {roomy, func(r *rig) {
			r.a.Freeze()
			time.Sleep(r.tolerance * 9 / 10)
			r.a.Thaw()
		}},
		"holder's daemon killed":     {roomy, func(r *rig) { r.must(r.a.Restart(cluster.Daemon)) }},
		"standby's daemon killed":    {setup{}, func(r *rig) { r.must(r.b.Restart(cluster.Daemon)) }},
		"witness's daemon killed":    {setup{}, func(r *rig) { r.must(r.Witness.Restart(cluster.WitnessDaemon)) }},
		"link between the nodes cut": {setup{}, func(r *rig) { r.Lab.Cut(r.a.Host, r.b.Host) }},
		"one of two links cut": {setup{links: 2}, func(r *rig) {
			r.Lab.Split([]*lab.Host{r.a.Host}, []*lab.Host{r.b.Host, r.Witness}, lab.LAN)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, tc.setup)
			tc.fault(r)
			r.outlastTolerance()
			r.Lab.Heal()
			r.awaitHealthy()
			r.expectUndisturbed()
		})
	}
}

func TestLostMemberIsReportedAndCostsTheClientNothing(t *testing.T) {
	t.Parallel()
	for name, member := range map[string]int{"standby": 1, "witness": 2} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{})
			lost := r.Members()[member]
			lost.Crash()
			r.awaitStatus(r.a, func(s cluster.Status) bool {
				return s.Quorate && s.Members[lost.Name].State == "lost" && !s.Survives
			})
			r.outlastTolerance()
			lost.PowerOff()
			lost.PowerOn()
			r.awaitHealthy()
			r.expectUndisturbed()
		})
	}
}
