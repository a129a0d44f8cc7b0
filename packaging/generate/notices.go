package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const noticesHeading = `The programs in this package include the Go modules below, unchanged. The source
of each is available from its authors: go mod download MODULE@VERSION
`

var noticeFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-.](txt|md|mit|bsd|apache))?$`)

// notices returns the licences and notices of all that the programs link.
func notices(programs []string) ([]byte, error) {
	modules, err := linkedModules(programs)
	if err != nil {
		return nil, err
	}
	out := bytes.NewBufferString(noticesHeading)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		fmt.Fprintf(out, "\n%[1]s\n%[2]s\n%[1]s\n", strings.Repeat("=", 79), name)
		before := out.Len()
		for _, dir := range slices.Sorted(maps.Keys(modules[name])) {
			if err := appendNotices(out, dir); err != nil {
				return nil, err
			}
		}
		if out.Len() == before {
			return nil, fmt.Errorf("%s has no licence file, so it cannot be shipped", name)
		}
	}
	return out.Bytes(), nil
}

func appendNotices(out *bytes.Buffer, dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if noticeFile.MatchString(entry.Name()) {
			text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "\n%s\n", bytes.TrimSpace(bytes.ReplaceAll(text, []byte("\r"), nil)))
		}
	}
	return err
}

// linkedModules returns, for each module, the directories from its root down to
// each linked package: code that a module took from elsewhere has its own licence.
func linkedModules(programs []string) (map[string]map[string]bool, error) {
	goroot, err := goTool("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	modules := map[string]map[string]bool{"The Go standard library, " + runtime.Version(): {strings.TrimSpace(string(goroot)): true}}
	args := []string{"list", "-deps", "-json=Dir,Module"}
	for _, dir := range programs {
		args = append(args, "./"+dir)
	}
	listing, err := goTool(args...)
	if err != nil {
		return nil, err
	}
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p struct {
			Dir    string
			Module *struct {
				Path, Version, Dir string
				Main               bool
			}
		}
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		if p.Module == nil || p.Module.Main {
			continue
		}
		name := p.Module.Path + "@" + p.Module.Version
		if modules[name] == nil {
			modules[name] = map[string]bool{}
		}
		for dir := p.Dir; strings.HasPrefix(dir, p.Module.Dir); dir = filepath.Dir(dir) {
			modules[name][dir] = true
		}
	}
	return modules, nil
}
