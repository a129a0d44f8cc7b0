package ledger

import "testing"

// outliveAPowerOff has a rejoin during its fence, which then ends unconfirmed, and fall silent again.
func (r *rig) outliveAPowerOff() EndStray {
	r.t.Helper()
	r.run("web", "a")
	r.condemn("a")
	r.accept("a", r.join("a"))
	r.accept("b", r.endTurn("a"))
	r.condemn("a")
	a := r.Member("a")
	return EndStray{Target: "a", Stray: a.Stray, Landed: true, Verdict: a.Verdict.Number}
}

func TestStrayThatLandsIsUndoneOnce(t *testing.T) {
	r := newRig(t)
	landed := r.outliveAPowerOff()
	r.accept("b", landed)
	if a := r.Member("a"); !a.Power.On || !r.PowerWanted(a) {
		t.Fatalf("a is not to be powered on: %+v", a.Power)
	}
	r.accept("b", EndTurn{Target: "a", Power: r.Member("a").Power, Done: true})
	r.reject("b", landed)
}

func TestReadingFromBeforeTheVerdictUndoesNoStray(t *testing.T) {
	r := newRig(t)
	landed := r.outliveAPowerOff()
	r.accept("a", r.join("a"))
	r.reject("b", landed)
	r.condemn("a")
	r.reject("b", landed)
}

func TestNodeThatWasShuttingDownStaysOff(t *testing.T) {
	r := newRig(t)
	landed := r.outliveAPowerOff()
	r.accept("a", Leave{Incarnation: r.Member("a").Incarnation, To: Leaving})
	r.reject("b", landed)
}

func TestNoStrayIsRecordedWhileAVoterWouldApplyItDifferently(t *testing.T) {
	r := newRig(t)
	r.Member("w").Version = strayVersion - 1
	r.reject("b", r.outliveAPowerOff())
}
