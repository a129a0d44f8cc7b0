package lease

import (
	"testing"
	"time"
)

func TestSilentNodeIsAccusedSoonAfterItsLease(t *testing.T) {
	r := newRig(t, "w")
	lease := r.ask()
	took := r.awaitAccusation()
	if took < lease || took > lease+tolerance/20 {
		t.Errorf("a lease of %v, and an accusation after %v", lease, took)
	}
	if w := r.words[0]; w.Target != "a" || w.Incarnation != 5 || w.Silence < tolerance {
		t.Errorf("it says %+v", w)
	}
}

// An expulsion takes patience away, so that only the promise is left.
func TestPromiseOutlastsTheLeaseByTheDriftBudget(t *testing.T) {
	r := newRig(t, "w")
	lease := r.ask()
	r.ledger(func(a *Peer) { a.Expelled = true })
	if took := r.awaitAccusation(); took < lease+lease/DriftDivisor {
		t.Errorf("a lease of %v, and an accusation after %v", lease, took)
	}
}

func TestRestartedVoterWaitsOutTheLongestPromise(t *testing.T) {
	r := newRig(t, "w")
	beat := r.heartbeat()
	beat.Slack = time.Hour
	lease := r.deliver(beat)
	r.view.Timing = timing / 4 // which must not shorten what was promised
	r.restart()
	r.pass(tolerance / 4)
	r.restart()
	if took := r.awaitAccusation() + tolerance/4; took < lease {
		t.Errorf("a lease of %v, and an accusation after %v", lease, took)
	}
}

func TestOneWayLinkIsSilence(t *testing.T) {
	r := newRig(t, "w")
	r.ask()
	heard := r.sent["a"]
	r.ask()
	took := r.awaitAccusation(func() {
		if lease := r.deliver(r.echo(heard, Beat{Interval: tick})); lease != 0 {
			t.Fatalf("a heartbeat with an old echo earned %v", lease)
		}
	})
	if took > timing.Longest() || r.Contact(r.now, "a").Reachable {
		t.Errorf("a, which hears nothing, counted as heard for %v", took)
	}
}

func TestReplayedHeartbeatIsSilence(t *testing.T) {
	r := newRig(t, "w")
	recorded := r.heartbeat()
	r.deliver(recorded)
	if took := r.awaitAccusation(func() { r.deliver(recorded) }); took > timing.Longest() {
		t.Errorf("the accusation took %v", took)
	}
}

func TestSilenceCountsOnlyInAMajority(t *testing.T) {
	r := newRig(t, "w")
	r.ask()
	r.answers["w"] = false
	r.neverAccuses(3 * tolerance)
	r.answers["w"] = true
	if took := r.awaitAccusation(); took < tolerance {
		t.Errorf("it accused %v after it had a majority again", took)
	}
}

func TestLosingTheMajorityRetracts(t *testing.T) {
	r := newRig(t, "w")
	r.awaitAccusation()
	r.apply(r.words[0])
	r.answers["w"] = false
	r.pass(timing.Recent())
	r.retraction()
}

func TestObserversOwnPauseIsNotSilence(t *testing.T) {
	r := newRig(t, "w")
	r.ask()
	pause := timing.Recent() / 2 // too short to lose the majority
	r.now = r.now.Add(pause)
	if took := r.awaitAccusation(); took < tolerance-timing.Interval(true) {
		t.Errorf("it accused after watching for only %v", took)
	}
}

func TestJitterOnlyLengthensTheWaitAndUpToACap(t *testing.T) {
	wait := func(late time.Duration) time.Duration {
		r := newRig(t, "w")
		for i := range time.Duration(40) {
			r.pass(timing.Interval(true) + []time.Duration{0, late}[i%2])
			r.ask()
		}
		return r.awaitAccusation()
	}
	steady, jittery, wild := wait(0), wait(tolerance/20), wait(tolerance/3)
	if steady < tolerance || jittery <= steady || wild <= jittery || wild > timing.Longest()+tick {
		t.Errorf("it waits %v on a steady link, %v on a jittery one and %v on a wild one", steady, jittery, wild)
	}
}

func TestWitnessIsNeverAccused(t *testing.T) {
	r := newRig(t, "w")
	r.answers = map[string]bool{"a": true}
	r.neverAccuses(3 * tolerance)
}

func TestAccusationWaitsForItsMarkToReachTheDisk(t *testing.T) {
	r := newRig(t, "w")
	r.stalled = true
	r.neverAccuses(2 * tolerance)
	r.stalled = false
	if r.tick(); !r.accuses() || r.words[0].Number != r.disk.Accused["a"] {
		t.Errorf("it says %+v, and the disk has %+v", r.words, r.disk)
	}
}

func TestAcknowledgementsEndBeforeTheMarkIsOnDisk(t *testing.T) {
	r := newRig(t, "w")
	r.stalled = true
	r.pass(2 * tolerance)
	if lease := r.ask(); lease != 0 {
		t.Errorf("it grants %v", lease)
	}
}

func TestAcknowledgementsResumeOnlyOnceTheRetractionIsApplied(t *testing.T) {
	r := newRig(t, "w")
	r.awaitAccusation()
	accusation := r.words[0]
	if r.ask() != 0 {
		t.Fatal("it acknowledges while its accusation is on the way")
	}
	retraction := r.retraction()
	if retraction.Number <= accusation.Number {
		t.Fatalf("%+v does not supersede %+v", retraction, accusation)
	}
	if r.apply(accusation); r.ask() != 0 {
		t.Fatal("it acknowledges while its accusation stands")
	}
	if r.apply(retraction); r.ask() == 0 {
		t.Error("it does not acknowledge after the retraction")
	}
}

func TestRetractionAfterAVerdictResumesNothing(t *testing.T) {
	r := newRig(t, "w")
	r.awaitAccusation()
	r.ask()
	r.apply(r.retraction())
	if r.ledger(func(a *Peer) { a.Condemned = true }); r.ask() != 0 {
		t.Error("it acknowledges under a verdict")
	}
}

func TestMarkOutlivesACrash(t *testing.T) {
	r := newRig(t, "w")
	r.awaitAccusation()
	if r.restart(); r.ask() != 0 {
		t.Fatal("it acknowledges, though its accusation may yet be applied")
	}
	if r.apply(r.retraction()); r.ask() == 0 {
		t.Error("it does not acknowledge after the retraction")
	}
}

func TestLateRetractionDoesNotEndALaterAccusation(t *testing.T) {
	r := newRig(t, "w")
	r.awaitAccusation()
	r.ask()
	late := r.retraction()
	r.awaitAccusation()
	if again := r.words[0]; again.Number <= late.Number {
		t.Fatalf("%+v does not supersede %+v", again, late)
	}
	if r.apply(late); r.ask() != 0 {
		t.Error("it acknowledges while its second accusation is on the way")
	}
}

func TestHearingAnExpelledNodeRetractsNothing(t *testing.T) {
	r := newRig(t, "w")
	r.ledger(func(a *Peer) { a.Expelled = true })
	r.awaitAccusation(func() { r.ask() })
	r.apply(r.words[0])
	r.ask()
	if r.tick(); len(r.words) > 0 {
		t.Errorf("it says %+v", r.words)
	}
}

func TestNewIncarnationIsGivenAWholeTolerance(t *testing.T) {
	r := newRig(t, "w")
	r.awaitAccusation()
	r.apply(r.words[0])
	r.ledger(func(a *Peer) { a.Incarnation, a.Standing = 9, false })
	r.neverAccuses(tolerance)
}
