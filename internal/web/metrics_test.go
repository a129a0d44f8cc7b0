package web

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

func metricsAfterAFailover(t *testing.T) string {
	d := start(t, database+process("web", "")+process("local", "nodes = ['a']")+process("agent", "everywhere = true"))
	d.loseA()
	d.fenceA("off")
	d.change(func() {
		d.view.Version = "1\"\\\n"
		d.serving["db"] = api.Serving{Active: true}
	})
	return d.get("/metrics").body
}

func TestMetricsDescribeTheCluster(t *testing.T) {
	metrics := strings.NewReplacer(`cluster="billing",`, "", `{cluster="billing"}`, "").Replace(metricsAfterAFailover(t))
	for _, want := range []string{
		`picket_info{node="b",version="1\"\\\n"} 1`,
		`picket_quorate 1`, `picket_survives 0`, `picket_lease_seconds 3`,
		`picket_member_state{member="a",state="fenced"} 1`,
		`picket_link_up{member="a",address="192.0.2.1:7846"} 0`,
		`picket_link_up{member="w",address="192.0.2.3:7846"} 1`,
		`picket_fence_ready{member="b"} 0`, `picket_recent_fences{member="a"} 1`,
		`picket_service_state{service="db",state="running",cause=""} 1`,
		`picket_service_state{service="local",state="blocked",cause="absent"} 1`,
		`picket_service_active{service="db"} 1`, `picket_service_active{service="local"} 0`,
		`picket_service_recent_failovers{service="db"} 1`, `picket_service_standbys_in_sync{service="db"} 0`,
	} {
		if !strings.Contains(metrics, "\n"+want+"\n") {
			t.Errorf("no %s", want)
		}
	}
	for _, name := range []string{"go_goroutines", "process_open_fds", "process_resident_memory_bytes"} {
		if !regexp.MustCompile(`\n` + name + ` [1-9]`).MatchString(metrics) {
			t.Errorf("no figure for %s", name)
		}
	}
	if t.Failed() {
		t.Log(metrics)
	}
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(repo.Path(t, path))
	labtest.Must(t, err)
	return string(text)
}

func TestEveryMetricThatTheRulesNameExists(t *testing.T) {
	metrics := metricsAfterAFailover(t)
	uses := regexp.MustCompile(`\b((?:picket|process|go)_\w+)(?:\{(\w+=))?`).FindAllStringSubmatch(readFile(t, "etc/prometheus/picket.rules.yml"), -1)
	if len(uses) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, use := range uses {
		if !regexp.MustCompile(`\n` + use[1] + `\{.*` + use[2]).MatchString(metrics) {
			t.Errorf("no sample matches %s", use[0])
		}
	}
}

func TestTheManualListsEveryMetricAndRule(t *testing.T) {
	manual := readFile(t, "docs/monitoring.md")
	declared := metricsAfterAFailover(t) + readFile(t, "etc/prometheus/picket.rules.yml")
	for _, name := range regexp.MustCompile(`(?:# TYPE|- alert:) (\w+)`).FindAllStringSubmatch(declared, -1) {
		if !strings.Contains(manual, "`"+name[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", name[1])
		}
	}
}
