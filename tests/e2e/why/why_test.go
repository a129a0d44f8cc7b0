package why

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/pgtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

var (
	options = cluster.Options{Tolerance: time.Second}
	address = lab.LAN.ServiceAddr(0)
)

// rig is a cluster whose operator sits at node b.
type rig struct {
	*testing.T
	*cluster.Cluster
	a, b *cluster.Node
}

func newRig(t *testing.T, c *cluster.Cluster) *rig {
	r := &rig{T: t, Cluster: c, a: c.Nodes[0], b: c.Nodes[1]}
	r.a.Settings = `after_fence = "off"`
	r.a.Fence += "login_timeout = \"2s\"\n"
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	labtest.Must(r.T, err)
}

// shell runs a line as an operator who answers yes.
func (r *rig) shell(line string) {
	r.Helper()
	r.shellOn(r.b.Host, line)
}

func (r *rig) shellOn(h *lab.Host, line string) {
	r.Helper()
	out, err := h.Output(labtest.Context(r.T), lab.Program{Argv: []string{"sh", "-c", line}, Stdin: "yes\n"})
	r.Logf("$ %s\n%s", line, out)
	r.must(err)
}

// why waits until the first paragraph of the answer has the text, and returns
// the command in it, if any.
func (r *rig) why(service, text string) (command string) {
	r.Helper()
	ctx := labtest.Context(r.T)
	var answer string
	r.must(r.Lab.Wait(ctx, func() error {
		if out, err := r.b.Picket(ctx, "why", service); err == nil {
			answer, _, _ = strings.Cut(out, "\n\n")
		}
		if !strings.Contains(answer, text) {
			return fmt.Errorf("want %q in:\n%s", text, answer)
		}
		return nil
	}))
	r.Logf("$ picket why %s\n%s", service, answer)
	_, command, _ = strings.Cut(answer, "Command:")
	return strings.TrimSpace(command)
}

// helper returns a service that only sleeps.
func helper(settings string) string {
	return fmt.Sprintf("[service.helper]\n%s\n[[service.helper.resource]]\nkind = \"process\"\ncommand = [\"/bin/sleep\", \"3600\"]\n", settings)
}

func typing(line string) func(*rig) { return func(r *rig) { r.Helper(); r.shell(line) } }

func loseNodeAndBMC(r *rig) {
	r.a.BMC.SetReachable(false)
	r.a.PowerOff()
}

// blockages keep "web" from running. The service "helper" is there if it has settings.
var blockages = map[string]struct {
	web, helper string
	block       func(*rig)
	says        string
	mend        func(*rig) // what the advice asks for, if the command is not enough
	command     string
}{
	"stopped": {block: typing("picket stop web"), says: "an operator stopped it", command: "picket start web"},
	"after a stopped service": {
		web: `after = ["helper"]`, helper: `prefer = ["b"]`, block: typing("picket stop helper"),
		says: "it comes after helper, which an operator stopped", command: "picket start helper",
	},
	"with a stopped instance": {
		web: "with = [\"helper\"]\nnodes = [\"a\"]", helper: "everywhere = true",
		block: typing("picket stop web helper && ! picket start web"),
		says:  "helper@a is stopped", command: "picket start helper@a",
	},
	"maintenance": {
		block: func(r *rig) {
			r.shell("picket maintenance on web")
			r.a.Crash()
		},
		says: "it is in maintenance, so it is not taken over from a, which is silent", command: "picket maintenance off web",
	},
	"drained": {
		block: typing("picket stop web && picket drain a && picket drain b && ! picket start web"),
		says:  "a: it is drained; b: it is drained", command: "picket undrain a",
	},
	"fence failed": {block: loseNodeAndBMC, says: "cannot be fenced", command: "picket attest-off a"},
	"after a service that is not fenced": {
		web: `after = ["helper"]`, helper: `prefer = ["a"]`,
		block: func(r *rig) {
			r.shell("picket stop web")
			loseNodeAndBMC(r)
			r.why("helper", "cannot be fenced")
			r.shell("! picket start web")
		},
		says: "helper is blocked: a may still be running it", command: "picket attest-off a",
	},
	"apart": {
		web: `apart = ["helper"]`, helper: `nodes = ["b"]`, block: func(r *rig) { r.a.Crash() },
		says: "a: it is fenced; b: web is kept apart from helper", command: "picket stop helper",
	},
	"only node is off": {
		web: `nodes = ["a"]`, block: func(r *rig) { r.a.Crash() },
		says: "a: it is fenced.\n  What to do: bring a back", mend: func(r *rig) { r.a.PowerOn() },
	},
	"failed everywhere": {
		block: func(r *rig) {
			r.shell("picket stop web")
			for _, n := range r.Nodes {
				r.must(os.Remove(n.Path(workDir)))
			}
			r.shell("! picket start web")
		},
		says: "b: web failed there", mend: makeWorkDirs, command: "picket clear web",
	},
	"too many failovers": {
		web: "max_failovers = 1",
		block: func(r *rig) {
			r.shell("picket move web b")
			r.must(os.Remove(r.b.Path(workDir)))
			r.shell("picket restart web; true")
			r.why("web", "web is running on a")
			makeWorkDirs(r)
			r.shell("picket start web")
			r.a.Crash()
		},
		says: "has reached its limit of failovers", command: "picket clear web",
	},
	"watchdog not armed": {
		web: `nodes = ["a"]`,
		block: func(r *rig) {
			fence := r.a.Fence
			r.a.Fence += "[[node.a.fence]]\nagent = \"watchdog\"\ndevice = \"" + cluster.ConfigDir + "/no-watchdog\"\n"
			r.shell("picket stop web")
			r.apply()
			r.shell("! picket start web --timeout 10ms")
			r.a.Fence = fence
		},
		says: "a: its watchdog is not armed", mend: (*rig).apply,
	},
	"no majority": {
		block: func(r *rig) {
			r.a.PowerOff()
			r.Witness.PowerOff()
		},
		says: "b has no majority",
		mend: func(r *rig) {
			r.shell("picket doctor | grep 'b does not hear w'")
			r.Witness.PowerOn()
		},
	},
}

