package operate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// draftFile is where a changed configuration is put before it is applied.
const draftFile = cluster.ConfigDir + "/draft.toml"

// rig adds an operator's routines to a healthy cluster.
type rig struct{ *clustertest.Rig }

func start(t *testing.T) rig {
	t.Helper()
	return rig{clustertest.Start(t, clustertest.Setup{})}
}

// idleService is a second service, whose address shows where it runs.
func idleService(address fmt.Stringer) string {
	return fmt.Sprintf(`[service.idle]
[[service.idle.resource]]
kind = "process"
command = ["/bin/sleep", "3600"]
[[service.idle.resource]]
kind = "ip"
address = %q
`, address)
}

func (r rig) draft(n *cluster.Node) string {
	r.Helper()
	r.Must(n.WriteFile(draftFile, r.Config(), 0o644))
	return draftFile
}

// apply puts Config in force from the node, and then copies the files around.
func (r rig) apply(n *cluster.Node) {
	r.Helper()
	r.Log(r.Picket(n, "apply", "--yes", r.draft(n)))
	r.Must(r.Distribute(r.Ctx(), n))
}

// refused runs a command that must fail with an error that holds the text.
func (r rig) refused(text string, n *cluster.Node, args ...string) {
	r.Helper()
	if out, err := n.Picket(r.Ctx(), args...); err == nil || !strings.Contains(out+err.Error(), text) {
		r.Fatalf("picket %v: want a failure that says %q, got %v\n%s", args, text, err, out)
	}
}

func (r rig) expectText(got string, wanted ...string) {
	r.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			r.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

// awaitVoters waits until the cluster is healthy with exactly these members.
func (r rig) awaitVoters(names ...string) {
	r.Helper()
	for _, n := range r.Nodes {
		r.AwaitStatus(n, func(s cluster.Status) bool {
			return s.Healthy() && len(s.Members) == len(names) &&
				!slices.ContainsFunc(names, func(name string) bool { return !s.Members[name].Voter })
		})
	}
}

func (r rig) expectWeb(n *cluster.Node, state string) {
	r.Helper()
	s, err := n.Status(r.Ctx())
	r.Must(err)
	if web := s.Services["web"]; web.State != state {
		r.Errorf("web should be %s, and is %+v", state, web)
	}
}

// expectNewRun waits for an answer from one of the hosts, which must bear a
// larger token. Later expectations start from it.
func (r rig) expectNewRun(on ...*lab.Host) {
	r.Helper()
	answer := r.AwaitAnswer(on...)
	if answer.Token <= r.First.Token {
		r.Errorf("the token went from %d to %d", r.First.Token, answer.Token)
	}
	r.First = answer
}

// terminate stops a daemon as its service manager would.
func (r rig) terminate(h *lab.Host, daemon string) {
	r.Helper()
	p := h.Process(daemon)
	p.Signal(syscall.SIGTERM)
	r.Must(p.Wait(r.Ctx()))
}

// reload sends SIGHUP, and waits until the host's log has the text once more.
func (r rig) reload(h *lab.Host, daemon, text string) {
	r.Helper()
	seen := len(h.Log())
	h.Process(daemon).Signal(syscall.SIGHUP)
	r.AwaitText(text, func() string { return h.Log()[seen:] })
}

// emptyState leaves a host that is off as it would be with a new disk.
func (r rig) emptyState(h *lab.Host) {
	r.Helper()
	entries, err := os.ReadDir(h.Path(cluster.StateDir))
	r.Must(err)
	for _, e := range entries {
		r.Must(os.RemoveAll(filepath.Join(h.Path(cluster.StateDir), e.Name())))
	}
}

// expectFailover crashes the holder, and checks that it is off before another takes over.
func (r rig) expectFailover(from, to *cluster.Node) {
	r.Helper()
	since := r.First.At
	from.Crash()
	r.expectNewRun(to.Host)
	holds := r.Lab.Holds(r.VIP)
	if off, ok := from.BMC.PoweredOff(since); !ok || !off.Before(holds[len(holds)-1].From) {
		r.Errorf("the holds are %v, and the BMC of %s recorded %+v", holds, from.Name, from.BMC.Commands())
	}
}
