package e2e

import (
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestServicesStopAndResumeWhenAllLinksFail(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*rig, *lab.Host){
		"without carrier": func(_ *rig, h *lab.Host) { h.Unplug() },
		"silently":        func(r *rig, h *lab.Host) { r.Lab.Isolate(h) },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{})
			// The holder goes last, so that no majority ever misses it.
			for _, h := range []*lab.Host{r.Witness, r.b.Host, r.a.Host} {
				fail(r, h)
			}
			r.awaitStopped(r.a)
			r.awaitStatus(r.b, func(s cluster.Status) bool { return !s.Quorate })
			r.outlastTolerance()
			if holders := r.Lab.Holders(r.vip); len(holders) > 0 {
				t.Errorf("%s has the address with no majority", holders[0].Name)
			}
			r.Lab.Heal()
			r.awaitAnswer()
			r.awaitHealthy()
			r.outlastTolerance()
			r.expectNotFenced(r.Nodes...)
		})
	}
}

func TestTokenGrowsAcrossAPowerLossOfAllHosts(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"abw", "awb", "baw", "bwa", "wab", "wba"} {
		t.Run(order, func(t *testing.T) {
			r := start(t, setup{})
			for _, h := range r.Members() {
				h.PowerOff()
			}
			back := func(i int) { r.Members()[strings.IndexByte("abw", order[i])].PowerOn() }

			back(0)
			r.outlastTolerance()
			if holds := r.Lab.Holds(r.vip); len(holds) != 1 {
				t.Fatalf("one host alone took the address: %v", holds)
			}
			back(1)
			resumed := r.awaitAnswer()
			if resumed.Token <= r.first.Token {
				t.Errorf("the token went from %d to %d", r.first.Token, resumed.Token)
			}
			back(2)
			r.awaitHealthy()
			if now := r.awaitAnswer(); now.Server != resumed.Server {
				t.Errorf("the last host's return changed %+v into %+v", resumed.Server, now.Server)
			}
		})
	}
}
