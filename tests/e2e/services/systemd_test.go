//go:build interop

package services

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/debroot"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

func TestMain(m *testing.M) {
	lab.Init()
	if !sandbox.Inside() {
		if _, err := debroot.Ensure(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	labtest.Main(m)
}

// debianRig is a cluster whose nodes boot Debian, and run Picket's own unit.
type debianRig struct {
	*rig
	systems map[*cluster.Node]*debroot.Host
}

func newDebianRig(t *testing.T) debianRig {
	t.Parallel()
	programs := labtest.Build(t, cluster.Command, cluster.Daemon, cluster.WitnessDaemon)
	l := labtest.New(t, lab.Options{Programs: programs})
	r := debianRig{&rig{T: t, Cluster: &cluster.Cluster{Lab: l, Name: "lab"}}, map[*cluster.Node]*debroot.Host{}}
	r.Witness = labtest.AddHost(t, l, lab.HostSpec{Name: "w", Networks: l.Links(), Disks: []string{cluster.ConfigDir, cluster.StateDir}})
	r.Client = labtest.AddHost(t, l, lab.HostSpec{Name: "client", Networks: l.Links()})
	for _, name := range []string{"a", "b"} {
		system, err := debroot.AddHost(r.ctx(), l, name,
			programs[0]+":/usr/bin/picket", programs[1]+":/usr/sbin/picketd", lab.EchoProgram+":/usr/bin/lab-echo")
		r.must(err)
		n := &cluster.Node{Host: system.Hardware}
		n.BMC, err = bmc.Attach(r.ctx(), l, n.Host, bmc.Simulator)
		r.must(err)
		n.Fence = cluster.IPMIFence(n)
		r.Nodes, r.systems[n] = append(r.Nodes, n), system
		t.Cleanup(func() {
			if t.Failed() {
				journal, _ := system.Run(context.Background(), "journalctl", "--merge", "--lines=100", "--unit=picketd", "--unit=app")
				t.Logf("the journal of %s:\n%s", name, journal)
			}
		})
	}
	r.a, r.b = r.Nodes[0], r.Nodes[1]
	return r
}

// in runs a script under the node's systemd.
func (r debianRig) in(n *cluster.Node, script string) string {
	r.Helper()
	out, err := r.systems[n].Run(r.ctx(), "sh", "-ec", script)
	r.must(err)
	return out
}

func (r debianRig) write(path, content string) {
	r.Helper()
	for _, system := range r.systems {
		r.must(os.MkdirAll(filepath.Dir(system.Path(path)), 0o755))
		r.must(os.WriteFile(system.Path(path), []byte(content), 0o600))
	}
}

func (r debianRig) start() {
	r.Helper()
	unit, err := os.ReadFile(repo.Path(r.T, "packaging/systemd/picketd.service"))
	r.must(err)
	r.write("/etc/systemd/system/picketd.service", string(unit))
	r.write(cluster.ConfigFile, r.Config())
	r.write(cluster.PasswordFile, bmc.Password+"\n")
	r.write(cluster.KeyFile, r.in(r.a, "picket key new /run/key >/dev/null 2>&1; cat /run/key")+"\n")
	r.must(r.Witness.WriteFile(cluster.ConfigDir+"/witness/lab.toml", r.in(r.a, "picket witness-config w"), 0o600))
	r.run(r.Witness, cluster.WitnessDaemon, "--state-dir", cluster.StateDir)
	for _, n := range r.Nodes {
		r.in(n, "systemctl enable --now picketd")
	}
	r.awaitHealthy()
}

func (r debianRig) awaitHealthy() {
	r.Helper()
	for _, n := range r.Nodes {
		r.wait(func() error {
			var status cluster.Status
			out, _ := r.systems[n].Run(r.Context(), "picket", "status", "--json") // the exit status reflects health
			if json.NewDecoder(strings.NewReader(out)).Decode(&status) != nil || !status.Healthy() {
				return fmt.Errorf("the status on %s is %s", n.Name, out)
			}
			return nil
		})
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
		answer := r.awaitAnswer(holder)
		for _, n := range r.Nodes {
			if state := r.in(n, "systemctl show -P ActiveState app"); (state == "active") != (n == holder) {
				t.Errorf("%s answers, and on %s the unit is %s", holder.Name, n.Name, state)
			}
		}
		return answer
	}
	first := expectOnlyOn(r.a)

	r.in(r.a, "systemctl kill --signal=KILL app")
	r.awaitText("the history", "1", func() (string, error) {
		return r.systems[r.a].Run(t.Context(), "sh", "-c", "picket history --json | grep -c 'restarting in place'")
	})
	if again := expectOnlyOn(r.a); again.Started == first.Started || again.Token != first.Token {
		t.Errorf("%+v was restarted in place as %+v", first.Server, again.Server)
	}

	r.a.Freeze()
	moved := r.awaitAnswer(r.b)
	r.expectFencedBefore(r.a, "b started the unit", time.Unix(0, moved.Started))
	r.must(r.systems[r.a].AwaitBoot(r.ctx()))
	r.awaitHealthy()
	expectOnlyOn(r.b)

	r.in(r.b, "picket move web a --yes")
	if back := expectOnlyOn(r.a); first.Token == 0 || moved.Token <= first.Token || back.Token <= moved.Token {
		t.Errorf("the unit got the tokens %d, %d, %d", first.Token, moved.Token, back.Token)
	}

	// Each time, systemd holds the unit's stop back until the daemon has stopped.
	r.in(r.a, "systemctl restart picketd")
	r.awaitHealthy()
	expectOnlyOn(r.b)
	r.must(r.systems[r.b].Reboot(r.ctx()))
	r.awaitHealthy()
	expectOnlyOn(r.a)
	if commands := r.b.BMC.Commands(); len(commands) > 0 {
		t.Errorf("the BMC of b was sent %+v", commands)
	}
	r.must(r.Lab.OneHolder(vip))
}
