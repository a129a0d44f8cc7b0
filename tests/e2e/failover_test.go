package e2e

import (
	"slices"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestPowerIsOffBeforeTheAddressMoves(t *testing.T) {
	t.Parallel()
	crash := func(r *rig) { r.a.Crash() }
	for name, tc := range map[string]struct {
		setup
		fault func(*rig)
	}{
		"crash":           {setup{}, crash},
		"crash with IPv6": {setup{ipv6: true}, crash},
		"partition":       {setup{}, func(r *rig) { r.Lab.Isolate(r.a.Host) }},
		"long freeze":     {setup{}, func(r *rig) { r.a.Freeze() }},
		"client still reaches both": {setup{}, func(r *rig) {
			r.Lab.Split([]*lab.Host{r.a.Host}, []*lab.Host{r.b.Host, r.Witness})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, tc.setup)
			tc.fault(r)
			r.expectFencedTakeover()
			r.expectHistory("verdict", "fenced", "granted")

			// The old node is powered on, and comes back as a standby.
			r.Lab.Heal()
			r.awaitHealthy()
			r.awaitAnswer()
			if servers := r.probe.Since(r.first.At).Servers(); len(servers) != 2 {
				t.Errorf("the service should have moved once, but the client saw %+v", servers)
			}
			if commands := r.a.BMC.Commands(); len(commands) != 2 || !commands[1].On {
				t.Errorf("want one off and one on, but the BMC of a recorded %+v", commands)
			}
		})
	}
}

func TestRejoinedNodeCanTakeOverInItsTurn(t *testing.T) {
	r := start(t, setup{})
	r.a.Crash()
	second := r.awaitAnswer(r.b.Host)
	r.awaitHealthy()
	r.b.Crash()
	if third := r.awaitAnswer(r.a.Host); third.Token <= second.Token {
		t.Errorf("the token went from %d to %d", second.Token, third.Token)
	}
	if _, ok := r.b.BMC.PoweredOff(second.At); !ok {
		t.Error("b was not fenced")
	}
}

// expectHistory checks that b's history has these kinds of event, in this order.
func (r *rig) expectHistory(kinds ...string) {
	r.Helper()
	history, err := r.b.History(r.ctx())
	r.must(err)
	rest := history
	for _, kind := range kinds {
		i := slices.IndexFunc(rest, func(e cluster.Event) bool { return e.Kind == kind })
		if i < 0 {
			r.Fatalf("want %v in that order, but the history is %+v", kinds, history)
		}
		rest = rest[i+1:]
	}
}