// workDir is where web runs. It cannot start on a node that lacks it.
const workDir = cluster.ConfigDir + "/work"

func makeWorkDirs(r *rig) {
	for _, n := range r.Nodes {
		r.must(os.MkdirAll(n.Path(workDir), 0o755))
	}
}

func (r *rig) apply() {
	r.Helper()
	r.must(r.WriteFile(cluster.ConfigFile, r.Config(), 0o644))
	r.shell("picket apply " + cluster.ConfigFile)
}

func TestWhyNamesTheCauseAndItsCommandUnblocks(t *testing.T) {
	t.Parallel()
	for name, b := range blockages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, labtest.NewCluster(t, lab.Options{}, options))
			r.Services = cluster.EchoService("web", address, "prefer = [\"a\"]\n"+b.web)
			r.Services = strings.Replace(r.Services, "command =", fmt.Sprintf("directory = %q\ncommand =", workDir), 1)
			if b.helper != "" {
				r.Services += helper(b.helper)
			}
			makeWorkDirs(r)
			r.must(r.Start(labtest.Context(t)))
			r.why("web", "web is running on a")

			b.block(r)
			command := r.why("web", b.says)
			if b.mend != nil {
				b.mend(r)
			}
			if b.command != "" {
				if command != b.command {
					t.Fatalf("the command is %q, want %q", command, b.command)
				}
				r.shell(command)
			}

			probe, err := r.Client.Probe(address.Addr(), 20*time.Millisecond)
			r.must(err)
			_, err = probe.Await(labtest.Context(t))
			r.must(err)
			r.why("web", "web is running")
			r.must(r.Lab.OneHolder(address.Addr()))
		})
	}
}

// outdateB drains b, and writes to the database on a.
func (r *rig) outdateB() {
	r.Helper()
	r.shell("picket drain b")
	// A commit returns only once the cluster has stopped counting on b.
	_, err := pgtest.SQL(labtest.Context(r.T), r.a, "CREATE TABLE only_on_a ()")
	r.must(err)
}

func TestWhyOffersAStaleCopyOfADatabase(t *testing.T) {
	t.Parallel()
	c := pgtest.NewCluster(t, lab.Options{}, options)
	r := newRig(t, c.Cluster)
	c.Create(t)
	r.outdateB()
	r.a.Crash()
	r.why("db", "a: it is fenced")
	r.shell("picket undrain b; true")

	r.shell(r.why("db", "bring a back and nothing is lost"))
	c.App().Write(t, 1, 20*time.Millisecond).Await(t)
}
