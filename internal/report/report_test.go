package report_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

type faults = apitest.Faults

var two = []string{"a", "b"}

func TestSummarySaysWhatAFailureWouldBreak(t *testing.T) {
	for want, fault := range map[string]func(*faults){
		"Would survive": func(*faults) {},
		"nothing is heard from w, so one more loss would cost the majority":                 func(f *faults) { f.Silent["w"] = true },
		"if a failed, web would stay down: a may still be running it, and cannot be fenced": func(f *faults) { f.Device["a"] = "wrong password" },
		"web is blocked already": func(f *faults) { f.Start["web"] = "exit 1" },
		"b reaches the other voters only through w": func(f *faults) {
			f.Edit = func(v *report.View) { v.Peers["a"] = report.Peer{Reachable: true, Relayed: true} }
		},
	} {
		c := apitest.New(t, two, apitest.Process("web", ""))
		c.Change(fault)
		if s := report.StatusOf(c.View()); !strings.Contains(s.Summary, want) || s.Survives != (want == "Would survive") {
			t.Errorf("want %q, got %v: %s", want, s.Survives, s.Summary)
		}
	}
}

func TestServiceInMaintenanceWouldNotBeTakenOver(t *testing.T) {
	for neighbour, want := range map[string]string{
		"":                "if a failed, web would stay down: it is in maintenance",
		`after = ["web"]`: "if a failed, job and web would stay down (web: it is in maintenance)",
	} {
		c := apitest.New(t, two, apitest.Process("web", `prefer = ["a"]`)+apitest.Process("job", "prefer = [\"a\"]\n"+neighbour))
		if err := c.Order(t.Context(), ledger.Maintain{Services: []string{"web"}, On: true}, 0); err != nil {
			t.Fatal(err)
		}
		if s := report.StatusOf(c.View()); s.Survives || !strings.HasSuffix(s.Summary, want) {
			t.Errorf("want %q, got %s", want, s.Summary)
		}
	}
}

func TestNodeWithATroubleOfItsOwnIsNotAdvisedToRecover(t *testing.T) {
	const trouble = "the cluster was recovered on a without this member"
	c := apitest.New(t, two, apitest.Process("web", ""))
	c.Change(func(f *faults) {
		f.Silent["a"], f.Silent["w"], f.Edit = true, true, func(v *report.View) { v.Troubles = []string{trouble} }
	})
	if e, err := report.Why(c.View(), "web"); err != nil || !strings.Contains(e.Advice, trouble) || strings.Contains(e.Advice, "picket recover") {
		t.Errorf("%q, %v", e.Advice, err)
	}
}

func TestServicesThatCannotFailOverByDesignAreALimitNotARisk(t *testing.T) {
	c := apitest.New(t, two, apitest.Process("backup", `nodes = ["a"]`)+apitest.Process("cache", "everywhere = true"))
	if s := report.StatusOf(c.View()); !s.Survives || len(s.Limits) != 1 || !strings.HasPrefix(s.Limits[0], "backup may run on one node") {
		t.Errorf("%+v", s)
	}
	c.Change(func(f *faults) { f.Silent["a"] = true })
	s := report.StatusOf(c.View())
	if cache := s.Services["cache"]; cache.State != report.Running || cache.Instances["a"].State != report.Blocked || cache.Reason != "it runs on b" {
		t.Errorf("cache: %+v", cache)
	}
}

func TestNodeInDoubtClaimsNothingRuns(t *testing.T) {
	for want, fault := range map[string]func(*faults){
		"no majority": func(f *faults) { f.Silent["a"], f.Silent["w"] = true, true },
		"no lease":    func(f *faults) { f.Edit = func(v *report.View) { v.Lease = 0 } },
		"too new":     func(f *faults) { f.Edit = func(v *report.View) { v.Model, v.Plan, v.Waiting = nil, nil, "too new" } },
	} {
		c := apitest.New(t, two, apitest.Process("web", `prefer = ["b"]`)+apitest.Process("cache", "everywhere = true"))
		c.Change(fault)
		s := report.StatusOf(c.View())
		for name, service := range s.Services {
			if service.State != report.Blocked || !strings.Contains(service.Reason, want) {
				t.Errorf("%s: %s is %+v", want, name, service)
			}
		}
		if e, err := report.Why(c.View(), "web"); s.Survives || len(s.Services) != 2 || err != nil || e.Command == "" {
			t.Errorf("%s: %+v, %+v, %v", want, s, e, err)
		}
	}
	if s := report.StatusOf(&report.View{Node: "a", Waiting: "b is missing"}); s.Members["a"].State != report.Joining || !strings.Contains(s.Summary, "b is missing") {
		t.Errorf("with no ledger: %+v", s)
	}
}

