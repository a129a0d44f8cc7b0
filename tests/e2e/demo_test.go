package e2e

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestDemoTellsTheWholeFailoverOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	programs := labtest.Build(t, cluster.Command, cluster.Daemon, cluster.WitnessDaemon)
	// The demo's own sandbox hides the one that the programs were built in.
	dir := t.TempDir()
	labtest.Must(t, exec.Command("cp", append([]string{"-t", dir}, programs...)...).Run())

	demo := exec.CommandContext(labtest.Context(t), "./picket", "demo")
	demo.Dir, demo.Env = dir, []string{}
	out, err := demo.CombinedOutput()
	story := regexp.MustCompile(`(?s)silence.*verdict.*power off.*confirmed.*token.*address up.*back as a standby.*outage of \d`)
	if err != nil || !story.Match(out) {
		t.Fatalf("%v:\n%s", err, out)
	}
}
