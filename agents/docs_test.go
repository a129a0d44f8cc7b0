package agents_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ipmi/ipmitest"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// blocks returns a page's code blocks in one language, of which there must be some.
func blocks(t *testing.T, page, language string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(repo.Path(t, "docs", page))
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s block: %v", page, language, err)
	}
	return found
}

var prompted = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*\n)`)

// replay runs the commands of a console transcript with the programs in bin, and
// expects the transcript's other lines as their output.
func replay(t *testing.T, transcript, bin string) {
	t.Helper()
	script := "PATH=" + bin + ":$PATH\n"
	for _, command := range prompted.FindAllStringSubmatch(transcript, -1) {
		script += command[1]
	}
	shell := exec.CommandContext(t.Context(), "sh", "-c", script)
	shell.Dir = t.TempDir()
	if got, err := shell.CombinedOutput(); err != nil || string(got) != prompted.ReplaceAllString(transcript, "") {
		t.Errorf("%s\nprinted %q, %v", transcript, got, err)
	}
}

func TestThePluginAnswersAsItsPageShows(t *testing.T) {
	const page = "writing-a-plugin.md"
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "fence_relay"), []byte(blocks(t, page, "sh")[0]), 0o700); err != nil {
		t.Fatal(err)
	}
	replay(t, strings.Join(blocks(t, page, "console"), ""), bin)
}

func TestTheFenceAgentAnswersAsItsPageShows(t *testing.T) {
	bin := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "../cmd/fence_picket_ipmi")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	standIns := strings.NewReplacer(
		"-a 198.51.100.1", "-a 127.0.0.1 -u "+ipmitest.Start(t).Port,
		"198.51.100.1", "127.0.0.1",
		"/etc/picket/bmc.password", agenttest.PasswordFile(t))
	replay(t, standIns.Replace(strings.Join(blocks(t, "fence-agents.md", "console"), "")), bin)
}

func TestThePagesDevicesAreAccepted(t *testing.T) {
	for _, block := range append(blocks(t, "devices.md", "toml"), blocks(t, "writing-a-plugin.md", "toml")...) {
		var file struct {
			Node struct {
				A struct{ Fence [1]map[string]any }
			}
		}
		if _, err := toml.Decode(block, &file); err != nil {
			t.Fatal(err)
		}
		table := file.Node.A.Fence[0]
		agent, _ := table["agent"].(string)
		delete(table, "agent")
		delete(table, "level")
		if _, problems := (catalog.Catalog{}).Device(agent, table); len(problems) > 0 {
			t.Errorf("%s%v", block, problems)
		}
	}
}
