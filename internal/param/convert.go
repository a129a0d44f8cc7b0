package param

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// forms says, for each type, what it is and how TOML writes it.
var forms = map[Type]struct{ noun, example string }{
	String:   {"text", `"text", in quotes`},
	Int:      {"a whole number", "digits, without quotes"},
	Bool:     {"true or false", "true or false, without quotes"},
	Duration: {"a duration", `a number and a unit, such as "500ms", "3s" or "1h"`},
	List:     {"a list of text", `["one", "two"]`},
	Table:    {"a table of plain values", `{ name = "value" }`},
}

// fromTOML converts a decoded TOML value. A whole number also serves as text,
// since outlets and cipher suites are named by numbers.
func fromTOML(s Spec, value any) (any, *Problem) {
	switch s.Type {
	case String:
		if text, ok := asText(value); ok {
			return fromText(s, text)
		}
	case Int:
		if kind := Describe(value); kind == forms[Int].noun {
			return fromText(s, fmt.Sprint(value))
		}
	case Bool:
		if truth, ok := value.(bool); ok {
			return truth, nil
		}
	case Duration:
		switch value.(type) {
		case string, int, int64, float64:
			return fromText(s, fmt.Sprint(value))
		}
	case List:
		switch items := value.(type) {
		case []string:
			return toList(s, items)
		case []any:
			return toList(s, items)
		}
	case Table:
		switch entries := value.(type) {
		case map[string]string:
			return toTable(entries)
		case map[string]any:
			return toTable(entries)
		}
	}
	form := forms[s.Type]
	return nil, &Problem{Cause: "must be " + form.noun + ", not " + Describe(value), Remedy: "write " + form.example}
}

// Describe names the type of a decoded TOML value, without showing the value.
func Describe(value any) string {
	switch value.(type) {
	case string:
		return "text"
	case int, int64:
		return forms[Int].noun
	case float64:
		return "a number with a fraction"
	case bool:
		return forms[Bool].noun
	case []any, []string:
		return "a list"
	case []map[string]any:
		return "a list of tables"
	case map[string]any, map[string]string:
		return "a table"
	case time.Time:
		return "a date or time"
	}
	return fmt.Sprintf("%T", value)
}

func asText(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case int, int64:
		return fmt.Sprint(value), true
	}
	return "", false
}

func toList[T any](s Spec, items []T) (any, *Problem) {
	list := make([]string, len(items))
	for i, item := range items {
		text, ok := asText(item)
		if !ok {
			return nil, &Problem{Cause: fmt.Sprintf("item %d must be text, not %s", i+1, Describe(item)), Remedy: "put it in quotes"}
		}
		var problem *Problem
		if list[i], problem = toString(s, text); problem != nil {
			return nil, problem
		}
	}
	return list, nil
}

func toTable[T any](entries map[string]T) (any, *Problem) {
	table := make(map[string]string, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		switch value := any(entries[name]).(type) {
		case string, int, int64, bool:
			table[name] = fmt.Sprint(value)
		default:
			// A fraction too: 1.10 would reach its reader as 1.1.
			return nil, &Problem{Cause: fmt.Sprintf("%q must be text, not %s", name, Describe(value)), Remedy: "put its value in quotes"}
		}
		if _, problem := toString(Spec{}, name+table[name]); problem != nil {
			return nil, problem
		}
	}
	return table, nil
}

func toString(s Spec, text string) (string, *Problem) {
	if strings.ContainsRune(text, 0) {
		return "", &Problem{Cause: "contains a NUL character", Remedy: "remove that character"}
	}
	if len(s.Choices) == 0 {
		return text, nil
	}
	for _, choice := range s.Choices {
		if strings.EqualFold(choice, text) {
			return choice, nil
		}
	}
	return "", &Problem{Cause: quoted(s, text) + " is not allowed", Remedy: "use one of " + strings.Join(s.Choices, ", ")}
}

// quoted shows a wrong value in a message, unless it is secret.
func quoted(s Spec, text string) string {
	if s.Secret {
		return "the value"
	}
	return fmt.Sprintf("%.80q", text)
}

func fromText(s Spec, text string) (any, *Problem) {
	remedy := "write " + forms[s.Type].example
	switch s.Type {
	case String:
		return toString(s, text)
	case Int:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			_, problem := toString(s, strconv.FormatInt(n, 10))
			return n, problem
		}
	case Bool:
		if truth, ok := ParseBool(text); ok {
			return truth, nil
		}
	case Duration:
		if d, ok := parseDuration(text); ok {
			return d, nil
		}
		remedy += ", and not below zero"
	case List:
		return toList(s, splitCommas(text))
	case Table:
		entries := map[string]string{}
		for _, item := range splitCommas(text) {
			name, value, ok := strings.Cut(item, "=")
			if !ok {
				return nil, &Problem{Cause: quoted(s, item) + " has no \"=\"", Remedy: "write name=value,name=value"}
			}
			entries[name] = value
		}
		return toTable(entries)
	}
	return nil, &Problem{Cause: quoted(s, text) + " is not " + forms[s.Type].noun, Remedy: remedy}
}

// ParseBool reads the words that fence agents take for true and false.
func ParseBool(text string) (truth, ok bool) {
	switch strings.ToLower(text) {
	case "1", "yes", "on", "true":
		return true, true
	case "0", "no", "off", "false":
		return false, true
	}
	return false, false
}

func splitCommas(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseDuration(text string) (time.Duration, bool) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		nanoseconds := math.Round(seconds * float64(time.Second))
		return time.Duration(nanoseconds), nanoseconds >= 0 && nanoseconds < math.MaxInt64
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}
