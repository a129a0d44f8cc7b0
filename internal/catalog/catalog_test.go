package catalog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/config"
)

const examplePath = "../../etc/picket.toml"

// members returns the example without its services, and with files that no host has.
func members(t *testing.T) string {
	t.Helper()
	example, err := os.ReadFile(examplePath)
	if err != nil {
		t.Fatal(err)
	}
	text, _, _ := strings.Cut(string(example), "[service.")
	return strings.ReplaceAll(text, "/etc/picket/", "/nonexistent/")
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	c, err := config.Parse("test.toml", []byte(text), Catalog{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestExampleConfigurationsPass(t *testing.T) {
	c, err := config.Load(examplePath, Catalog{})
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
		_, err := config.Parse("test.toml", []byte(members(t)+entry), Catalog{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: want one problem with %q, got %v", entry, want, err)
		}
	}
}

func TestThisHostIsKnownByItsNameOrElseItsAddress(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	host = strings.ToUpper(host)
	local, alsoLocal, far := []string{"127.0.0.1:1"}, []string{"127.0.0.1:2"}, []string{"far.example:1"}
	for want, nodes := range map[string][]config.Node{
		host:  {{Name: "one", Addresses: local}, {Name: host, Addresses: far}},
		"two": {{Name: "one", Addresses: far}, {Name: "two", Addresses: local}},
		"":    {{Name: "one", Addresses: local}, {Name: "two", Addresses: alsoLocal}},
	} {
		if got := ThisNode(&config.Config{Nodes: nodes}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestHostChecksCoverOnlyWhatTheNodeUses(t *testing.T) {
	c := parse(t, members(t)+"[[node.b.fence]]\nagent = \"watchdog\"\ndevice = \"/nonexistent/watchdog\"\n"+
		"[service.s]\nnodes = [\"a\"]\n[[service.s.resource]]\nkind = \"process\"\ncommand = [\"/nonexistent/app\"]")
	for node, want := range map[string][]string{
		"a": {"node.b.fence[1]", "service.s.resource[1]"},
		"b": {"node.a.fence[1]", "node.b.fence[2]"},
		"":  {"node.a.fence[1]", "node.b.fence[1]", "service.s.resource[1]"},
	} {
		var entries []string
		for _, p := range CheckHost(t.Context(), c, node) {
			entries = append(entries, p.Key[:strings.LastIndex(p.Key, ".")])
		}
		if !slices.Equal(slices.Compact(entries), want) {
			t.Errorf("node %q: got %v, want %v", node, entries, want)
		}
	}
}

func TestHostChecksCountFenceEntriesAsTheFileDoes(t *testing.T) {
	c := parse(t, strings.Replace(members(t), "[[node.a.fence]]",
		"[[node.a.fence]]\nagent = \"watchdog\"\ndevice = \"/nonexistent/watchdog\"\nlevel = 2\n[[node.a.fence]]\nlevel = 1", 1))
	if problems := CheckHost(t.Context(), c, "b"); len(problems) != 1 || problems[0].Key != "node.a.fence[2].password_file" {
		t.Errorf("got %v", problems)
	}
}

func TestParametersAreJudgedOnlyWhereTheOCFAgentIsInstalled(t *testing.T) {
	root := t.TempDir()
	t.Setenv("OCF_ROOT", root)
	c := parse(t, members(t)+"[[service.s.resource]]\nkind = \"ocf\"\nagent = \"ocf:own:App\"\nparams = { colour = \"red\" }\n"+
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
