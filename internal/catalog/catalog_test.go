package catalog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/config"
)

const members = `
[cluster]
name = "test"
[witness.w]
addresses = ["192.0.2.3"]
[node.a]
addresses = ["192.0.2.1"]
[[node.a.fence]]
agent = "ipmi"
ip = "198.51.100.1"
username = "admin"
password_file = "/nonexistent/a"
[node.b]
addresses = ["192.0.2.2"]
[[node.b.fence]]
agent = "watchdog"
device = "/nonexistent/watchdog"
`

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("test.toml", []byte(text), Catalog{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestExampleConfigurationsPass(t *testing.T) {
	c, err := config.Load(filepath.Join("..", "..", "etc", "picket.toml"), Catalog{})
	if err != nil {
		t.Fatal(err)
	}
	if got := c.Service("db").Replication; got != config.Synchronous {
		t.Errorf("the database's replication is %v", got)
	}
}

func TestMistakesAreRefusedOnceWithASuggestion(t *testing.T) {
	for entry, want := range map[string]string{
		"[[service.s.resource]]\nkind = \"postgress\"":                    `did you mean "postgres"?`,
		"[[service.s.resource]]\nkind = \"zzz\"":                          "use one of aws-ip, dns",
		"[[service.s.resource]]\nkind = \"ip\"":                           "resource[1].address",
		"[[node.a.fence]]\nagent = \"redfsh\"":                            `did you mean "redfish"?`,
		"[[node.a.fence]]\nagent = \"watchdog\"\ntimeout = \"3s\"":        `set timeout = "4s"`,
		"[[service.s.resource]]\nkind = \"process\"\ncommand = 5":         "resource[1].command",
		"[[service.s.resource]]\nkind = \"ocf\"\nagent = \"heartbeat:x\"": "ocf:PROVIDER:TYPE",
	} {
		_, err := config.Parse("test.toml", []byte(members+entry), Catalog{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: want one problem with %q, got %v", entry, want, err)
		}
	}
}

func TestHostChecksCoverOnlyWhatTheNodeUses(t *testing.T) {
	c := parse(t, members+"[service.s]\nnodes = [\"a\"]\n[[service.s.resource]]\nkind = \"process\"\ncommand = [\"/nonexistent/app\"]")
	for node, want := range map[string][]string{
		"a": {"service.s.resource[1].command"},
		"b": {"node.a.fence[1].password_file", "node.b.fence[1].device"},
		"":  {"node.a.fence[1].password_file", "service.s.resource[1].command"},
	} {
		var keys []string
		for _, p := range CheckHost(t.Context(), c, node) {
			keys = append(keys, p.Key)
		}
		if !slices.Equal(keys, want) {
			t.Errorf("node %q: got %v, want %v", node, keys, want)
		}
	}
}

func TestParametersAreJudgedOnlyWhereTheOCFAgentIsInstalled(t *testing.T) {
	root := t.TempDir()
	t.Setenv("OCF_ROOT", root)
	c := parse(t, members+"[[service.s.resource]]\nkind = \"ocf\"\nagent = \"ocf:own:App\"\nparams = { colour = \"red\" }\n"+
		"secret_files = { password = \"/nonexistent/password\" }")
	if problems := CheckMetadata(t.Context(), c); len(problems) != 0 {
		t.Errorf("with no agent: %v", problems)
	}
	dir := filepath.Join(root, "resource.d", "own")
	script := `#!/bin/sh
echo '<resource-agent name="App"><parameters><parameter name="color"/><parameter name="password"/></parameters></resource-agent>'
`
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "App"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	if problems := CheckMetadata(t.Context(), c); len(problems) != 1 || !strings.Contains(problems[0].Error(), "colour") {
		t.Errorf("with the agent: %v", problems)
	}
}