func TestMemberGoesThroughItsStates(t *testing.T) {
	c := apitest.New(t, two, apitest.Database("db"))
	expect := func(member report.MemberState, standby report.StandbyState, change func(*faults)) {
		t.Helper()
		c.Change(change)
		if s := report.StatusOf(c.View()); s.Members["a"].State != member || s.Services["db"].Standbys[0].State != standby {
			t.Errorf("want %s and %s, got %+v and %+v", member, standby, s.Members["a"], s.Services["db"])
		}
	}
	expect(report.Suspect, report.InSync, func(f *faults) { f.Silent["a"], f.Frozen, f.Device["a"] = true, true, "timeout" })
	expect(report.Fencing, report.InSync, func(f *faults) { f.Frozen = false })
	expect(report.Fenced, report.Absent, func(f *faults) { f.Device["a"] = "" })
	expect(report.Up, report.InSync, func(f *faults) { f.Silent["a"] = false })
	expect(report.Lost, report.Absent, func(f *faults) { f.Silent["a"] = true })
}

func TestFailoverIsOneTimelineWithItsPhases(t *testing.T) {
	c := apitest.New(t, two, apitest.Process("web", ""))
	c.Change(func(f *faults) { f.Silent["a"], f.Device["a"] = true, "timeout" })
	if all := report.Failovers(c.View().State); len(all) != 1 || all[0].Complete {
		t.Fatalf("while the fence fails: %+v", all)
	}
	c.Change(func(f *faults) { f.Device["a"] = "" })
	c.Change(func(f *faults) { f.Silent["a"] = false })
	c.Change(func(f *faults) { f.Silent["a"] = true }) // a lost standby is no failover
	all := report.Failovers(c.View().State)
	if len(all) != 1 || !all[0].Complete || !slices.Equal(all[0].Services, []string{"web"}) {
		t.Fatalf("%+v", all)
	}
	var story []string
	sum := 0.0
	for _, e := range all[0].Events {
		story = append(story, string(e.Kind))
	}
	for _, p := range all[0].Phases {
		story, sum = append(story, p.Name), sum+p.Seconds
	}
	const want = "accused accused verdict fence-failed fenced released powered-on granted running joined silence verdict fence grant start"
	if got := strings.Join(story, " "); got != want || all[0].Phases[0].Seconds != apitest.Silence.Seconds() || fmt.Sprintf("%.3f", sum) != fmt.Sprintf("%.3f", all[0].Seconds) {
		t.Errorf("%s\n%+v", got, all[0].Phases)
	}
}

func TestFailedServiceIsAFailoverUntilItRunsAgain(t *testing.T) {
	c := apitest.New(t, two, apitest.Process("web", ""))
	c.Change(func(f *faults) { f.Start["web"] = "exit 1" })
	c.Change(func(f *faults) { f.Start["web"] = "" })
	if all := report.Failovers(c.View().State); len(all) != 1 || all[0].Complete || all[0].Summary != "web failed on a: exit 1" {
		t.Fatalf("%+v", all)
	}
	if err := c.Order(t.Context(), ledger.Clear{Services: []string{"web"}}, 0); err != nil {
		t.Fatal(err)
	}
	if all := report.Failovers(c.View().State); len(all) != 1 || !all[0].Complete {
		t.Errorf("%+v", all)
	}
}

func TestDeviceCannotSteerATerminal(t *testing.T) {
	c := apitest.New(t, two, apitest.Process("web", ""))
	c.Change(func(f *faults) { f.Silent["a"], f.Device["a"] = true, "no\x1b[2J\u009b\u202e\r\nway" })
	v := c.View()
	why, err := report.Why(v, "web")
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal([]any{report.StatusOf(v), report.History(v.State), report.Failovers(v.State), why})
	if err != nil || !strings.Contains(why.Reason, "way") || strings.ContainsAny(string(text), "\u009b\u202e") || strings.Contains(string(text), `\u001b`) {
		t.Errorf("%v: %s", err, text)
	}
}

func largest(t testing.TB) *apitest.Cluster {
	var nodes []string
	var services strings.Builder
	for i := range 31 {
		nodes = append(nodes, fmt.Sprintf("n%02d", i))
	}
	for i := range 1000 {
		services.WriteString(apitest.Process(fmt.Sprint("s", i), ""))
	}
	return apitest.New(t, nodes, services.String())
}

func TestFailoverOfMoreServicesThanHistoryListsEnds(t *testing.T) {
	c := largest(t)
	c.Change(func(f *faults) { f.Silent["n00"] = true })
	v := c.View()
	if all := report.Failovers(v.State); len(all) != 1 || !all[0].Complete {
		t.Errorf("%+v", all)
	}
	if s := report.StatusOf(v); !s.Survives {
		t.Error(s.Summary)
	}
}

func BenchmarkStatusOfTheLargestCluster(b *testing.B) {
	v := largest(b).View()
	for b.Loop() {
		report.StatusOf(v)
	}
}
