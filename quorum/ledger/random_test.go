package ledger

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func pick[E any](rng *rand.Rand, from ...E) E { return from[rng.IntN(len(from))] }

// randomCommand returns one op that fits the ledger closely enough to be accepted often.
func (r *rig) randomCommand(rng *rand.Rand) Command {
	by, m := pick(rng, r.Members...), pick(rng, r.Members...)
	v, yes := pick(rng, r.Services...), rng.IntN(2) == 0
	services, anyone := []string{v.Name}, pick(rng, "a", "b", "c", "d", "w")
	if v.Held() && rng.IntN(3) == 0 {
		by = r.Member(v.Hold.Node)
	}
	frequent := []Op{
		r.accuse(by.Name, m.Name), r.accuse(by.Name, m.Name), r.claim(v.Name, m.Name), r.claim(v.Name, by.Name), r.endTurn(m.Name),
		Probed{Incarnation: by.Incarnation, Index: r.Index}, Record{Epoch: r.Epoch}, r.join(by.Name), r.confirm(m.Name),
		r.sync(v.Name, m.Name), r.release(v.Name), Started{Service: v.Name, Token: v.Token, Lineage: "first"},
	}
	if rng.IntN(3) > 0 {
		return r.command(by.Name, pick(rng, frequent...))
	}
	if rng.IntN(40) == 0 {
		return r.command(by.Name, r.configure(func(c *Config) {
			next := configOf("a", "b", pick(rng, "c", "d"), "w")
			c.Members, c.Services = next.Members, next.Services[:3+rng.IntN(2)]
			c.Services[1].Digest = pick(rng, "1", "2")
		}))
	}
	return r.command(by.Name, pick[Op](rng,
		Retract{Target: m.Name, Number: m.Accusations[by.Name].Number + 1},
		Expel{Target: m.Name, Incarnation: m.Incarnation, Service: v.Name, Token: v.Hold.Token, Reason: "stuck \xff"},
		Armed{Incarnation: by.Incarnation, Revision: r.Config.Revision, Timeout: time.Second}, Leave{Incarnation: by.Incarnation, To: pick(rng, Leaving, Left)},
		Note{Number: by.Notes + 1, Text: "note"}, Upgrade{Version: Version},
		r.admit(anyone), Dismiss{Epoch: r.Epoch, Name: m.Name, ID: m.ID}, Readmit{Epoch: r.Epoch, Name: m.Name, ID: m.ID},
		Checked{Target: m.Name, Checks: []Check{{Device: "bmc", Problem: pick(rng, "", "silent")}}},
		EndStray{Target: m.Name, Stray: m.Stray, Verdict: m.Verdict.Number, Landed: yes},
		ForgetFence{Target: m.Name, Verdict: m.Verdict.Number}, ForgetFailover{Service: v.Name, Token: v.Token},
		ForgetFailure{Service: v.Name, Node: m.Name, Token: v.Token}, Steady{Service: v.Name, Token: v.Token},
		Release{Service: v.Name, Token: v.Token, Failed: true}, Withdraw{Service: v.Name, Orders: r.Orders},
		Copied{Service: v.Name, Incarnation: by.Incarnation, Digest: v.Digest, Replica: Replica{Lineage: "first"}},
		Move{Services: services, Node: m.Name}, Run{Services: services, Mode: pick(rng, Start, Stop, Restart)},
		Maintain{Services: pick(rng, services, nil), On: yes}, Drain{Node: m.Name, On: yes}, Clear{Services: services, Node: m.Name},
		Promote{Service: v.Name, Node: m.Name, Token: v.Token}, Fence{Target: m.Name}, Attest{Target: m.Name, Verdict: m.Verdict.Number},
	))
}

// wander applies random commands, some of them late or twice, and shows each to see.
func wander(t testing.TB, seed uint64, see func(before, after *State, cmd Command, err error)) {
	rng := rand.New(rand.NewPCG(seed, 0))
	r := newRig(t, "a", "b", "c", "w")
	var made []Command
	for range 500 {
		made = append(made, r.randomCommand(rng))
		cmd := made[len(made)-1]
		if rng.IntN(5) == 0 {
			cmd = pick(rng, made[max(0, len(made)-30):]...)
		}
		before := r.Clone()
		see(before, r.State, cmd, r.Apply(r.Index+1, cmd))
	}
}

// broken returns the promise that the step from one state to the next breaks, if any.
func broken(before, after *State, cmd Command) string {
	if after.LastToken < before.LastToken {
		return "the last token went back"
	}
	for _, old := range before.Services {
		v := after.Service(old.Name)
		if old.Held() && (v == nil || v.Hold.Token != old.Hold.Token) && !evidenced(old, before, after, cmd) {
			return "the hold of " + old.Name + " ended without evidence"
		}
		switch {
		case v == nil || !v.Held():
		case after.Member(v.Hold.Node) == nil:
			return "the holder of " + v.Name + " has no vote"
		case v.Hold.Token == old.Hold.Token:
			if v.Hold.Node != old.Hold.Node {
				return v.Name + " moved under one token"
			}
		case v.Hold.Token <= before.LastToken:
			return "a token was granted again"
		case !after.Member(v.Hold.Node).Up() || after.Member(v.Hold.Node).Switching():
			return v.Name + " went to a node that may be powered off"
		case old.Guarded && len(old.InSync) > 0 && !slices.Contains(old.InSync, v.Hold.Node):
			return v.Name + " went to a stale copy"
		}
	}
	for _, m := range after.Members {
		old := before.Member(m.Name)
		if m.Condemned() && (old == nil || !old.Condemned()) && (2*len(m.Verdict.Accusers) <= len(after.Members) || slices.Contains(m.Verdict.Accusers, m.Name)) {
			return m.Name + " was condemned without a majority of others"
		}
		if m.Power.Executor == m.Name {
			return m.Name + " is to switch its own power"
		}
	}
	return ""
}

