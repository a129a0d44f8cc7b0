package builtin

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/param"
	dt "github.com/picket-ha/picket/resources/internal/drivertest"
)

func TestEveryKindIsFoundAndDeclaresEachKeyOnce(t *testing.T) {
	for _, kind := range All() {
		if found, ok := Lookup(kind.Name); !ok || found.Params[0].Name != kind.Params[0].Name || kind.Check == nil || kind.New == nil {
			t.Errorf("%s is incomplete, or shares its name", kind.Name)
		}
		specs := kind.AllParams()
		for i, spec := range specs {
			if _, twice := param.Find(specs[:i], spec.Name); twice || spec.Help == "" {
				t.Errorf("%s: %s is declared twice or has no help", kind.Name, spec.Name)
			}
		}
	}
	if _, ok := Lookup("IP"); ok {
		t.Error("found a kind that does not exist")
	}
}

func TestEveryKindsPageNamesItsKeysAndHasAValidExample(t *testing.T) {
	block := regexp.MustCompile("(?s)```toml\n(.*?)```")
	for _, kind := range All() {
		name := kind.Name
		if name == "ip" || name == "process" {
			name = "resources"
		}
		page, err := os.ReadFile(repo.Path(t, "docs", name+".md"))
		dt.Must(t, err)
		for _, spec := range kind.Params {
			if spec.Secret {
				spec.Name += param.FileSuffix
			}
			if !strings.Contains(string(page), "`"+spec.Name+"`") {
				t.Errorf("%s.md lacks the key %s", name, spec.Name)
			}
		}
		var example struct {
			Service map[string]struct{ Resource []dt.Settings }
		}
		dt.Must(t, toml.Unmarshal(block.FindSubmatch(page)[1], &example))
		shown := false
		for _, service := range example.Service {
			for _, settings := range service.Resource {
				if settings["kind"] == kind.Name {
					delete(settings, "kind")
					dt.New(t, kind, "a", settings)
					shown = true
				}
			}
		}
		if !shown {
			t.Errorf("%s.md has no example of %s", name, kind.Name)
		}
	}
}
