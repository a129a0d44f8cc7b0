package operate

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestMemberThatLostItsDiskVotesOnlyOnceAdmitted(t *testing.T) {
	t.Parallel()
	for name, index := range map[string]int{"standby": 1, "witness": 2} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			lost, other := r.Members()[index], r.Members()[3-index]
			r.refused("needs no admission", r.A, "admit", lost.Name)
			lost.PowerOff()
			r.emptyState(lost)
			lost.PowerOn()
			r.AwaitText("picket admit "+lost.Name, lost.Log)
			r.AwaitSaying("picket admit "+lost.Name, r.A, "status")
			r.ExpectUndisturbed()

			// With a vote, it would make a majority with a.
			r.Lab.Isolate(other)
			r.AwaitStopped(r.A)
			r.Lab.Heal()
			r.expectNewRun(r.A.Host)

			r.AwaitSaying("picket admit "+lost.Name, r.A, "doctor")
			r.Picket(r.A, "admit", lost.Name)
			r.awaitVoters("a", "b", "w")
			r.ExpectUndisturbed()
			r.expectFailover(r.A, r.B)
		})
	}
}

func TestHolderThatLostItsDiskIsFencedBeforeItsServiceMoves(t *testing.T) {
	r := start(t)
	r.A.PowerOff()
	r.emptyState(r.A.Host)
	r.A.PowerOn()
	r.ExpectFencedTakeover()
	r.expectNewRun(r.B.Host)
	r.AwaitSaying("picket admit a", r.B, "doctor")
	r.Picket(r.B, "admit", "a")
	r.awaitVoters("a", "b", "w")
	r.expectFailover(r.B, r.A)
}

func TestDamagedStateIsRefusedWithAWayOutThatWorks(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		index       int
		daemon, dir string
		damage      func(whole []byte) []byte
	}{
		"node, cut short": {1, cluster.Daemon, "", func(b []byte) []byte { return b[:len(b)/4] }},
		"node, emptied":   {1, cluster.Daemon, "", func([]byte) []byte { return nil }},
		"witness, overwritten": {2, cluster.WitnessDaemon, "lab", func(b []byte) []byte {
			clear(b[2*os.Getpagesize():])
			return b
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			host := r.Members()[tc.index]
			host.Process(tc.daemon).Kill()
			file := filepath.Join(cluster.StateDir, tc.dir, "ledger.db")
			whole, err := os.ReadFile(host.Path(file))
			r.Must(err)
			r.Must(os.WriteFile(host.Path(file), tc.damage(whole), 0o600))
			r.expectRefusalToStart(host, tc.daemon, file+" is damaged", "Move the file away", "picket admit")

			r.Must(os.Rename(host.Path(file), host.Path(file+".damaged")))
			r.Must(host.Restart(tc.daemon))
			r.AwaitText("picket admit "+host.Name, host.Log)
			r.Picket(r.A, "admit", host.Name)
			r.awaitVoters("a", "b", "w")
			r.ExpectUndisturbed()
			r.expectFailover(r.A, r.B)
		})
	}
}

func (r rig) expectRefusalToStart(h *lab.Host, daemon string, saying ...string) {
	r.Helper()
	seen := len(h.Log())
	r.Must(h.Restart(daemon))
	ctx := r.Ctx()
	if err := h.Process(daemon).Wait(ctx); err == nil || ctx.Err() != nil {
		r.Fatalf("%s should have failed to start: %v", daemon, err)
	}
	for _, text := range saying {
		r.AwaitText(text, func() string { return h.Log()[seen:] })
	}
}

func TestRecoveryAfterTheMajorityIsGone(t *testing.T) {
	r := start(t)
	// b misses the last token, which recovery must still outdo.
	r.B.PowerOff()
	r.Picket(r.A, "restart", "web")
	r.expectNewRun(r.A.Host)
	gone := []*lab.Host{r.A.Host, r.Witness}
	for _, h := range gone {
		h.PowerOff()
	}
	r.B.PowerOn()
	r.AwaitSaying("picket recover", r.B, "why", "web")

	r.refused("stop picketd first", r.B, "recover", "--yes")
	r.terminate(r.B.Host, cluster.Daemon)
	r.refused("", r.B, "recover") // nobody answers its question
	r.Log(r.Picket(r.B, "recover", "--yes"))
	r.Must(r.B.Restart(cluster.Daemon))
	r.expectNewRun(r.B.Host)

	// Together they would be a majority of the old cluster.
	for _, h := range gone {
		h.PowerOn()
	}
	for _, h := range gone {
		r.AwaitText("the cluster was recovered on b", h.Log)
	}
	r.OutlastTolerance()
	r.AwaitStatus(r.B, func(s cluster.Status) bool { return s.Quorate && !s.Members["a"].Voter && !s.Members["w"].Voter })
	r.ExpectUndisturbed()
	r.expectRefusalToStart(r.A.Host, cluster.Daemon, "empty its state directory")

	for _, h := range gone {
		h.PowerOff()
		r.emptyState(h)
		h.PowerOn()
	}
	r.awaitVoters("a", "b", "w")
	r.ExpectUndisturbed()
	r.expectFailover(r.B, r.A)
}

func TestRecoveredNodeGrowsBackWithNewHosts(t *testing.T) {
	r := start(t)
	r.B.PowerOff()
	r.Witness.PowerOff()
	r.AwaitStopped(r.A)
	r.terminate(r.A.Host, cluster.Daemon)
	r.Picket(r.A, "recover", "--yes")
	r.Must(r.A.Restart(cluster.Daemon))
	r.expectNewRun(r.A.Host)

	r.Nodes = r.Nodes[:1]
	c, err := r.AddNode(r.Ctx(), "c")
	r.Must(err)
	r.Must(r.NewWitness("v"))
	r.apply(r.A)
	r.Must(c.EnableDaemon())
	r.Must(r.EnableWitness())
	r.awaitVoters("a", "c", "v")
	r.ExpectUndisturbed()
	r.expectFailover(r.A, c)
}
