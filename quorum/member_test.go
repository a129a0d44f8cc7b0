package quorum

import (
	"errors"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/picket-ha/picket/quorum/ledger"
)

func TestVerdictComesOnlyAfterTheLeaseHasEnded(t *testing.T) {
	c := formed(t)
	c.isolate("a")
	c.keep(tolerance, "a has its lease", func() bool { return c.leased("a") })
	c.await("a verdict", c.state("b").Member("a").Condemned)
	if c.leased("a") {
		t.Error("a is condemned, and still has its lease")
	}
}

func TestLosingTheLeaderAddsLittleToAVerdict(t *testing.T) {
	c := formed(t)
	leader, other := c.hosts["w"].Leader(c.now), c.follower()
	c.hosts[leader].down = true
	began := c.now
	c.await("a verdict", other.State().Member(leader).Condemned)
	if took := c.now.Sub(began); took > tolerance*5/4 {
		t.Errorf("the verdict took %v", took)
	}
}

func TestAccusationsInALargeClusterShareTheirMessages(t *testing.T) {
	names := strings.Split("abcdefghijklmnopqrst", "")
	c := formedOf(t, names...)
	silent, sent := c.follower().Name(), 0
	c.drop = func(from string, p Packet) bool {
		if p.Envelope.Raft != nil {
			sent++
		}
		return from == silent || p.To == silent
	}
	s := c.state("c")
	c.await("all accusations", func() bool { return len(s.Accusers(s.Member(silent))) == len(names)-1 })
	if each := sent / len(names); each > 2*len(names) { // one by one, each would take four
		t.Errorf("%d accusations took %d messages for each voter", len(names)-1, each)
	}
}

func TestCondemnedNodeHasNoLeaseUntilItJoins(t *testing.T) {
	c := formed(t)
	c.isolate("a")
	c.await("a verdict", c.state("b").Member("a").Condemned)
	c.drop = nil
	c.keep(2*tolerance, "a has no lease", func() bool { return !c.leased("a") })
	c.hosts["a"].Want([]ledger.Op{ledger.Join{Boot: 1}})
	c.await("a lease", func() bool { return c.leased("a") })
}

func TestExpelledNodeIsCondemnedAlthoughItAnswers(t *testing.T) {
	c := formed(t)
	if err := c.order("b", ledger.Fence{Target: "a"}); err != nil {
		t.Fatal(err)
	}
	c.await("a verdict", c.state("b").Member("a").Condemned)
	if c.leased("a") || !c.hosts["b"].Contact(c.now, "a").Reachable {
		t.Error("a should be heard, and have no lease")
	}
}

func TestOneCutLinkChangesNothing(t *testing.T) {
	c := formed(t)
	c.drop = func(from string, p Packet) bool { return from != "w" && p.To != "w" }
	c.keep(3*tolerance, "both nodes have a lease, and neither is accused", func() bool {
		s := c.state("w")
		return c.leased("a") && c.leased("b") && len(s.Member("a").Accusations)+len(s.Member("b").Accusations) == 0
	})
	if !c.hosts["a"].Relayed("b") {
		t.Error("a does not say that it reaches b by relay")
	}
	c.commit(c.follower().Name(), 1)
}

func TestSwitchRebootCondemnsNobody(t *testing.T) {
	c := formed(t)
	c.drop = func(string, Packet) bool { return true }
	c.pass(5 * tolerance)
	// The others find each other well before a is back.
	c.isolate("a")
	c.pass(tolerance * 3 / 4)
	c.drop = nil
	c.keep(2*tolerance, "a is in good standing", func() bool { return !c.state("w").Member("a").Condemned() })
}

func TestVoterWithAStalledDiskDoesNotAccuse(t *testing.T) {
	c := formed(t)
	b := c.hosts["b"]
	b.stalled = true
	c.isolate("a")
	c.keep(3*tolerance, "b proposes nothing", func() bool { return len(b.words.ops) == 0 })
	b.stalled = false
	c.await("a verdict", b.State().Member("a").Condemned)
	if b.saved.Marks.Accused["a"] == 0 {
		t.Error("b has no mark on its disk")
	}
}

func TestStalledDisksCostNoLease(t *testing.T) {
	c := formed(t)
	for _, h := range c.hosts {
		h.stalled = true
	}
	c.hosts["a"].Want([]ledger.Op{ledger.Note{Number: 1}})
	c.keep(3*tolerance, "a has its lease", func() bool { return c.leased("a") })
}

func TestEntryIsCommittedOnlyFromAMajorityOfDisks(t *testing.T) {
	c := formed(t)
	c.follower().stalled, c.hosts["w"].stalled = true, true
	leader := c.hosts["w"].Leader(c.now)
	if err := c.order(leader, ledger.Maintain{On: true}); !errors.Is(err, ErrUndecided) {
		t.Errorf("the order ended with %v", err)
	}
	c.hosts["w"].stalled = false
	c.await("the order", func() bool { return c.state(leader).Maintenance })
}

func TestVoteIsOnDiskBeforeItIsGiven(t *testing.T) {
	c := formed(t)
	old := c.hosts["w"].Leader(c.now)
	c.hosts[old].down = true
	votes := 0
	c.drop = func(from string, p Packet) bool {
		var msg pb.Message
		if p.Envelope.Raft == nil || p.Envelope.From != from || proto.Unmarshal(p.Envelope.Raft.Message, &msg) != nil {
			return false
		}
		if disk := c.hosts[from].saved.HardState; msg.GetType() == pb.MsgVoteResp && !msg.GetReject() {
			if votes++; disk.GetTerm() != msg.GetTerm() || disk.GetVote() != msg.GetTo() {
				t.Errorf("%s votes for %d in term %d, and its disk has %v", from, msg.GetTo(), msg.GetTerm(), disk)
			}
		}
		return false
	}
	c.await("a vote", func() bool { return votes > 0 })
}

