//go:build interop

package why

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/pgtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// leftOut are the examples that never end, or need systemd or other programs.
var leftOut = regexp.MustCompile(`--watch|systemctl|ssh|jq|picket (demo|admit|key (add|rotate|prune))`)

// examples returns the command lines of the reference, in its order.
func examples(t *testing.T) (lines []string) {
	line := regexp.MustCompile(`\S(?:.*\\\n)*.*`)
	for _, rest := range strings.Split(repo.Read(t, "docs/commands.md"), "Example:\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		lines = append(lines, line.FindAllString(block, -1)...)
	}
	return slices.DeleteFunc(lines, leftOut.MatchString)
}

func TestInteropTheReferencesExamplesRunAsWritten(t *testing.T) {
	c := pgtest.NewCluster(t, lab.Options{}, options)
	r, unrun := newRig(t, c.Cluster), examples(t)
	c.Create(t)
	// run runs the examples of each command.
	run := func(on *lab.Host, commands ...string) {
		t.Helper()
		for _, command := range commands {
			matches := func(line string) bool { return strings.Contains(line, "picket "+command) }
			if !slices.ContainsFunc(unrun, matches) {
				t.Fatalf("no example of %s is left", command)
			}
			for _, line := range unrun {
				if matches(line) {
					r.shellOn(on, "cd /run; "+line)
				}
			}
			unrun = slices.DeleteFunc(unrun, matches)
		}
	}
	returnToA := func() {
		t.Helper()
		if !r.a.Powered() {
			r.a.PowerOn()
		}
		c.AwaitRedundant(t)
		// After a fence that failed, a must wait until no command to its BMC can be under way.
		r.shell("until picket why db | grep -e 'running on a' -e 'a could take it$'; do sleep 0.2; done; picket move db a")
		c.AwaitRedundant(t)
	}
	a, b := r.a.Host, r.b.Host
	run(labtest.AddHost(t, r.Lab, lab.HostSpec{Name: "new", Disks: []string{cluster.ConfigDir}}), "key new", "init", "version")

	r.Services += cluster.EchoService("web", lab.LAN.ServiceAddr(1), "")
	r.must(r.WriteFile(cluster.ConfigFile, r.Config(), 0o644))
	run(a, "apply", "config show", "check", "witness-config", "doctor", "status", "why", "simulate")
	run(b, "stop", "start", "restart", "clear", "maintenance on", "maintenance off", "fence")
	returnToA()
	run(b, "move")
	r.shell("picket drain a")
	run(b, "undrain", "history")

	returnToA()
	loseNodeAndBMC(r)
	run(b, "attest-off")
	r.a.BMC.SetReachable(true)

	returnToA()
	r.outdateB()
	r.a.Crash()
	r.why("db", "a: it is fenced")
	r.shell("picket undrain b; true")
	run(b, "promote")
	c.App().Write(t, 1, 20*time.Millisecond).Await(t)
	if len(unrun) > 0 {
		t.Errorf("these were not run: %q", unrun)
	}
}
