package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/picket-ha/picket/internal/param"
)

// maxExplained bounds the problems that are printed, and those that get a line
// number or a suggestion, each of which takes a pass over the file.
const maxExplained = 100

// Problem is one thing wrong with a file.
type Problem struct {
	param.Problem // its Key is the full one, or empty for the whole file
	File          string
	Line          int // zero if unknown
}

func (p Problem) Error() string { return p.Fault() + "; " + p.Remedy }

// Fault says where the problem is and what, without the remedy.
func (p Problem) Fault() string {
	where := p.File
	if p.Line > 0 {
		where += fmt.Sprintf(":%d", p.Line)
	}
	if p.Key != "" {
		where += ": " + p.Key
	}
	return where + ": " + p.Cause
}

// Problems is everything wrong with a file. It prints one problem a line.
type Problems []Problem

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxExplained)] {
		lines = append(lines, p.Error())
	}
	if more := len(ps) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

// place is the way to a key: a string for each table, and an index for each
// entry of a list of tables.
type place []any

func (at place) in(steps ...any) place { return slices.Concat(at, steps) }

// String counts entries from 1, as in node.a.fence[1].ip.
func (at place) String() string {
	var b strings.Builder
	for _, step := range at {
		switch step := step.(type) {
		case int:
			fmt.Fprintf(&b, "[%d]", step+1)
		case string:
			fmt.Fprintf(&b, ".%.200s", toml.Key{step})
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// list joins names for a message, leaving out the end of a long list.
func list(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
