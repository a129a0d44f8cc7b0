package quorum

import (
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/picket-ha/picket/quorum/ledger"
)

func (c *cluster) staysUnformed(name, saying string) {
	c.Helper()
	c.keep(3*helloLife, name+" has no ledger", func() bool { return c.state(name) == nil })
	if said := c.hosts[name].Waiting(c.now); !strings.Contains(said, saying) {
		c.Errorf("%s says %q, and not %q", name, said, saying)
	}
}

func TestClusterFormsOnlyWithAllMembers(t *testing.T) {
	c := unformed(t, "a", "b", "w")
	c.start("a")
	c.start("b")
	c.staysUnformed("a", "not heard yet: w")
	c.start("w")
	c.await("a ledger", func() bool { return c.state("a") != nil })
	c.awaitSameLedger("w", "a")
	c.awaitSameLedger("b", "a")
}

func TestClusterDoesNotFormFromDifferentFiles(t *testing.T) {
	c := unformed(t, "a", "b", "w")
	c.digests["b"] = "edited"
	for _, name := range c.names {
		c.start(name)
	}
	c.staysUnformed("a", "the configuration on b differs")
}

func TestMemberThatLostItsStateHasNoVoteUntilReadmitted(t *testing.T) {
	c := formed(t)
	old := c.hosts["a"].ID()
	delete(c.hosts, "a")
	a := c.start("a")
	c.staysUnformed("a", "picket admit a")
	if got := c.hosts["b"].Applicants(c.now); !slices.Equal(got, []string{"a"}) {
		t.Errorf("the applicants are %v", got)
	}
	if err := c.order("b", ledger.Readmit{Epoch: c.state("b").Epoch, Name: "a", ID: old}); err != nil {
		t.Fatal(err)
	}
	c.await("a lease", func() bool { return c.leased("a") })
	if got := c.state("b").Member("a").ID; got != a.ID() {
		t.Errorf("the seat belongs to %d", got)
	}
}

func TestMajorityThatLostItsStateFoundsNoSecondCluster(t *testing.T) {
	c := formed(t)
	for _, name := range []string{"a", "b"} {
		delete(c.hosts, name)
		c.start(name)
	}
	c.staysUnformed("a", "the cluster exists")
}

func TestVotersFollowTheConfiguration(t *testing.T) {
	c := formed(t)
	c.names = []string{"a", "b", "c", "d", "w"}
	c.start("c")
	c.start("d")
	c.configure("a", "b", "c", "d")
	c.await("four nodes and no witness", func() bool { return len(c.state("a").Members) == 4 && c.state("a").Member("w") == nil })
	c.hosts["w"].down, c.hosts["b"].down = true, true
	c.await("a lease", func() bool { return c.leased("c") && c.leased("d") })
	c.commit("d", 1)
	c.awaitSameLedger("c", "d")
}

func TestChangeOfVotersIsRecordedOnlyAfterTheOldLease(t *testing.T) {
	c := formed(t)
	c.names = []string{"a", "b", "c", "w"}
	c.start("c")
	c.configure(c.names...)
	c.await("a fourth voter", func() bool { return c.state("a").Epoch == 1 })
	recorded := func() bool { return c.state("a").Member("a").Recorded == 1 }
	c.keep(tolerance*9/10, "a has recorded nothing", func() bool { return !recorded() })
	c.await("the record", recorded)
}

func TestChangeOfVotersTravelsAloneInItsOwnKindOfEntry(t *testing.T) {
	c := formed(t)
	c.configure("a", "b", "c", "w")
	a := c.hosts["a"]
	admit := ledger.Admit{Seat: ledger.Seat{Name: "c", ID: 99, Version: ledger.Version}}
	data := ledger.Command{By: a.ID(), Ops: []ledger.Op{admit}}.Encode()
	_, change, err := a.log.apply(&pb.Entry{Index: new(uint64(a.State().Index + 1)), Data: data})
	if err == nil || change != nil || a.State().Member("c") != nil {
		t.Errorf("a plain entry changed the voters: %v, %v", change, err)
	}
}

func TestRecoveredClusterRetiresItsOldMembers(t *testing.T) {
	c := formed(t)
	a, b := c.hosts["a"], c.hosts["b"]
	b.down, c.hosts["w"].down = true, true
	a.saved = a.saved.With(must(Recover(a.saved, 777, time.Unix(0, 0))))
	c.start("a")
	c.await("a to lead", func() bool { return c.leased("a") && c.hosts["a"].Leader(c.now) == "a" })
	c.commit("a", 1)

	b.down = false
	c.await("b to retire", func() bool { return strings.Contains(b.Retired(), "recovered on a") })
	if b.LeaseUntil() != 0 {
		t.Error("a retired member has a lease")
	}
	delete(c.hosts, "b")
	c.start("b")
	c.awaitSameLedger("b", "a")
}
