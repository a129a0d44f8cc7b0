//go:build interop

package services

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/debroot/debtest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

func TestMain(m *testing.M) { debtest.Main(m, nil) }

// debianRig is a cluster whose nodes boot Debian, and run Picket's own unit.
type debianRig struct {
	*rig
	systems map[*cluster.Node]*debtest.Host
}

func newDebianRig(t *testing.T) debianRig {
	t.Parallel()
	programs := labtest.Build(t, cluster.Command, cluster.Daemon, cluster.WitnessDaemon)
	l := labtest.New(t, lab.Options{Programs: programs})
	c, systems := &cluster.Cluster{Lab: l, Name: "lab"}, map[*cluster.Node]*debtest.Host{}
	labtest.Must(t, c.NewWitness("w"))
	c.Client = labtest.AddHost(t, l, lab.HostSpec{Name: "client", Networks: l.Links()})
	for _, name := range []string{"a", "b"} {
		system := debtest.Boot(t, l, name, programs[0]+":/usr/bin/picket", programs[1]+":/usr/sbin/picketd", lab.EchoProgram+":/usr/bin/lab-echo")
		system.AttachBMC()
		n := &cluster.Node{Host: system.Hardware, BMC: system.BMC}
		n.Fence = cluster.IPMIFence(n)
		c.Nodes, systems[n] = append(c.Nodes, n), system
	}
	return debianRig{&rig{clustertest.New(t, c, address)}, systems}
}

// in runs a script under the node's systemd.
func (r debianRig) in(n *cluster.Node, script string) string {
	r.Helper()
	return r.systems[n].Sh(script)
}

func (r debianRig) write(path, content string) {
	r.Helper()
	for _, system := range r.systems {
		r.Must(os.MkdirAll(filepath.Dir(system.Path(path)), 0o755))
		r.Must(os.WriteFile(system.Path(path), []byte(content), 0o600))
	}
}

func (r debianRig) start() {
	r.Helper()
	r.write("/etc/systemd/system/picketd.service", repo.Read(r.T, "packaging/systemd/picketd.service"))
	r.write(cluster.ConfigFile, r.Config())
	r.write(cluster.PasswordFile, bmc.Password+"\n")
	r.write(cluster.KeyFile, r.in(r.A, "picket key new /run/key >/dev/null 2>&1; cat /run/key")+"\n")
	r.Must(r.Witness.WriteFile(r.WitnessFile(), r.in(r.A, "picket witness-config w"), 0o600))
	r.run(r.Witness, cluster.WitnessDaemon, "--state-dir", cluster.StateDir)
	for _, n := range r.Nodes {
		r.in(n, "systemctl enable --now picketd")
	}
	r.awaitHealthy()
}

func (r debianRig) awaitHealthy() {
	r.Helper()
	for _, n := range r.Nodes {
		r.systems[n].AwaitHealthy()
	}
}

func TestInteropSystemdUnitIsRestartedFailsOverAndIsHandedOver(t *testing.T) {
	r := newDebianRig(t)
	r.write("/etc/systemd/system/app.service", "[Service]\nType=exec\nExecStart=/usr/bin/lab-echo\nRestart=always\n")
	r.Services = fmt.Sprintf(`[service.web]
prefer = ["a"]
[[service.web.resource]]
kind = "systemd"
unit = "app"
[[service.web.resource]]
kind = "ip"
address = %q
`, address)
	r.start()
	expectOnlyOn := func(holder *cluster.Node) lab.Answer {
		t.Helper()
		answer := r.AwaitAnswer(holder.Host)
		for _, n := range r.Nodes {
			if state := r.in(n, "systemctl show -P ActiveState app"); (state == "active") != (n == holder) {
				t.Errorf("%s answers, and on %s the unit is %s", holder.Name, n.Name, state)
			}
		}
		return answer
	}
	first := expectOnlyOn(r.A)

	r.in(r.A, "systemctl kill --signal=KILL app")
	r.systems[r.A].Await("picket history --json | grep -c 'restarting in place' | grep -x 1")
	if again := expectOnlyOn(r.A); again.Started == first.Started || again.Token != first.Token {
		t.Errorf("%+v was restarted in place as %+v", first.Server, again.Server)
	}

	r.A.Freeze()
	moved := r.AwaitAnswer(r.B.Host)
	r.expectFencedBefore(r.A, "b started the unit", time.Unix(0, moved.Started))
	r.Must(r.systems[r.A].AwaitBoot(r.Ctx()))
	r.awaitHealthy()
	expectOnlyOn(r.B)

	r.in(r.B, "picket move web a --yes")
	if back := expectOnlyOn(r.A); first.Token == 0 || moved.Token <= first.Token || back.Token <= moved.Token {
		t.Errorf("the unit got the tokens %d, %d, %d", first.Token, moved.Token, back.Token)
	}

	// Each time, systemd holds the unit's stop back until the daemon has stopped.
	r.in(r.A, "systemctl restart picketd")
	r.awaitHealthy()
	expectOnlyOn(r.B)
	r.Must(r.systems[r.B].Reboot(r.Ctx()))
	r.awaitHealthy()
	expectOnlyOn(r.A)
	r.ExpectNotFenced(r.B)
}
