package plan_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

var forecastServices = apitest.Database("db") + apitest.Process("web", "prefer = [\"a\"]\nafter = [\"db\"]\nwith = [\"db\"]") +
	apitest.Process("cache", "everywhere = true") + apitest.Process("mail", "prefer = [\"c\"]\napart = [\"web\"]")

func holders(s *ledger.State) (all []string) {
	for _, v := range s.Services {
		all = append(all, fmt.Sprint(v.Name, " ", v.Hold.Node, " ", v.Hold.Running))
	}
	return all
}

func TestForecastEndsWhereTheClusterDoes(t *testing.T) {
	for name, tc := range map[string]struct {
		plan.Hypothesis
		brokenDevice string
		step         string
	}{
		"a node fails":       {plan.Hypothesis{Down: []string{"a"}}, "", "a is fenced through ipmi 198.51.100.1"},
		"its device fails":   {plan.Hypothesis{Down: []string{"a"}}, "no route", "a cannot be fenced: ipmi 198.51.100.1: no route"},
		"the majority fails": {plan.Hypothesis{Down: []string{"b", "w"}}, "", "a stops db when its lease runs out"},
		"a drain":            {plan.Hypothesis{Order: ledger.Drain{Node: "a", On: true}}, "", "a stops cache@a: a is drained"},
		"a stop":             {plan.Hypothesis{Order: ledger.Run{Services: []string{"db"}, Mode: ledger.Stop}}, "", "a stops web: it comes after db, which an operator stopped"},
	} {
		t.Run(name, func(t *testing.T) {
			c := apitest.New(t, []string{"a", "b", "c"}, forecastServices)
			c.Change(func(f *apitest.Faults) { f.Device["a"] = tc.brokenDevice })
			v := c.View()
			before := v.State.Encode()
			outcome, err := plan.Forecast(v.Model, v.State, tc.Hypothesis)
			if err != nil || !slices.Contains(outcome.Steps, tc.step) {
				t.Fatalf("%v; steps:\n%s", err, strings.Join(outcome.Steps, "\n"))
			}
			if !bytes.Equal(before, v.State.Encode()) {
				t.Error("the forecast changed the state")
			}
			c.Change(func(f *apitest.Faults) {
				for _, name := range tc.Down {
					f.Silent[name] = true
				}
			})
			if tc.Order != nil {
				if err := c.Order(t.Context(), tc.Order, v.State.Orders); err != nil {
					t.Fatal(err)
				}
			}
			if got, want := holders(outcome.State), holders(c.View().State); !slices.Equal(got, want) || outcome.Quorate != c.View().Quorate {
				t.Errorf("forecast %q\nhappened %q", got, want)
			}
		})
	}
}

func TestForecastOfAConfigurationTouchesOnlyWhatChanges(t *testing.T) {
	c := apitest.New(t, []string{"a", "b"}, apitest.Process("old", "")+apitest.Process("kept", ""))
	v := c.View()
	suppose := func(from, to string) (plan.Outcome, error) {
		next, err := config.Parse("next", []byte(strings.ReplaceAll(v.Model.Config.Text, from, to)), c.Catalog())
		if err != nil {
			t.Fatal(err)
		}
		return plan.Forecast(v.Model, v.State, plan.Hypothesis{Model: plan.NewModel(next)})
	}
	outcome, err := suppose("service.old", "service.new")
	if steps := strings.Join(outcome.Steps, "\n"); err != nil || len(outcome.Steps) != 2 || !strings.Contains(steps, "stops old") || !strings.Contains(steps, "starts new") {
		t.Errorf("%v; steps:\n%s", err, steps)
	}
	if _, err := suppose("node.a", "node.z"); err == nil || !strings.Contains(err.Error(), "picket drain a") {
		t.Errorf("removing a holder: %v", err)
	}
}

func TestUncheckedDeviceIsNotCountedOn(t *testing.T) {
	v := apitest.New(t, []string{"a", "b"}, "").View()
	a := v.State.Member("a")
	if r := v.Model.Readiness(a, []string{"a"}); !strings.Contains(r.Problem, "no other node") {
		t.Errorf("alone: %+v", r)
	}
	a.Checks = nil
	if r := v.Model.Readiness(a, []string{"a", "b"}); r.Problem != "b has yet to check its ipmi device" {
		t.Errorf("unchecked: %+v", r)
	}
}
