package services

import (
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestWithAfterAndEverywhereHoldThroughAMoveAndAFailover(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{Nodes: threeNodes.Nodes, NoWitness: true, Disks: []string{agentDir}})
	r.installJournal()
	r.Services = journalService("proxy", "everywhere = true") +
		journalService("db", "prefer = [\"a\", \"c\"]\nafter = [\"proxy\"]") +
		journalService("app", "with = [\"db\"]\nafter = [\"db\"]")
	r.start()
	expectInOrder := func(n *cluster.Node, action string, services ...string) {
		t.Helper()
		for i, later := range services[1:] {
			if !r.journaled(n, action, services[i]).Before(r.journaled(n, action, later)) {
				t.Errorf("on %s, the %s of %s came before that of %s", n.Name, action, later, services[i])
			}
		}
	}
	expectAllOn := func(n *cluster.Node) {
		t.Helper()
		r.awaitRunning("app", n)
		expectInOrder(n, "start", "proxy", "db", "app")
	}
	expectAllOn(r.A)

	r.Picket(r.A, "move", "db", "b")
	expectAllOn(r.B)
	expectInOrder(r.A, "stop", "app", "db")

	r.B.Crash()
	r.AwaitEvent(r.A, "fenced", "b", "")
	r.AwaitHealthy()
	expectAllOn(r.A)
	r.awaitOutput(r.A.Host, "cd /run; echo *.up", "app.up db.up proxy.up")
	for _, n := range r.Nodes[1:] {
		r.awaitOutput(n.Host, "cd /run; echo *.up", "proxy.up")
	}
}

func TestCheckRefusesOneUnitInTwoResources(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.Services = `[service.one]
everywhere = true
[[service.one.resource]]
kind = "systemd"
unit = "app"
[[service.two.resource]]
kind = "systemd"
unit = "app.service"
`
	out, err := r.A.Picket(r.Ctx(), "check", r.sharedFile(r.Config()))
	if err == nil {
		t.Fatalf("it was accepted: %s", out)
	}
	if out += err.Error(); !strings.Contains(out, "unit app.service is already used by") || strings.Contains(out, "only one node") {
		t.Error(out)
	}
}
