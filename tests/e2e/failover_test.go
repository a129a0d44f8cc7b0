package e2e

import (
	"slices"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
)

func TestPowerIsOffBeforeTheAddressMoves(t *testing.T) {
	t.Parallel()
	crash := func(r *rig) { r.A.Crash() }
	for name, tc := range map[string]struct {
		setup setup
		fault func(*rig)
	}{
		"crash":           {setup{}, crash},
		"crash with IPv6": {setup{IPv6: true}, crash},
		"partition":       {setup{}, func(r *rig) { r.Lab.Isolate(r.A.Host) }},
		"long freeze":     {setup{}, func(r *rig) { r.A.Freeze() }},
		"client still reaches both": {setup{}, func(r *rig) {
			r.Lab.Split([]*lab.Host{r.A.Host}, []*lab.Host{r.B.Host, r.Witness})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := clustertest.Start(t, tc.setup)
			tc.fault(r)
			r.ExpectFencedTakeover()
			expectHistory(r, "verdict", "fenced", "granted")

			// The old node is powered on, and comes back as a standby.
			r.Lab.Heal()
			r.AwaitHealthy()
			r.AwaitAnswer()
			if servers := r.Probe.Since(r.First.At).Servers(); len(servers) != 2 {
				t.Errorf("the service should have moved once, but the client saw %+v", servers)
			}
			if commands := r.A.BMC.Commands(); len(commands) != 2 || !commands[1].On {
				t.Errorf("want one off and one on, but the BMC of a recorded %+v", commands)
			}
		})
	}
}

func TestRejoinedNodeCanTakeOverInItsTurn(t *testing.T) {
	r := clustertest.Start(t, setup{})
	r.A.Crash()
	second := r.AwaitAnswer(r.B.Host)
	r.AwaitHealthy()
	r.B.Crash()
	if third := r.AwaitAnswer(r.A.Host); third.Token <= second.Token {
		t.Errorf("the token went from %d to %d", second.Token, third.Token)
	}
	if _, ok := r.B.BMC.PoweredOff(second.At); !ok {
		t.Error("b was not fenced")
	}
}

// expectHistory checks that b's history has these kinds of event, in this order.
func expectHistory(r *rig, kinds ...string) {
	r.Helper()
	history, err := r.B.History(r.Ctx())
	r.Must(err)
	rest := history
	for _, kind := range kinds {
		i := slices.IndexFunc(rest, func(e cluster.Event) bool { return e.Kind == kind })
		if i < 0 {
			r.Fatalf("want %v in that order, but the history is %+v", kinds, history)
		}
		rest = rest[i+1:]
	}
}
