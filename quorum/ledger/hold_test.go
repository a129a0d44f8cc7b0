package ledger

import (
	"errors"
	"slices"
	"testing"
)

func TestHeldServiceCannotBeClaimed(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.reject("b", r.claim("web", "b"))
	r.reject("a", r.claim("web", "a"))
}

func TestOneClaimCannotGrantAServiceTwice(t *testing.T) {
	r := newRig(t)
	claim := r.claim("web", "a")
	claim.Grants = append(claim.Grants, r.claim("web", "b").Grants...)
	r.reject("a", claim)
}

func TestClaimGrantsAllOrNothing(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	claim := r.claim("queue", "b")
	claim.Grants = append(claim.Grants, r.claim("web", "b").Grants...)
	r.reject("b", claim)
}

func TestVerdictAloneEndsNoHold(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.condemn("a")
	r.reject("b", r.claim("web", "b"))
}

func TestConfirmationAndClaimTakeOneEntry(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.condemn("a")
	r.accept("b", r.confirm("a"), r.claim("web", "b"))
	r.wantHolder("web", "b")
}

func TestVerdictEndsATokenOnlyHoldUnlessInMaintenance(t *testing.T) {
	r := newRig(t)
	r.run("queue", "a")
	r.accept("b", Maintain{On: true})
	r.condemn("a")
	r.wantHolder("queue", "a")
	r.accept("b", Maintain{})
	r.wantHolder("queue", "")
}

func TestShutdownAndExpulsionEndNoHold(t *testing.T) {
	r := newRig(t)
	token, incarnation := r.run("web", "a"), r.Member("a").Incarnation
	r.accept("b", Expel{Target: "a", Incarnation: incarnation, Service: "web", Token: token, Reason: "stuck"})
	r.accept("a", Leave{Incarnation: incarnation, To: Left})
	r.wantHolder("web", "a")
}

func TestOnlyTheHolderReleasesAndOnlyItsPresentToken(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	release := r.release("web")
	r.reject("b", release)
	r.accept("a", release)
	r.run("web", "a")
	r.reject("a", release)
}

func TestJoinEndsAllHoldsButThoseKept(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.run("db", "a")
	join := r.join("a")
	join.Kept = []string{"db"}
	r.accept("a", join)
	r.wantHolder("web", "")
	r.wantHolder("db", "a")
}

func TestRepeatedJoinEndsNoLaterHold(t *testing.T) {
	r := newRig(t)
	join := r.join("a")
	r.accept("a", join)
	r.run("web", "a")
	r.reject("a", join)
}

func TestSupersededClaimIsRejected(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"by a new incarnation": func(r *rig) { r.accept("a", r.join("a")) },
		"by a later grant":     func(r *rig) { r.run("web", "b"); r.accept("b", r.release("web")) },
		"by an order":          func(r *rig) { r.accept("b", Run{Services: []string{"web"}, Mode: Stop}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			claim := r.claim("web", "a")
			meanwhile(r)
			r.reject("a", claim)
		})
	}
}

func TestClaimForANodeInBadStandingIsRejected(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"condemned": func(r *rig) { r.condemn("a") },
		"fenced":    func(r *rig) { r.condemn("a"); r.accept("b", r.confirm("a")) },
		"expelled":  func(r *rig) { r.accept("b", Fence{Target: "a"}) },
		"leaving":   func(r *rig) { r.accept("a", Leave{Incarnation: r.Member("a").Incarnation, To: Leaving}) },
		"removed":   func(r *rig) { r.accept("b", r.members("b", "w")) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			spoil(r)
			r.reject("b", r.claim("web", "a"))
			r.accept("b", r.claim("web", "b"))
		})
	}
}

func TestWitnessNeitherJoinsNorHolds(t *testing.T) {
	r := newRig(t)
	r.reject("w", r.join("w"))
	r.reject("w", r.claim("web", "w"))
}

func TestClaimWaitsUntilEveryNodeHasLookedAgain(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"after a new definition": func(r *rig) { r.accept("a", r.configure(func(c *Config) { c.Services[3].Digest = "2" })) },
		"after maintenance":      func(r *rig) { r.accept("a", Maintain{On: true}); r.accept("a", Maintain{}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			change(r)
			for _, node := range []string{"a", "b"} {
				r.reject("a", r.claim("web", "a"))
				r.accept(node, Probed{Incarnation: r.Member(node).Incarnation, Index: r.Index})
			}
			r.accept("a", r.claim("web", "a"))
		})
	}
}

