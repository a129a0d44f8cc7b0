package ledger

import (
	"bytes"
	"crypto/ed25519"
	"testing"
	"time"
)

func keyOf(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

var clusterKey, otherKey = keyOf(1), keyOf(2)

// configOf has the members, of which w is a witness, and one service of each sort.
func configOf(names ...string) Config {
	c := Config{Revision: 1, Tolerance: time.Second, Services: []ServiceSpec{
		{Name: "async", Digest: "1", Guarded: true, Lossy: true},
		{Name: "db", Digest: "1", Guarded: true},
		{Name: "queue", Digest: "1", TokenOnly: true},
		{Name: "web", Digest: "1"},
	}}
	for _, name := range names {
		c.Members = append(c.Members, MemberSpec{Name: name, Witness: name == "w"})
	}
	return c
}

func seatOf(name string) Seat { return Seat{Name: name, ID: ID(name[0]), Version: Version} }

func found(names ...string) (*State, error) {
	var seats []Seat
	for _, name := range names {
		seats = append(seats, seatOf(name))
	}
	return Found(1, Seal(configOf(names...), clusterKey), seats, 0)
}

// rig is a ledger, and the ops that well-behaved members would make for it.
type rig struct {
	t testing.TB
	*State
}

// newRig returns a cluster whose nodes have joined: a, b and w unless others are named.
func newRig(t testing.TB, names ...string) *rig {
	if names == nil {
		names = []string{"a", "b", "w"}
	}
	r := &rig{t, must(found(names...))}
	for _, name := range names {
		if name != "w" {
			r.accept(name, r.join(name))
		}
	}
	return r
}

func (r *rig) command(by string, ops ...Op) Command {
	cmd := Command{By: seatOf(by).ID, Ops: ops}
	if _, ordered := ops[0].(Order); ordered {
		cmd.Order = r.Orders + 1
	}
	return cmd
}

func (r *rig) accept(by string, ops ...Op) {
	r.t.Helper()
	if err := r.Apply(r.Index+1, r.command(by, ops...)); err != nil {
		r.t.Fatalf("%s's %#v is rejected: %v", by, ops, err)
	}
}

// reject fails unless the op is rejected and changes nothing.
func (r *rig) reject(by string, op Op) {
	r.t.Helper()
	before := r.Clone()
	if err := r.Apply(r.Index+1, r.command(by, op)); err == nil {
		r.t.Fatalf("%s's %#v is accepted", by, op)
	}
	if before.Index, before.Orders = r.Index, r.Orders; !bytes.Equal(before.Encode(), r.Encode()) {
		r.t.Fatalf("%s's %#v is rejected, yet changes the ledger", by, op)
	}
}

func (r *rig) join(node string) Join {
	return Join{After: r.Member(node).Incarnation, Probed: r.Index, Boot: 1}
}

func (r *rig) claim(service, node string) Claim {
	return Claim{LastToken: r.LastToken, Orders: r.Orders, Grants: []Grant{{Service: service, Node: node, Incarnation: r.Member(node).Incarnation}}}
}

// run has the node claim and start the service, with the standbys in sync.
func (r *rig) run(service, node string, standbys ...string) Token {
	r.t.Helper()
	r.accept(node, r.claim(service, node))
	r.accept(node, Started{Service: service, Token: r.LastToken, Lineage: "first"})
	if standbys != nil {
		r.accept(node, r.sync(service, standbys...))
	}
	return r.LastToken
}

func (r *rig) sync(service string, standbys ...string) Sync {
	v := r.Service(service)
	return Sync{Service: service, Token: v.Hold.Token, Version: v.SyncVersion, Standbys: standbys}
}

func (r *rig) release(service string) Release {
	return Release{Service: service, Token: r.Service(service).Hold.Token}
}

func (r *rig) accuse(by, target string) Accuse {
	m := r.Member(target)
	return Accuse{Target: target, Incarnation: m.Incarnation, Number: m.Accusations[by].Number + 1}
}

// condemn has all other voters accuse the node.
func (r *rig) condemn(target string) {
	r.t.Helper()
	for _, m := range r.Members {
		if m.Name != target {
			r.accept(m.Name, r.accuse(m.Name, target))
		}
	}
}

func (r *rig) confirm(target string) Confirm {
	return Confirm{Target: target, Verdict: r.Member(target).Verdict.Number}
}

func (r *rig) endTurn(target string) EndTurn {
	return EndTurn{Target: target, Power: r.Member(target).Power, Answer: "no answer"}
}

// configure returns the next revision, in which the edit is made.
func (r *rig) configure(edit func(*Config)) Configure {
	next := must(r.Sealed.Open())
	next.Revision++
	edit(&next)
	sealed := Seal(next, clusterKey)
	return Configure{Sealed: sealed, Consent: sealed.Signature}
}

func (r *rig) members(names ...string) Configure {
	return r.configure(func(c *Config) { c.Members = configOf(names...).Members })
}

func (r *rig) wantHolder(service, node string) {
	r.t.Helper()
	if got := r.Service(service).Hold.Node; got != node {
		r.t.Fatalf("the holder of %s is %q, and not %q", service, got, node)
	}
}

func (r *rig) wantCondemned(node string, want bool) {
	r.t.Helper()
	if got := r.Member(node).Condemned(); got != want {
		r.t.Fatalf("%s: condemned is %v", node, got)
	}
}
