package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/sandbox"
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

func TestUnprivilegedUserCanLookButChangeNothing(t *testing.T) {
	if !sandbox.HasUsers() {
		t.Fatal("a user namespace has no second user: run this test as root")
	}
	r := clustertest.Start(t, setup{})
	asNobody := func(argv ...string) (string, error) {
		return r.B.Output(r.Ctx(), lab.Program{Argv: argv, User: "nobody"})
	}
	if out, err := asNobody(cluster.Command, "status"); !strings.Contains(out, "web") {
		t.Errorf("status: %q, %v", out, err)
	}
	const changed = cluster.ConfigDir + "/changed.toml"
	r.Services = ""
	r.Must(r.B.WriteFile(changed, r.Config(), 0o644))
	for _, command := range []string{"move web b", "fence --yes a", "attest-off --yes a", "apply --yes " + changed} {
		if _, err := asNobody(strings.Fields(cluster.Command + " " + command)...); err == nil || !strings.Contains(err.Error(), "root") {
			t.Errorf("%s: want a refusal that mentions root, got %v", command, err)
		}
	}
	if _, err := asNobody("cat", cluster.KeyFile); err == nil {
		t.Error("the key is readable")
	}
	r.OutlastTolerance()
	r.ExpectUndisturbed()
}
