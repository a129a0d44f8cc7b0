package e2e

import (
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
)

func TestServicesStopAndResumeWhenAllLinksFail(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*rig, *lab.Host){
		"without carrier": func(_ *rig, h *lab.Host) { h.Unplug() },
		"silently":        func(r *rig, h *lab.Host) { r.Lab.Isolate(h) },
	} {
		t.Run(name, func(t *testing.T) {
			r := clustertest.Start(t, setup{})
			// The holder goes last, so that no majority ever misses it.
			for _, h := range []*lab.Host{r.Witness, r.B.Host, r.A.Host} {
				fail(r, h)
			}
			r.AwaitStopped(r.A)
			r.AwaitStatus(r.B, func(s cluster.Status) bool { return !s.Quorate })
			r.OutlastTolerance()
			if holders := r.Lab.Holders(r.VIP); len(holders) > 0 {
				t.Errorf("%s has the address with no majority", holders[0].Name)
			}
			r.Lab.Heal()
			r.AwaitAnswer()
			r.AwaitHealthy()
			r.OutlastTolerance()
			r.ExpectNotFenced(r.Nodes...)
		})
	}
}

func TestTokenGrowsAcrossAPowerLossOfAllHosts(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"abw", "awb", "baw", "bwa", "wab", "wba"} {
		t.Run(order, func(t *testing.T) {
			r := clustertest.Start(t, setup{})
			for _, h := range r.Members() {
				h.PowerOff()
			}
			back := func(i int) { r.Members()[strings.IndexByte("abw", order[i])].PowerOn() }

			back(0)
			r.OutlastTolerance()
			r.ExpectNoTakeover()
			back(1)
			resumed := r.AwaitAnswer()
			if resumed.Token <= r.First.Token {
				t.Errorf("the token went from %d to %d", r.First.Token, resumed.Token)
			}
			back(2)
			r.AwaitHealthy()
			if now := r.AwaitAnswer(); now.Server != resumed.Server {
				t.Errorf("the last host's return changed %+v into %+v", resumed.Server, now.Server)
			}
		})
	}
}
