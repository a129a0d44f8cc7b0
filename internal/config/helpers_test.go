package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/param"
)

// catalog knows a few agents and kinds, so that these tests link none.
type catalog struct{}

var login = []param.Spec{{Name: "ip", Required: true}, {Name: "username"}, {Name: "password", Secret: true}, {Name: "ca_file"}}

func (catalog) Device(agent string, table map[string]any) (param.Values, []param.Problem) {
	if agent == WatchdogAgent {
		return param.Check([]param.Spec{{Name: "timeout", Type: param.Duration, Default: "10s"}}, table)
	}
	return param.Check(login, table)
}

func (catalog) Resource(kind string, table map[string]any) (param.Values, Traits, []param.Problem) {
	v, problems := param.Check([]param.Spec{
		{Name: "address"}, {Name: "command", Type: param.List}, {Name: "data_dir"}, {Name: "password", Secret: true}, {Name: "params", Type: param.Table},
	}, table)
	switch kind {
	case "ip":
		return v, Traits{NeedsFence: true, Exclusive: v.String("address")}, problems
	case "postgres":
		return v, Traits{Replication: Synchronous}, problems
	}
	return v, Traits{}, problems
}

// base is valid, and ends inside node b's first fence entry.
const base = `[cluster]
name = "billing"
[witness.w]
addresses = ["192.0.2.3"]
[node.a]
addresses = ["192.0.2.1"]
[[node.a.fence]]
agent = "ipmi"
ip = "198.51.100.1"
[node.b]
addresses = ["192.0.2.2"]
[[node.b.fence]]
agent = "ipmi"
ip = "198.51.100.2"
`

func edited(old, next string) string { return strings.Replace(base, old, next, 1) }

// plus adds lines to base, separated by semicolons.
func plus(lines string) string { return base + strings.ReplaceAll(lines, ";", "\n") }

func parsed(t testing.TB, text string) *Config {
	t.Helper()
	c, err := Parse("test.toml", []byte(text), catalog{})
	must(t, err)
	return c
}

func refused(t *testing.T, text string) (problems Problems) {
	t.Helper()
	if _, err := Parse("test.toml", []byte(text), catalog{}); !errors.As(err, &problems) {
		t.Fatalf("got %v, want problems", err)
	}
	return problems
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v\nwant %q", err, want)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
