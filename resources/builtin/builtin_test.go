package builtin

import (
	"testing"

	"github.com/picket-ha/picket/internal/param"
)

func TestEveryKindIsFoundAndDeclaresEachKeyOnce(t *testing.T) {
	for _, kind := range All() {
		if found, ok := Lookup(kind.Name); !ok || found.Summary != kind.Summary || kind.Check == nil || kind.New == nil {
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
