package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/picket-ha/picket/internal/param"
)

// maxDepth bounds nesting, for which the TOML library has no limit and needs
// quadratic time.
const maxDepth = 32

// secretKey matches keys whose values an error must not quote.
var secretKey = regexp.MustCompile(`(?i)(pass|secret|key|community|token|kg|url)[^.]*$`)

// decode reads a TOML file. If it is not one, the error is a Problems.
func decode(file string, content []byte) (*reader, map[string]any, error) {
	refuse := func(line int, key, cause, remedy string) (*reader, map[string]any, error) {
		return nil, nil, Problems{{File: file, Line: line, Problem: param.Problem{Key: key, Cause: cause, Remedy: remedy}}}
	}
	if len(content) > MaxFileSize {
		return refuse(0, "", fmt.Sprintf("the file is larger than the limit of %d MiB", MaxFileSize>>20), "check that it is the right file")
	}
	text, err := param.CleanText(content)
	if err != nil {
		cause, remedy, _ := strings.Cut(err.Error(), "; ")
		return refuse(0, "", cause, remedy)
	}
	if line := tooDeep(text); line > 0 {
		return refuse(line, "", fmt.Sprintf("brackets or dotted keys nest more than %d deep", maxDepth), "check that every bracket is closed")
	}
	var top map[string]any
	if _, err := toml.Decode(text, &top); err != nil {
		syntax := toml.ParseError{Message: err.Error()}
		errors.As(err, &syntax)
		cause, remedy := explainSyntax(syntax, text)
		return refuse(syntax.Position.Line, syntax.LastKey, cause, remedy)
	}
	return &reader{file: file, text: text}, top, nil
}

func explainSyntax(e toml.ParseError, text string) (cause, remedy string) {
	lines := strings.Split(text, "\n")
	line := lines[min(max(e.Position.Line, 1), len(lines))-1]
	cause = fmt.Sprintf("not valid TOML: %.200s", e.Message)
	if key, _, _ := strings.Cut(line, "="); secretKey.MatchString(e.LastKey) || secretKey.MatchString(key) {
		cause = "not valid TOML"
	}
	switch {
	case strings.Contains(e.Message, "UTF-8"):
		return "the file is not encoded as UTF-8", "save it as UTF-8"
	case strings.Contains(e.Message, "already"):
		return fmt.Sprintf("%.200s", strings.TrimSuffix(e.Message, ".")), "give each key and [table] once; fence, resource and alert entries take double brackets"
	case strings.ContainsAny(line, "“”‘’„"):
		return "the line has typographic quotes", `replace them with plain " quotes`
	case strings.ContainsAny(line, "\u00a0\u200b\u202f\ufeff"):
		return "the line has a no-break space or an invisible character", "type the line again"
	}
	return cause, `write each setting as key = value, with text, addresses and durations in quotes: "3s"`
}

// tooDeep returns the first line that nests beyond maxDepth, or zero.
func tooDeep(text string) int {
	brackets, dots := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '#':
			i = endOf(text, i, "\n", false) - 1
		case '"', '\'':
			quote := text[i : i+1]
			if triple := strings.Repeat(quote, 3); strings.HasPrefix(text[i:], triple) {
				i = endOf(text, i+3, triple, quote == `"`)
				for i+1 < len(text) && text[i+1] == text[i] {
					i++
				}
			} else {
				i = endOf(text, i+1, quote, quote == `"`)
			}
		case '[', '{':
			brackets++
		case ']', '}':
			brackets--
		case '.':
			dots++
		case '\n', ',':
			dots = 0
		}
		if brackets > maxDepth || dots > maxDepth {
			return 1 + strings.Count(text[:i], "\n")
		}
	}
	return 0
}

// endOf returns where the next delimiter starts, or the length of text.
func endOf(text string, i int, delimiter string, escapes bool) int {
	for ; i < len(text) && !strings.HasPrefix(text[i:], delimiter); i++ {
		if escapes && text[i] == '\\' {
			i++
		}
	}
	return min(i, len(text))
}

// locator finds the line of a key. The library tells positions only in errors,
// so it asks for a value to be decoded into a type that refuses everything.
type locator struct {
	meta toml.MetaData
	top  map[string]toml.Primitive
}

type refuser struct{}

func (*refuser) UnmarshalTOML(any) error { return errors.ErrUnsupported }

func newLocator(text string) *locator {
	l := &locator{}
	l.meta, _ = toml.Decode(text, &l.top) // the text has been decoded before
	return l
}

// line returns the line of a key, or of its table if the key is absent, or zero.
func (l *locator) line(at place) int {
	var value toml.Primitive
	table, found := l.top, false
	for _, step := range at {
		switch step := step.(type) {
		case string:
			next, present := table[step]
			if !present {
				return l.lineOf(value, found)
			}
			value, found = next, true
		case int:
			// Of a list of tables the library remembers only the last one's positions.
			var entries []toml.Primitive
			if l.meta.PrimitiveDecode(value, &entries) != nil || step != len(entries)-1 {
				return 0
			}
			value = entries[step]
		}
		table = nil
		_ = l.meta.PrimitiveDecode(value, &table) // what is no table has no keys
	}
	return l.lineOf(value, found)
}

func (l *locator) lineOf(value toml.Primitive, found bool) int {
	var refusal toml.ParseError
	if found {
		errors.As(l.meta.PrimitiveDecode(value, &refuser{}), &refusal)
	}
	return refusal.Position.Line
}
