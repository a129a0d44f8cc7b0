package ledger

import (
	"bytes"
	"crypto/ed25519"
	"testing"
)

func TestClusterFormsOnlyWithAllOfAtLeastThreeDistinctMembers(t *testing.T) {
	if _, err := found("a", "b"); err == nil {
		t.Error("two members formed a cluster")
	}
	a, b, c := seatOf("a"), seatOf("b"), seatOf("c")
	for name, seats := range map[string][]Seat{
		"one absent":         {a, b, c},
		"one unknown":        {a, b, c, seatOf("x")},
		"one state for both": {a, b, c, {Name: "w", ID: a.ID}},
	} {
		if _, err := Found(1, Seal(configOf("a", "b", "c", "w"), clusterKey), seats, 0); err == nil {
			t.Errorf("%s: it formed", name)
		}
	}
}

func (r *rig) admit(name string) Admit { return Admit{Epoch: r.Epoch, Seat: seatOf(name)} }

func TestNextChangeOfVotersWaitsForEveryHolder(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.accept("a", r.members("a", "b", "c", "d"))
	r.accept("a", r.admit("c"))
	r.reject("a", r.admit("d"))
	r.reject("a", Dismiss{Epoch: r.Epoch, Name: "w", ID: 'w'})
	r.accept("a", Record{Epoch: r.Epoch})
	r.accept("a", r.admit("d"))
}

func TestChangeMadeForOtherVotersIsRejected(t *testing.T) {
	r := newRig(t)
	r.accept("a", r.members("a", "b", "c", "d", "w"))
	late := r.admit("d")
	r.accept("a", r.admit("c"))
	r.reject("a", late)
}

func TestNodeTwoChangesBehindGetsNoClaim(t *testing.T) {
	r := newRig(t)
	r.accept("a", r.members("a", "b", "c", "d", "w"))
	r.accept("a", Record{Epoch: 9}) // which cannot be recorded ahead
	for _, name := range []string{"c", "d"} {
		r.accept("a", r.admit(name))
		r.accept(name, r.join(name))
	}
	r.reject("a", r.claim("web", "a"))
	r.accept("a", Record{Epoch: r.Epoch}, r.claim("web", "a"))
}

func TestOnlyAConfiguredMemberWithoutASeatIsAdmitted(t *testing.T) {
	r := newRig(t)
	r.reject("a", r.admit("c"))
	r.reject("a", Admit{Seat: Seat{Name: "b", ID: 99, Version: Version}})
	r.reject("a", Dismiss{Name: "b", ID: 'b'})
}

func TestHolderKeepsItsSeatAndItsPlaceInTheConfiguration(t *testing.T) {
	r := newRig(t)
	r.run("web", "a")
	r.reject("b", Readmit{Name: "a", ID: 'a'})
	r.reject("b", r.members("b", "w"))
}

func TestOnlyCurrentCopyKeepsItsPlaceInTheConfiguration(t *testing.T) {
	r := newRig(t)
	r.run("db", "a")
	r.accept("a", r.release("db"))
	r.reject("b", r.members("b", "w"))
}

func TestAccusationEndsWithItsVotersSeat(t *testing.T) {
	r := newRig(t)
	r.accept("w", r.accuse("w", "a"))
	r.accept("a", Readmit{Name: "w", ID: 'w'})
	r.accept("a", r.admit("w"))
	r.accept("b", r.accuse("b", "a"))
	r.wantCondemned("a", false)
}

func TestConfigurationNeedsTheConsentOfTheKeyInForce(t *testing.T) {
	r := newRig(t)
	next := configOf("a", "b", "w")
	next.Revision = 2
	sealed := Seal(next, otherKey)
	r.reject("w", Configure{Sealed: sealed, Consent: sealed.Signature})
	r.accept("a", Configure{Sealed: sealed, Consent: ed25519.Sign(clusterKey, sealed.Body)})
	r.reject("a", r.members("a", "b", "w")) // the old key
}

func TestEditedConfigurationBreaksItsSeal(t *testing.T) {
	r := newRig(t)
	r.Sealed.Body = bytes.Replace(r.Sealed.Body, []byte("web"), []byte("bew"), 1)
	if _, err := Decode(r.Encode()); err == nil {
		t.Error("a snapshot with an edited configuration was read")
	}
}

func TestConfigurationIsAppliedOnceAndInOrder(t *testing.T) {
	r := newRig(t)
	next := r.members("a", "b", "w")
	r.accept("a", next)
	r.reject("a", next)
	r.reject("a", r.configure(func(c *Config) { c.Revision++ }))
}

func TestWitnessCannotBecomeANode(t *testing.T) {
	r := newRig(t)
	r.reject("a", r.configure(func(c *Config) { c.Members[2].Witness = false }))
}

func TestNewFeatureWaitsForEveryVoter(t *testing.T) {
	r := newRig(t)
	next := r.configure(func(c *Config) { c.Needs = Version + 1 })
	for _, name := range []string{"a", "b", "w"} {
		r.reject("a", next)
		r.accept(name, Upgrade{Version: Version + 1})
	}
	r.accept("a", next)
}

func TestRecoveredClusterTrustsNoOldTokenOrCopy(t *testing.T) {
	r := newRig(t)
	old := r.run("db", "a", "b")
	r.State = must(r.Recovered(2, "b", 0))
	r.accept("b", r.join("b"))
	r.reject("b", r.claim("db", "b"))
	if token := r.run("web", "b"); token < old+1<<31 {
		t.Errorf("token %d may have been granted by the others after %d", token, old)
	}
}
