package operate

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestClientLosesNothingWhileTheClusterIsRebuiltAroundIt(t *testing.T) {
	r := start(t)
	for _, step := range []struct {
		name string
		do   func()
	}{
		{"add a node", r.addNode},
		{"replace the witness", r.replaceWitness},
		{"raise the tolerance", r.raiseTolerance},
		{"rotate the key", r.rotateKey},
		{"lower the tolerance", func() { r.changeTolerance(time.Second) }},
		{"add and remove a service", r.addAndRemoveService},
		{"drain, undrain and remove a node", r.retireNode},
	} {
		began := time.Now()
		step.do()
		if r.ExpectUndisturbed(); t.Failed() {
			t.Fatalf("that was the step %q", step.name)
		}
		t.Logf("%s: %v", step.name, time.Since(began).Round(time.Millisecond))
	}
	r.ExpectNotFenced(r.A)
	holder := slices.IndexFunc(r.Nodes, func(n *cluster.Node) bool { return n.Name == r.First.Host })
	r.expectFailover(r.Nodes[holder], r.Nodes[1-holder])
	r.awaitVoters("b", "c", "v")
}

func (r rig) addNode() {
	c, err := r.AddNode(r.Ctx(), "c")
	r.Must(err)
	r.apply(r.A)
	r.Must(c.EnableDaemon())
	r.awaitVoters("a", "b", "c", "w")
}

func (r rig) replaceWitness() {
	old := r.Witness
	r.Must(r.NewWitness("v"))
	r.apply(r.B)
	r.Must(r.EnableWitness())
	r.awaitVoters("a", "b", "c", "v")
	r.terminate(old, cluster.WitnessDaemon)
}

func (r rig) rotateKey() {
	spread := func() {
		r.Must(r.Distribute(r.Ctx(), r.A))
		for _, n := range r.Nodes {
			r.reload(n.Host, cluster.Daemon, "a majority of the voters is heard")
		}
		r.reload(r.Witness, cluster.WitnessDaemon, "reloaded")
		r.AwaitHealthy()
	}
	keys := func() []config.Key {
		keys, err := config.LoadKeys(r.B.Path(cluster.KeyFile))
		r.Must(err)
		return keys
	}
	old := keys()[0]
	r.Picket(r.A, "key", "add", cluster.KeyFile)
	r.refused("would be cut off", r.A, "key", "rotate", "--timeout", "200ms")
	spread()
	r.Picket(r.A, "key", "rotate")
	r.Picket(r.A, "key", "prune", cluster.KeyFile)
	spread()
	if now := keys(); len(now) != 1 || now[0].Transport().ID() == old.Transport().ID() {
		r.Errorf("the key was %v, and now the file has %v", old, now)
	}
}

func (r rig) changeTolerance(to time.Duration) {
	old := r.Tolerance
	r.Tolerance = to
	r.apply(r.A)
	time.Sleep(old + time.Second/2) // until no lease from before is left
	r.AwaitHealthy()
}

// raiseTolerance ends with a pause for which the old value would have had a fenced.
func (r rig) raiseTolerance() {
	r.changeTolerance(4 * time.Second)
	daemon := r.A.Process(cluster.Daemon)
	daemon.Signal(syscall.SIGSTOP)
	time.Sleep(r.Tolerance / 2)
	daemon.Signal(syscall.SIGCONT)
	r.AwaitHealthy()
}

func (r rig) addAndRemoveService() {
	address, before := lab.LAN.ServiceAddr(1), r.Services
	r.Services += idleService(address)
	r.apply(r.B)
	if holders := r.Lab.Holders(address.Addr()); len(holders) != 1 {
		r.Errorf("apply has returned, and the new address has the holds %v", r.Lab.Holds(address.Addr()))
	}
	r.Services = before
	r.apply(r.B)
	if holds := r.Lab.Holds(address.Addr()); len(holds) != 1 || holds[0].Until.IsZero() {
		r.Errorf("apply has returned, and the removed address has the holds %v", holds)
	}
}

func (r rig) retireNode() {
	all := r.Nodes
	r.Nodes, r.Services = all[1:], cluster.EchoService("web", lab.LAN.ServiceAddr(0), "")
	r.refused("picket drain a", r.B, "apply", "--yes", r.draft(r.B))
	r.Nodes = all
	r.ExpectUndisturbed()

	r.Picket(r.B, "drain", "a")
	r.expectNewRun(all[1].Host, all[2].Host)
	r.AwaitStopped(r.A)
	r.refused("drained", r.B, "move", "web", "a")
	r.Picket(r.B, "undrain", "a")
	r.AwaitHealthy()

	r.Picket(r.A, "drain", "a")
	r.Nodes = all[1:]
	r.apply(r.B)
	r.awaitVoters("b", "c", "v")
	r.terminate(r.A.Host, cluster.Daemon)
}
