package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

//go:embed mutants.toml
var list string

// mutant is the source without one safety rule.
type mutant struct {
	Rule, File, Old, New string
}

func load() ([]mutant, error) {
	var file struct{ Mutant []mutant }
	_, err := toml.Decode(list, &file)
	return file.Mutant, err
}

// source returns the mutated file.
func (m mutant) source(root string) (string, error) {
	text, err := os.ReadFile(filepath.Join(root, m.File))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(text), m.Old); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once; bring mutants.toml up to date", m.File, m.Old, n)
	}
	return strings.Replace(string(text), m.Old, m.New, 1), nil
}

// hunt returns the first test that fails, if any: in the file's own package, or
// else in those that drive whole clusters.
func (m mutant) hunt() (pkg, test string, err error) {
	dir, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return "", "", err
	}
	defer os.RemoveAll(dir)
	overlay, err := m.writeOverlay(dir)
	if err != nil {
		return "", "", err
	}
	for _, pkg := range slices.Compact([]string{path.Dir(m.File), "quorum", "tests/sim"}) {
		if test, err := firstFailure(pkg, "-overlay", overlay); test != "" || err != nil {
			return pkg, test, err
		}
	}
	return "", "", nil
}

func (m mutant) writeOverlay(dir string) (string, error) {
	source, err := m.source(".")
	if err != nil {
		return "", err
	}
	mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	spec, err := json.Marshal(map[string]map[string]string{"Replace": {m.File: mutated}})
	return overlay, errors.Join(err, os.WriteFile(mutated, []byte(source), 0o600), os.WriteFile(overlay, spec, 0o600))
}

// firstFailure runs a package's tests. Code that does not build is an error, not a catch.
func firstFailure(pkg string, flags ...string) (string, error) {
	out, err := exec.Command("go", slices.Concat([]string{"test", "-json", "-failfast", "-vet=off", "-timeout=2m"}, flags, []string{"./" + pkg})...).Output()
	var printed strings.Builder
	for line := range bytes.Lines(out) {
		var event struct{ Action, Test, Output string }
		if json.Unmarshal(line, &event) == nil && event.Action == "fail" && event.Test != "" {
			test, _, _ := strings.Cut(event.Test, "/")
			return test, nil
		}
		printed.WriteString(event.Output)
	}
	if err != nil {
		return "", fmt.Errorf("go test ./%s: %w\n%s", pkg, err, &printed)
	}
	return "", nil
}
