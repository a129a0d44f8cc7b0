package ledger

import (
	"testing"
	"time"
)

func TestVerdictNeedsStandingAccusationsOfAMajority(t *testing.T) {
	for _, names := range [][]string{{"a", "b", "w"}, {"a", "b", "c", "w"}, {"a", "b", "c", "d", "w"}} {
		r := newRig(t, names...)
		for i, voter := range names[1:] {
			r.accept(voter, r.accuse(voter, "a"))
			r.wantCondemned("a", 2*(i+1) > len(names))
		}
	}
}

func TestOneVoterCountsOnce(t *testing.T) {
	r := newRig(t)
	r.accept("b", r.accuse("b", "a"))
	r.accept("b", r.accuse("b", "a"))
	r.wantCondemned("a", false)
}

func TestNobodyAccusesItselfOrAWitness(t *testing.T) {
	r := newRig(t)
	r.reject("a", r.accuse("a", "a"))
	r.reject("a", r.accuse("a", "w"))
}

func TestCommandOfAStrangerIsRejected(t *testing.T) {
	r := newRig(t)
	r.reject("x", r.accuse("x", "a"))
}

func TestRetractedAccusationDoesNotCount(t *testing.T) {
	r := newRig(t)
	r.accept("b", r.accuse("b", "a"))
	r.accept("b", Retract{Target: "a", Number: 2})
	r.accept("w", r.accuse("w", "a"))
	r.wantCondemned("a", false)
}

func TestAccusationNoNewerThanTheLastWordIsIgnored(t *testing.T) {
	r := newRig(t)
	late := r.accuse("b", "a")
	r.accept("b", Retract{Target: "a", Number: 2})
	r.reject("b", late)
	late.Number = 2
	r.reject("b", late)
}

func TestRetractionNoNewerThanTheLastWordIsIgnored(t *testing.T) {
	r := newRig(t)
	r.accept("b", Accuse{Target: "a", Incarnation: r.Member("a").Incarnation, Number: 3})
	r.reject("b", Retract{Target: "a", Number: 2})
	r.reject("b", Retract{Target: "a", Number: 3})
}

func TestRetractionDoesNotUndoAVerdict(t *testing.T) {
	r := newRig(t)
	r.condemn("a")
	r.accept("b", Retract{Target: "a", Number: 2})
	r.wantCondemned("a", true)
}

func TestAccusationOfAnEarlierIncarnationDoesNotCount(t *testing.T) {
	r := newRig(t)
	late := r.accuse("b", "a")
	r.accept("a", r.join("a"))
	r.accept("b", late)
	r.accept("w", r.accuse("w", "a"))
	r.wantCondemned("a", false)
}

func TestJoinEndsTheVerdictAndItsAccusationsButKeepsTheirNumbers(t *testing.T) {
	r := newRig(t)
	r.condemn("a")
	r.accept("a", r.join("a"))
	r.wantCondemned("a", false)
	r.reject("b", Accuse{Target: "a", Incarnation: r.Member("a").Incarnation, Number: 1})
}

func TestOnlyANodeThatHoldsSomethingIsFenced(t *testing.T) {
	r := newRig(t, "a", "b", "c", "d", "w")
	r.run("web", "a")
	r.condemn("a")
	r.condemn("b")
	if a, b := r.Member("a"), r.Member("b"); !r.PowerWanted(a) || b.Switching() {
		t.Errorf("the holder's power: %+v; the standby's: %+v", a.Power, b.Power)
	}
}

func TestConfirmationNamesTheVerdictInForce(t *testing.T) {
	r := newRig(t)
	r.reject("b", r.confirm("a"))
	r.condemn("a")
	late := r.confirm("a")
	r.accept("a", r.join("a"))
	r.run("web", "a")
	r.reject("b", late)
	r.condemn("a")
	r.reject("b", late)
	r.accept("b", r.confirm("a"))
	r.reject("b", r.confirm("a"))
}

func TestAttestationNeedsAVerdict(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.reject("b", Attest{Target: "a"})
	r.condemn("a")
	r.reject("b", Attest{Target: "a", Verdict: 1})
	r.accept("b", Attest{Target: "a", Verdict: r.Member("a").Verdict.Number})
	r.wantHolder("web", "")
}

func TestRejoinedNodeIsNotFencedForTheOldVerdict(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.condemn("a")
	r.accept("a", r.join("a"))
	if r.PowerWanted(r.Member("a")) {
		t.Error("its power is still to be cut")
	}
}

func TestNodeGetsNoClaimWhileItsPowerMayBeSwitched(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.condemn("a")
	r.accept("a", r.join("a"))
	r.reject("a", r.claim("web", "a"))
	r.accept("b", r.endTurn("a"))
	r.accept("a", r.claim("web", "a"))
}

func TestFailedFenceGoesRoundTheNodesForEver(t *testing.T) {
	r := newRig(t, "a", "b", "c", "w")
	r.run("web", "a")
	r.condemn("a")
	for turn := range 100 {
		executor := []string{"b", "c"}[turn%2]
		if got := r.Member("a").Power.Executor; got != executor {
			t.Fatalf("turn %d falls to %q", turn, got)
		}
		end := r.endTurn("a")
		r.accept(executor, end)
		r.reject(executor, end)
	}
	r.wantHolder("web", "a")
}

func TestCondemnedExecutorIsReplaced(t *testing.T) {
	r := newRig(t, "a", "b", "c", "d", "w")
	r.run("web", "a")
	r.condemn("a")
	r.condemn("b")
	if got := r.Member("a").Power.Executor; got != "c" {
		t.Errorf("the fence falls to %q", got)
	}
}

func TestPowerOnFollowsAFenceAndIsGivenUpInTheEnd(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.condemn("a")
	r.accept("b", r.confirm("a"))
	for range powerOnTurns {
		if a := r.Member("a"); !a.Power.On || !r.PowerWanted(a) {
			t.Fatalf("its power: %+v", a.Power)
		}
		r.accept("b", r.endTurn("a"))
	}
	if r.Member("a").Switching() {
		t.Error("the attempts go on")
	}
}

func TestOperatorsFenceTakesNoWordOfTheSameBoot(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.accept("b", Fence{Target: "a"})
	r.reject("a", r.release("web"))
	r.reject("a", r.join("a"))
	rebooted := r.join("a")
	rebooted.Boot++
	r.accept("a", rebooted)
}

func TestExpulsionNamesThePresentHoldAndIncarnation(t *testing.T) {
	r := newRig(t)
	expel := Expel{Target: "a", Incarnation: r.Member("a").Incarnation, Service: "web", Token: r.run("web", "a"), Reason: "stuck"}
	r.accept("a", r.release("web"))
	r.reject("b", expel)
	r.accept("a", r.join("a"))
	expel.Token = r.run("web", "a")
	r.reject("b", expel)
	expel.Incarnation = r.Member("a").Incarnation
	r.accept("b", expel)
	r.wantCondemned("a", false)
}

func TestRecordedWatchdogTimeoutIsNotLoweredOrSetUnderAVerdict(t *testing.T) {
	r := newRig(t)
	a := r.Member("a")
	r.run("web", "a")
	r.accept("a", Armed{Incarnation: a.Incarnation, Revision: 1, Timeout: time.Minute}, Armed{Incarnation: a.Incarnation, Revision: 1, Timeout: time.Second})
	if a.Watchdog != time.Minute {
		t.Errorf("the record says %v", a.Watchdog)
	}
	r.condemn("a")
	r.reject("a", Armed{Incarnation: a.Incarnation, Revision: 1, Timeout: time.Hour})
}