func TestStrayCopyThatWillNotStopBlocksTheClaimUntilItIsFenced(t *testing.T) {
	r := newRig(t)
	r.accept("a", Expel{Target: "a", Incarnation: r.Member("a").Incarnation, Service: "web", Reason: "stuck"})
	r.condemn("a")
	r.reject("b", r.claim("web", "b"))
	r.accept("b", r.confirm("a"), r.claim("web", "b"))
}

func TestRemovedServiceStaysHeldUntilReleased(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.accept("a", r.configure(func(c *Config) { c.Services = nil }))
	r.wantHolder("web", "a")
	if r.accept("a", r.release("web")); len(r.Services) > 0 {
		t.Errorf("%d services are left", len(r.Services))
	}
}

func TestTokensGrowAlsoWhenAServiceIsRemovedAndAddedAgain(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	first := r.Service("web").Hold.Token
	r.accept("a", r.release("web"))
	r.accept("a", r.configure(func(c *Config) { c.Services = nil }))
	r.accept("a", r.configure(func(c *Config) { c.Services = configOf().Services }))
	r.accept("a", r.join("a"))
	r.accept("b", r.join("b"))
	if r.run("web", "b"); r.Service("web").Hold.Token <= first {
		t.Errorf("token %d follows %d", r.Service("web").Hold.Token, first)
	}
}

func TestClaimFromOutsideTheInSyncSetIsRejected(t *testing.T) {
	r := newRig(t, "a", "b", "c")
	r.run("db", "a", "b")
	r.accept("a", r.release("db"))
	r.reject("c", r.claim("db", "c"))
	r.accept("b", r.claim("db", "b"))
}

func TestFirstHolderIsTheOnlyCurrentCopy(t *testing.T) {
	r := newRig(t)
	r.accept("a", r.claim("db", "a"))
	r.accept("a", r.release("db"))
	r.reject("b", r.claim("db", "b"))
}

func TestOnlyTheUncondemnedHolderChangesThePresentInSyncSet(t *testing.T) {
	r := newRig(t)
	r.run("db", "a")
	late := r.sync("db", "b")
	r.reject("b", late)
	r.accept("a", r.sync("db"))
	r.reject("a", late)
	r.accept("a", r.sync("db", "b"))
	r.condemn("a")
	r.reject("a", r.sync("db"))
}

func TestStandbyThatWasMerelyCloseIsNotCurrentOnceReplicationIsSynchronous(t *testing.T) {
	r := newRig(t)
	r.run("async", "a", "b")
	r.accept("a", r.release("async"))
	r.accept("a", r.configure(func(c *Config) { c.Services[0].Lossy = false }))
	r.reject("b", r.claim("async", "b"))
	if r.run("async", "a"); !slices.Equal(r.Service("async").InSync, []string{"a"}) {
		t.Errorf("in sync: %v", r.Service("async").InSync)
	}
}

func TestOperatorPromotesAStaleCopyOnlyOnceTheHoldHasEnded(t *testing.T) {
	r := newRig(t)
	promote := Promote{Service: "db", Node: "b", Token: r.run("db", "a")}
	copied := Copied{Service: "db", Incarnation: r.Member("b").Incarnation, Digest: "1"}
	r.accept("b", copied)
	r.reject("b", promote)
	r.accept("a", r.release("db"))
	r.reject("b", Promote{Service: "db", Node: "b"})
	r.accept("b", promote)
	r.reject("a", r.claim("db", "a"))
	r.accept("b", r.claim("db", "b"))
}

func TestOrderIsCarriedOutAtMostOnce(t *testing.T) {
	r := newRig(t)
	order := r.command("a", Fence{Target: "b"})
	r.reject("a", Drain{Node: "x"})
	if err := r.Apply(r.Index+1, order); !errors.Is(err, ErrConcurrent) {
		t.Errorf("an order whose number was used ended with %v", err)
	}
	order.Order = 0
	if err := r.Apply(r.Index+1, order); err == nil || r.Member("b").Expelled() {
		t.Error("an order without a number was carried out")
	}
}

func TestMaintenanceOfARemovedServiceCanBeEnded(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.accept("a", Maintain{Services: []string{"web"}, On: true})
	r.Service("web").Retired = true
	r.accept("a", Maintain{Services: []string{"web"}})
	r.reject("a", Maintain{Services: []string{"web"}, On: true})
}
