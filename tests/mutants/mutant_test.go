package main

import (
	"go/parser"
	"go/token"
	"testing"

	"github.com/picket-ha/picket/internal/lab/repo"
)

func TestEveryMutantStillFitsTheSource(t *testing.T) {
	all, err := load()
	if err != nil || len(all) == 0 {
		t.Fatalf("%d mutants: %v", len(all), err)
	}
	for _, m := range all {
		source, err := m.source(repo.Path(t))
		if err == nil {
			_, err = parser.ParseFile(token.NewFileSet(), m.File, source, 0)
		}
		if err != nil {
			t.Errorf("%s: %v", m.Rule, err)
		}
	}
}
