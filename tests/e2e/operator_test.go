package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

func TestSIGTERMHandsOverWithoutAFence(t *testing.T) {
	r := start(t, setup{})
	daemon := r.a.Process(cluster.Daemon)
	daemon.Signal(syscall.SIGTERM)
	r.must(daemon.Wait(r.ctx()))
	r.expectMoved()
	r.awaitStopped(r.a)
	r.outlastTolerance()
	r.awaitStatus(r.b, func(s cluster.Status) bool { return s.Members["a"].State == "left" })

	r.must(r.a.Restart(cluster.Daemon))
	r.awaitHealthy()
	r.expectNotFenced(r.Nodes...)
}

func TestMoveGoesThereAndBackWithoutAFence(t *testing.T) {
	r := start(t, setup{})
	r.picket(r.a, "move", "web", "b")
	r.expectMoved()
	r.awaitStopped(r.a)

	r.picket(r.a, "move", "web", "a")
	r.awaitAnswer(r.a.Host)
	r.awaitStopped(r.b)
	if s := r.probe.Since(r.first.At).Servers(); len(s) != 3 || s[2].Token <= s[1].Token {
		t.Errorf("the client saw %+v", s)
	}
	r.expectNotFenced(r.Nodes...)
}

func TestFenceCommandCutsThePowerBeforeTheAddressMoves(t *testing.T) {
	r := start(t, setup{})
	r.picket(r.b, "fence", "--yes", "a")
	r.expectFencedTakeover()
}

func TestUnprivilegedUserCanLookButChangeNothing(t *testing.T) {
	if !sandbox.HasUsers() {
		t.Skip("a user namespace has no second user: run this test as root")
	}
	r := start(t, setup{})
	asNobody := func(argv ...string) (string, error) {
		return r.b.Output(r.ctx(), lab.Program{Argv: argv, User: "nobody"})
	}
	if out, err := asNobody(cluster.Command, "status"); !strings.Contains(out, "web") {
		t.Errorf("status: %q, %v", out, err)
	}
	const changed = cluster.ConfigDir + "/changed.toml"
	r.Services = ""
	r.must(r.b.WriteFile(changed, r.Config(), 0o644))
	for _, command := range []string{"move web b", "fence --yes a", "attest-off --yes a", "apply --yes " + changed} {
		if _, err := asNobody(strings.Fields(cluster.Command + " " + command)...); err == nil || !strings.Contains(err.Error(), "root") {
			t.Errorf("%s: want a refusal that mentions root, got %v", command, err)
		}
	}
	if _, err := asNobody("cat", cluster.KeyFile); err == nil {
		t.Error("the key is readable")
	}
	r.outlastTolerance()
	r.expectUndisturbed()
}
