package operate

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

func TestOneWitnessServesSeveralClustersOnOnePort(t *testing.T) {
	r := start(t)
	w := r.Witness
	reload := func(clusters int) {
		t.Helper()
		r.reload(w, cluster.WitnessDaemon, fmt.Sprintf("reloaded clusters=%d", clusters))
	}
	sibling, err := r.Sibling(r.Ctx(), "shop", "c", "d")
	r.Must(err)
	shop := rig{clustertest.New(t, sibling, lab.LAN.ServiceAddr(1))}
	r.Must(shop.Install(r.Ctx()))
	r.Must(w.WriteFile(cluster.WitnessDir+"/broken.toml", "cluster = [", 0o644))
	reload(2)
	r.AwaitText("broken.toml", w.Log)
	for _, n := range shop.Nodes {
		r.Must(n.EnableDaemon())
	}
	shop.awaitVoters("c", "d", "w")
	shop.First = shop.AwaitAnswer(shop.A.Host)

	// A cluster's file is overwritten with the other's, whose key is of no use to it.
	own, err := os.ReadFile(w.Path(shop.WitnessFile()))
	r.Must(err)
	others, err := os.ReadFile(w.Path(r.WitnessFile()))
	r.Must(err)
	r.Must(w.WriteFile(shop.WitnessFile(), strings.Replace(string(others), `"lab"`, `"shop"`, 1), 0o600))
	reload(2)
	r.AwaitText("which cluster shop uses", w.Log)
	shop.expectFailover(shop.A, shop.B)
	shop.AwaitHealthy()

	r.Must(w.WriteFile(shop.WitnessFile(), string(own), 0o600))
	r.Must(os.Rename(w.Path(shop.WitnessFile()), w.Path(shop.WitnessFile()+".off")))
	reload(1)
	shop.AwaitStatus(shop.B, func(s cluster.Status) bool { return s.Members["w"].State == "lost" })
	r.AwaitHealthy()
	r.ExpectUndisturbed()
	r.expectFailover(r.A, r.B)

	// It kept its state, and needs no admission.
	r.Must(os.Rename(w.Path(shop.WitnessFile()+".off"), w.Path(shop.WitnessFile())))
	reload(2)
	shop.awaitVoters("c", "d", "w")
}

func TestWitnessOfTwoNodesIsReplaced(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*lab.Host){"running": func(*lab.Host) {}, "dead": (*lab.Host).PowerOff} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			old := r.Witness
			fault(old)
			r.Must(r.NewWitness("v"))
			r.apply(r.B)
			r.Must(r.EnableWitness())
			r.awaitVoters("a", "b", "v")
			old.PowerOff()
			r.ExpectUndisturbed()
			r.expectFailover(r.A, r.B)
		})
	}
}

func TestWitnessRunsWithoutPrivileges(t *testing.T) {
	if !sandbox.HasUsers() {
		t.Fatal("a user namespace has no second user: run this test as root")
	}
	r := start(t)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Witness.Process(cluster.WitnessDaemon).PID()))
	r.Must(err)
	uid, _, err := lab.UserIDs("nobody")
	r.Must(err)
	r.expectText(string(status), "Name:\tpicket-witness", fmt.Sprintf("Uid:\t%[1]d\t%[1]d\t%[1]d\t%[1]d", uid), "CapPrm:\t0000000000000000")
}
