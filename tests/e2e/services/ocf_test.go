package services

import (
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestStatefulIsPromotedOnlyAfterTheFence(t *testing.T) {
	const role = "cat /run/role"
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.Services = `[service.db]
prefer = ["a"]
[[service.db.resource]]
kind = "ocf"
agent = "ocf:heartbeat:Stateful"
params = { state = "/run/role" }
promotable = true
`
	r.start()
	// Equal scores leave the choice to whichever copy is ready first.
	old := r.Node(r.awaitService(r.A, "db", func(s cluster.Service) bool { return s.State == "running" }).Node)
	next := map[*cluster.Node]*cluster.Node{r.A: r.B, r.B: r.A}[old]
	r.awaitOutput(old.Host, role, "master")
	r.awaitOutput(next.Host, role, "slave")

	r.Lab.Isolate(next.Host, lab.Management)
	old.Freeze()
	r.AwaitEvent(next, "fence-failed", old.Name, "")
	if got := r.sh(next.Host, role); got != "slave" {
		t.Fatalf("with no fence, the standby is %q", got)
	}

	r.Lab.Heal()
	r.awaitOutput(next.Host, role, "master")
	r.expectFencedBefore(old, "the standby was promoted", r.modified(next, "/run/role"))
	r.AwaitHealthy()
	r.awaitOutput(old.Host, role, "slave")

	r.sh(next.Host, "picket move db "+old.Name+" --yes")
	r.awaitOutput(old.Host, role, "master")
	r.awaitOutput(next.Host, role, "slave")
}
