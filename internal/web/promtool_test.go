//go:build interop

package web

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab/repo"
)

func promtool(t *testing.T, stdin string, args ...string) {
	cmd := exec.CommandContext(t.Context(), repo.Program(t, "promtool", "prometheus"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestInteropPromtoolAcceptsTheMetrics(t *testing.T) {
	promtool(t, metricsAfterAFailover(t), "check", "metrics")
}

func TestInteropAlertRulesFireWhenTheyShould(t *testing.T) {
	promtool(t, "", "check", "rules", "--lint-fatal", repo.Path(t, "etc/prometheus/picket.rules.yml"))
	promtool(t, "", "test", "rules", "testdata/rules.test.yml")
}
