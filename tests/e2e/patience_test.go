package e2e

import (
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
)

func TestClientNoticesNothing(t *testing.T) {
	t.Parallel()
	// These cases must finish inside the tolerance, also on a busy machine.
	roomy := setup{Tolerance: 3 * time.Second}
	for name, tc := range map[string]struct {
		setup setup
		fault func(*rig)
	}{
		"pause just under the tolerance": {roomy, func(r *rig) {
			r.A.Freeze()
			time.Sleep(r.Tolerance * 9 / 10)
			r.A.Thaw()
		}},
		"holder's daemon killed":     {roomy, func(r *rig) { r.Must(r.A.Restart(cluster.Daemon)) }},
		"standby's daemon killed":    {setup{}, func(r *rig) { r.Must(r.B.Restart(cluster.Daemon)) }},
		"witness's daemon killed":    {setup{}, func(r *rig) { r.Must(r.Witness.Restart(cluster.WitnessDaemon)) }},
		"link between the nodes cut": {setup{}, func(r *rig) { r.Lab.Cut(r.A.Host, r.B.Host) }},
		"one of two links cut": {setup{Links: 2}, func(r *rig) {
			r.Lab.Split([]*lab.Host{r.A.Host}, []*lab.Host{r.B.Host, r.Witness}, lab.LAN)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := clustertest.Start(t, tc.setup)
			tc.fault(r)
			r.OutlastTolerance()
			r.Lab.Heal()
			r.AwaitHealthy()
			r.ExpectUndisturbed()
		})
	}
}

func TestLostMemberIsReportedAndCostsTheClientNothing(t *testing.T) {
	t.Parallel()
	for name, member := range map[string]int{"standby": 1, "witness": 2} {
		t.Run(name, func(t *testing.T) {
			r := clustertest.Start(t, setup{})
			lost := r.Members()[member]
			lost.Crash()
			r.AwaitStatus(r.A, func(s cluster.Status) bool {
				return s.Quorate && s.Members[lost.Name].State == "lost" && !s.Survives
			})
			r.OutlastTolerance()
			lost.PowerOff()
			lost.PowerOn()
			r.AwaitHealthy()
			r.ExpectUndisturbed()
		})
	}
}