func TestOrderNeedsAMajority(t *testing.T) {
	c := formed(t)
	c.isolate("a")
	c.pass(tolerance)
	if err := c.order("a", ledger.Maintain{On: true}); !errors.Is(err, ErrNoMajority) {
		t.Errorf("the order ended with %v", err)
	}
}

func TestOrderReturnsTheLedgersRejection(t *testing.T) {
	c := formed(t)
	if err := c.order("b", ledger.Drain{Node: "x"}); err == nil || !strings.Contains(err.Error(), `no node "x"`) {
		t.Errorf("the order ended with %v", err)
	}
}

func TestLedgerSurvivesTheRestartOfAllMembers(t *testing.T) {
	c := formed(t)
	c.commit("a", 50)
	for _, name := range c.names {
		c.start(name)
	}
	c.await("all 50 orders", func() bool { return c.state("b").Orders == 50 })
	c.awaitSameLedger("a", "b")
}

func TestRestartedMemberResumesFromWhatItHadApplied(t *testing.T) {
	c := formed(t)
	c.commit("a", 1)
	a := c.hosts["a"]
	m := must(NewMember(c.now, Options{Name: "a", Run: 1, Saved: a.saved, Applied: a.State().Index, LeaseUntil: a.LeaseUntil()}))
	if m.State().Index != a.State().Index || m.LeaseUntil() != a.LeaseUntil() {
		t.Errorf("it is at entry %d with a lease until %d; before, %d and %d", m.State().Index, m.LeaseUntil(), a.State().Index, a.LeaseUntil())
	}
}

func TestLogIsCompacted(t *testing.T) {
	c := formed(t)
	c.commit("a", 200)
	for name, h := range c.hosts {
		inMemory := must(h.log.LastIndex()) - must(h.log.FirstIndex())
		if onDisk := len(h.saved.Entries); onDisk > 64 || inMemory > 64 {
			t.Errorf("%s has %d entries on disk and %d in memory", name, onDisk, inMemory)
		}
	}
}

func TestMemberFarBehindCatchesUpBySnapshot(t *testing.T) {
	c := formed(t)
	w := c.hosts["w"]
	w.down = true
	c.commit("a", 100)
	w.down = false
	snapshots := 0
	c.drop = func(_ string, p Packet) bool {
		if raftType(p) == pb.MsgSnap {
			snapshots++
			return snapshots == 1
		}
		return false
	}
	c.awaitSameLedger("w", "a")
	if snapshots < 2 {
		t.Errorf("%d snapshots were sent, and the first was lost", snapshots)
	}
}

func raftType(p Packet) pb.MessageType {
	msg := new(pb.Message)
	if p.Envelope.Raft != nil {
		_ = proto.Unmarshal(p.Envelope.Raft.Message, msg)
	}
	return msg.GetType()
}

func TestMemberKnowsThatItsLedgerLags(t *testing.T) {
	c := formed(t)
	h := c.follower()
	h.stalled = true
	c.commit("w", 1)
	c.await("it to lag", func() bool { return h.Lagging(c.now) })
	h.stalled = false
	c.await("it to catch up", func() bool { return !h.Lagging(c.now) })
}

func TestMemberRestoredFromACopyLosesItsVote(t *testing.T) {
	for name, stall := range map[string]time.Duration{"with an idle disk": 0, "with a write under way": tolerance / 2} {
		t.Run(name, func(t *testing.T) {
			c := formed(t)
			h := c.follower()
			backup := h.saved
			c.commit(h.Name(), 3)
			h.saved = backup
			if stall > 0 {
				h.saved.Marks.Longest = 0 // which it writes anew at once
			}
			h = c.start(h.Name())
			h.stalled = true
			c.pass(stall)
			h.stalled = false
			c.await("it to retire", func() bool { return strings.Contains(h.saved.Retired, "restored from a copy") })
			if c.start(h.Name()).Retired() == "" {
				t.Error("a restart gave it its vote back")
			}
		})
	}
}

func TestRaftMessageIsGoodOnce(t *testing.T) {
	c := formed(t)
	h := c.follower()
	var proposal Packet
	c.drop = func(_ string, p Packet) bool {
		if raftType(p) == pb.MsgProp {
			proposal = p
		}
		return false
	}
	c.commit(h.Name(), 1)
	c.pass(tolerance / 4)
	replay := func(when string) {
		index := h.State().Index
		c.inFlight = append(c.inFlight, proposal)
		c.keep(tolerance/4, "a replay "+when+" adds no entry", func() bool { return h.State().Index == index })
	}
	replay("to the same run")

	// Only the restarted member can win the election while the others' requests are lost.
	leader := c.start(proposal.To)
	c.drop = func(from string, p Packet) bool { return from != proposal.To && raftType(p) == pb.MsgPreVote }
	c.await("the same leader", func() bool { return leader.Leader(c.now) == proposal.To })
	c.pass(tolerance / 4)
	clear(leader.routes[h.Name()].seen[:])
	replay("to a later run")
}

func TestMessagesOfAnotherClusterOrIdentityAreNotHeard(t *testing.T) {
	for name, change := range map[string]func(*Envelope){
		"cluster":  func(e *Envelope) { e.Cluster = 12345 },
		"identity": func(e *Envelope) { e.FromID = 12345 },
	} {
		t.Run(name, func(t *testing.T) {
			c := formed(t)
			c.drop = func(from string, p Packet) bool {
				if from == "a" && p.Envelope.From == "a" {
					change(p.Envelope)
				}
				return false
			}
			c.await("a verdict", c.state("b").Member("a").Condemned)
		})
	}
}
