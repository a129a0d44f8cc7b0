package e2e

import (
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
)

func TestSIGTERMHandsOverWithoutAFence(t *testing.T) {
	r := clustertest.Start(t, setup{})
	daemon := r.A.Process(cluster.Daemon)
	daemon.Signal(syscall.SIGTERM)
	r.Must(daemon.Wait(r.Ctx()))
	r.ExpectMoved()
	r.AwaitStopped(r.A)
	r.OutlastTolerance()
	r.AwaitStatus(r.B, func(s cluster.Status) bool { return s.Members["a"].State == "left" })

	r.Must(r.A.Restart(cluster.Daemon))
	r.AwaitHealthy()
	r.ExpectNotFenced(r.Nodes...)
}

func TestMoveGoesThereAndBackWithoutAFence(t *testing.T) {
	r := clustertest.Start(t, setup{})
	r.Picket(r.A, "move", "web", "b")
	r.ExpectMoved()
	r.AwaitStopped(r.A)

	r.Picket(r.A, "move", "web", "a")
	r.AwaitAnswer(r.A.Host)
	r.AwaitStopped(r.B)
	if s := r.Probe.Since(r.First.At).Servers(); len(s) != 3 || s[2].Token <= s[1].Token {
		t.Errorf("the client saw %+v", s)
	}
	r.ExpectNotFenced(r.Nodes...)
}

func TestFenceCommandCutsThePowerBeforeTheAddressMoves(t *testing.T) {
	r := clustertest.Start(t, setup{})
	r.Picket(r.B, "fence", "--yes", "a")
	r.ExpectFencedTakeover()
}