func evidenced(v *Service, before, after *State, cmd Command) bool {
	holder := before.Member(v.Hold.Node)
	if m := after.Member(holder.Name); v.TokenOnly && m != nil && m.Condemned() {
		return true
	}
	switch op := cmd.Ops[0].(type) {
	case Release:
		return cmd.By == holder.ID && op.Token == v.Hold.Token
	case Join:
		return cmd.By == holder.ID && op.After == holder.Incarnation
	case Confirm:
		return op.Target == holder.Name && holder.Condemned() && op.Verdict == holder.Verdict.Number
	case Attest:
		return op.Target == holder.Name && holder.Condemned() && op.Verdict == holder.Verdict.Number
	}
	return false
}

func TestRandomCommandsKeepThePromises(t *testing.T) {
	accepted := map[reflect.Type]bool{}
	for seed := range uint64(100) {
		wander(t, seed, func(before, after *State, cmd Command, err error) {
			if why := broken(before, after, cmd); why != "" {
				t.Fatalf("seed %d, entry %d, %#v: %s", seed, after.Index, cmd, why)
			}
			if err == nil {
				accepted[reflect.TypeOf(cmd.Ops[0])] = true
			}
		})
	}
	for name, op := range opTypes {
		if !accepted[reflect.TypeOf(op)] {
			t.Errorf("no %q was ever accepted, so none was tested", name)
		}
	}
}

// The second replica gets each command from its encoding, and often starts from a snapshot.
func TestReplicasAgreeThroughEncodingAndSnapshots(t *testing.T) {
	for seed := range uint64(4) {
		var replica *State
		wander(t, seed, func(before, after *State, cmd Command, err error) {
			if replica == nil || before.Index%20 == 0 {
				if replica = must(Decode(before.Encode())); !reflect.DeepEqual(replica, before) {
					t.Fatalf("seed %d, entry %d: the snapshot differs from the state", seed, before.Index)
				}
			}
			other := replica.Apply(after.Index, must(DecodeCommand(cmd.Encode())))
			if fmt.Sprint(other) != fmt.Sprint(err) || !bytes.Equal(replica.Encode(), after.Encode()) {
				t.Fatalf("seed %d, entry %d, %#v: the replicas differ (%v, %v)", seed, after.Index, cmd, err, other)
			}
		})
	}
}

func TestCloneIsNotChangedByLaterCommands(t *testing.T) {
	var clone *State
	var encoded []byte
	wander(t, 1, func(_, after *State, cmd Command, _ error) {
		if clone != nil && !bytes.Equal(clone.Encode(), encoded) {
			t.Fatalf("%#v changed an earlier clone", cmd)
		}
		clone, encoded = after.Clone(), after.Encode()
	})
}

func TestHistoryIsBounded(t *testing.T) {
	r := newRig(t)
	for i := range uint64(2 * HistoryLimit) {
		r.accept("a", Note{Number: i + 1, Text: strings.Repeat("x", 2*textLimit)})
	}
	if last := r.History[len(r.History)-1]; len(r.History) != HistoryLimit || last.Index != r.Index || len(last.Text) != textLimit {
		t.Errorf("%d events, the last of entry %d with %d bytes", len(r.History), last.Index, len(last.Text))
	}
}

func FuzzCommandIsRefusedOrKeepsThePromises(f *testing.F) {
	r := newRig(f, "a", "b", "c", "w")
	r.run("db", "a", "b")
	r.run("queue", "b")
	r.condemn("a")
	r.accept("w", r.accuse("w", "b"))
	rng, seeded := rand.New(rand.NewPCG(1, 0)), map[reflect.Type]bool{}
	for len(seeded) < len(opTypes) {
		if cmd := r.randomCommand(rng); !seeded[reflect.TypeOf(cmd.Ops[0])] {
			seeded[reflect.TypeOf(cmd.Ops[0])] = true
			f.Add(cmd.Encode())
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cmd, err := DecodeCommand(data)
		if err != nil {
			return
		}
		s, ops := r.State, cmd.Ops
		for _, op := range ops {
			cmd.Ops = []Op{op}
			next := s.Clone()
			_ = next.Apply(s.Index+1, cmd)
			if why := broken(s, next, cmd); why != "" {
				t.Fatalf("%#v: %s", cmd, why)
			}
			s = next
		}
	})
}

func FuzzSnapshotIsReadBackOrRefused(f *testing.F) {
	wander(f, 1, func(_, after *State, _ Command, _ error) {
		if after.Index%100 == 0 {
			brief := after.Clone()
			brief.History = brief.History[:2]
			f.Add(brief.Encode())
		}
	})
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Decode(data)
		if err != nil {
			return
		}
		if again, err := Decode(s.Clone().Encode()); err != nil || !bytes.Equal(again.Encode(), s.Encode()) {
			t.Errorf("it is not read back: %v", err)
		}
		_, _ = s.Try(s.Members[0].ID, Join{After: s.Members[0].Incarnation}) // must not panic
	})
}

func FuzzOnlyTheSignedConfigurationOpens(f *testing.F) {
	sealed := Seal(configOf("a", "b", "w"), clusterKey)
	f.Add(sealed.Body, sealed.Signature)
	f.Fuzz(func(t *testing.T, body, signature []byte) {
		c, err := Sealed{Body: body, Signature: signature}.Open()
		if err == nil && c.Signer.Equal(clusterKey.Public()) && !bytes.Equal(body, sealed.Body) {
			t.Errorf("%+v passes as signed with the cluster key", c)
		}
	})
}
