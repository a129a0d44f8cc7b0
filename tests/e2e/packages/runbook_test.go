//go:build interop

package packages

import (
	"regexp"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab/debroot/debtest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

const runbook = "docs/runbook.md"

// examples fit the runbook's commands to the install guide's cluster.
var examples = strings.NewReplacer("CLUSTER", "billing", "SERVICE", "web", " db", " web", "NODE", "a", "witness-config NAME", "witness-config w", "NAME", "a")

// run runs commands that the runbook gives in its running text, agrees to what
// they ask, and returns what they printed.
func (s *site) run(on *debtest.Host, commands ...string) (out string) {
	s.Helper()
	for _, command := range commands {
		out += on.Sh(examples.Replace(s.quote(runbook, command))+" <<<yes") + "\n"
	}
	return out
}

// block returns the first block of commands under a heading of the runbook.
func (s *site) block(heading string) string {
	s.Helper()
	found := regexp.MustCompile("(?s)# " + heading + "\n.*?```sh\n(.*?)```").FindStringSubmatch(repo.Read(s.T, runbook))
	if found == nil {
		s.Fatalf("the runbook has no commands under %q", heading)
	}
	return found[1]
}

func TestInteropTheRunbookWorksUnderSystemd(t *testing.T) {
	s := newSite(t)
	a, b := s.machines["a"], s.machines["b"]

	t.Log("looking, a new configuration and a new key move nothing")
	s.expectNoGap(func(*debtest.Host) {
		s.run(b, "picket status", "picket why SERVICE", "picket history --since 1h", "picket doctor", "picket history SERVICE",
			"picket simulate --fail NODE", "picket simulate --save state.json", "picket simulate --from state.json --fail NODE",
			"picket maintenance on db", "picket maintenance off db", "picket maintenance on", "picket maintenance off",
			"picket clear SERVICE", "picket clear NODE")
		a.Sh("exec <<<yes; EDITOR='sed -i /^key_file/amax_fences=7'\n" + s.block("Change the configuration"))
		b.Await("picket config show | grep -x max_fences=7")
		s.rotateKey()
	})

	t.Log("a fence device is tried")
	s.run(b, "picket drain a", "picket fence a")
	labtest.Must(t, a.AwaitBoot(debtest.Context(t)))
	s.run(b, "picket undrain a", "picket history NODE --failovers")
	expectAll(t, s.run(b, "picket history NODE"), "a is off")
	if commands := a.BMC.Commands(); len(commands) != 2 || commands[0].On || !commands[1].On {
		t.Errorf("the BMC of a was sent %+v, want off and then on", commands)
	}
	s.awaitHealthy()

	t.Log("a damaged state directory is found in the journal, and repaired")
	s.expectNoGap(func(*debtest.Host) {
		const ledger = "/var/lib/picket/ledger.db"
		a.Sh("systemctl stop picketd; truncate --size 100 " + ledger + "; ! systemctl start picketd")
		a.Expect("picket status &>/dev/null || echo $?", "3")
		a.Await(s.quote(runbook, "journalctl -u picketd") + " | grep -F '" + ledger + " is damaged'")
		a.Sh("mv " + ledger + " .")
		a.Await("systemctl start picketd") // it may join one of systemd's own attempts, which began too early
		b.Await("{ picket status || true; } | grep '" + s.quote(runbook, "it runs with a new state directory") + "'")
		expectAll(t, s.run(b, "picket admit NAME"), examples.Replace(s.quote(runbook, "NAME has its vote again")))
	})

	t.Log("the last node recovers, and the others return")
	s.recoverOnA()
	labtest.Must(t, s.lab.OneHolder(serviceAddress))
}

func (s *site) rotateKey() {
	a, b, w := s.machines["a"], s.machines["b"], s.machines["w"]
	distribute := func() {
		a.Sh("scp -p /etc/picket/{picket.toml,cluster.key} 192.0.2.2:/etc/picket/")
		a.Sh(examples.Replace(s.quote(runbook, "picket witness-config NAME")) +
			" | ssh 192.0.2.3 install -o picket-witness -m 400 /dev/stdin /etc/picket/witness/billing.toml")
		s.run(a, "systemctl reload picketd")
		s.run(b, "systemctl reload picketd")
		s.run(w, "systemctl reload picket-witness")
	}
	old := b.Sh("grep -v '^#' /etc/picket/cluster.key")
	s.run(a, "picket key add /etc/picket/cluster.key")
	distribute()
	s.run(a, "picket key rotate", "picket key prune /etc/picket/cluster.key")
	distribute()
	if strings.Contains(b.Sh("cat /etc/picket/cluster.key"), old) {
		s.Error("the old key is still in the file")
	}
	b.Await("picket doctor")
}

// recoverOnA loses the holder and the witness, and brings them back without their state.
func (s *site) recoverOnA() {
	a, gone := s.machines["a"], []string{"b", "w"}
	stateDirs := map[string]string{"b": "/var/lib/picket", "w": "/var/lib/picket-witness/CLUSTER"}
	_, _, before := s.roles()
	for _, name := range gone {
		s.machines[name].Sh("systemctl disable " + units[name])
	}
	// The witness goes first, or it would help a to fence the holder.
	s.machines["w"].Hardware.PowerOff()
	s.machines["b"].Hardware.PowerOff()
	a.Sh("exec <<<yes\n" + s.block("The majority is lost"))
	s.expectMoved(a, before)
	for _, name := range gone {
		m := s.machines[name]
		m.Hardware.PowerOn()
		labtest.Must(s.T, m.AwaitBoot(debtest.Context(s.T)))
		m.Sh("find " + examples.Replace(s.quote(runbook, stateDirs[name])) + " -mindepth 1 -delete; systemctl enable --now " + units[name])
	}
	s.awaitHealthy()
}
