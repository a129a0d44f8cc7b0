// Package expect holds the assertions that the tests of several devices share.
package expect

import (
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/internal/param"
)

func check(a agents.Agent, raw map[string]string) (param.Values, []param.Problem) {
	v, problems := param.CheckText(a.AllParams(), raw)
	if len(problems) > 0 {
		return v, problems
	}
	return v, a.Validate(v)
}

// Valid returns the device that raw describes.
func Valid(t testing.TB, a agents.Agent, raw map[string]string) agents.Configured {
	t.Helper()
	v, problems := check(a, raw)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return agents.Configured{Agent: a, Values: v}
}

// Refused expects key to be the one thing wrong with raw.
func Refused(t *testing.T, a agents.Agent, raw map[string]string, key string) {
	t.Helper()
	if _, problems := check(a, raw); len(problems) != 1 || problems[0].Key != key {
		t.Errorf("%v gives %v, want one problem with %s", raw, problems, key)
	}
}

// Impatient shortens the wait for a power-off that will never be confirmed.
func Impatient(c agents.Configured) agents.Configured {
	c.Values["power_timeout"] = time.Second
	return c
}

// Fence powers the host off. It expects a failure that mentions problem or, if
// that is empty, a confirmation.
func Fence(t *testing.T, c agents.Configured, problem string) {
	t.Helper()
	fencer := agents.NewFencer(agenttest.Target(c))
	defer fencer.Close()
	got := ""
	if _, _, err := fencer.PowerOff(t.Context(), agenttest.Allow); err != nil {
		got = err.Error()
	}
	compare(t, "the fence", got, problem)
}

// Check runs the periodic check. It expects it to mention problem or, if that is empty, to pass.
func Check(t *testing.T, c agents.Configured, problem string) {
	t.Helper()
	compare(t, "the check", agents.Check(t.Context(), c, agents.Identity{}).Problem, problem)
}

func compare(t *testing.T, what, got, want string) {
	t.Helper()
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Fatalf("%s reported %q, want %q", what, got, want)
	}
}

// List returns the machines that the device lists.
func List(t *testing.T, c agents.Configured) []agents.Outlet {
	t.Helper()
	session, err := agents.Login(t.Context(), c, agents.Identity{})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	outlets, err := session.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return outlets
}
