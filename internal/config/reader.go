package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// reader walks a decoded file and collects its problems.
type reader struct {
	file, text string
	problems   Problems
	locator    *locator
}

func (r *reader) refuse(at place, cause, remedy string) {
	p := Problem{File: r.file, Problem: param.Problem{Key: at.String(), Cause: cause, Remedy: remedy}}
	if r.explaining() {
		if r.locator == nil {
			r.locator = newLocator(r.text)
		}
		p.Line = r.locator.line(at)
	}
	r.problems = append(r.problems, p)
}

func (r *reader) explaining() bool { return len(r.problems) < maxExplained }

// adopt records problems whose keys are relative to a table.
func (r *reader) adopt(table place, problems []param.Problem) {
	for _, p := range problems {
		at := table
		if p.Key != "" {
			at = table.in(p.Key)
		}
		r.refuse(at, p.Cause, p.Remedy)
	}
}

// values checks a table's own keys. The caller reads those in subtables.
func (r *reader) values(at place, table map[string]any, specs []param.Spec, subtables ...string) param.Values {
	all := slices.Clip(specs)
	for _, name := range subtables {
		all = append(all, param.Spec{Name: name})
	}
	own := maps.Clone(table)
	for _, name := range subtables {
		delete(own, name)
	}
	values, problems := param.Check(all, own)
	for i, p := range problems {
		_, known := param.Find(all, p.Key)
		if _, isTable := table[p.Key].(map[string]any); isTable && !known && len(at) == 2 {
			problems[i].Remedy = fmt.Sprintf(`if it is part of the name, quote the whole name, as in [%s."x.y"]; otherwise %s`, at[0], p.Remedy)
		}
	}
	r.adopt(at, problems)
	return values
}

// split checks the keys of specs and returns the others, for the catalog.
func (r *reader) split(at place, table map[string]any, specs []param.Spec) (param.Values, map[string]any) {
	own, rest := map[string]any{}, maps.Clone(table)
	for _, s := range specs {
		if value, given := table[s.Name]; given {
			own[s.Name] = value
			delete(rest, s.Name)
		}
	}
	return r.values(at, own, specs), rest
}

// table returns a table, which is empty if it is absent.
func (r *reader) table(at place, value any) (map[string]any, bool) {
	table, ok := value.(map[string]any)
	if !ok && value != nil {
		r.refuse(at, "must be a table, not "+param.Describe(value), fmt.Sprintf("start it with [%s], in single brackets", at))
		return nil, false
	}
	return table, true
}

// named visits the tables of [SECTION.NAME] in the order of their names.
func (r *reader) named(section string, value any, limit int, visit func(at place, name string, table map[string]any)) {
	tables, ok := value.(map[string]any)
	switch {
	case !ok && value != nil:
		r.refuse(place{section}, "must be tables with names, not "+param.Describe(value), fmt.Sprintf("start each with [%s.NAME]", section))
	case r.within(place{section}, len(tables), limit):
		for _, name := range slices.Sorted(maps.Keys(tables)) {
			at := place{section, name}
			if table, ok := tables[name].(map[string]any); ok {
				r.checkName(at, name)
				visit(at, name, table)
			} else {
				r.refuse(at, "must be a table, not "+param.Describe(tables[name]), fmt.Sprintf("start each %s with [%s.NAME], in single brackets", section, section))
			}
		}
	}
}

// entries returns the tables of [[KEY]].
func (r *reader) entries(at place, value any, limit int) []map[string]any {
	tables, ok := value.([]map[string]any)
	if inline, isList := value.([]any); isList {
		for _, item := range inline {
			if table, isTable := item.(map[string]any); isTable {
				tables = append(tables, table)
			}
		}
		ok = len(tables) == len(inline)
	}
	if !ok && value != nil {
		r.refuse(at, "must be a list of tables, not "+param.Describe(value), fmt.Sprintf("start each entry with [[%s]], in double brackets", at))
		return nil
	}
	if !r.within(at, len(tables), limit) {
		return nil
	}
	return tables
}

func (r *reader) within(at place, count, limit int) bool {
	if count > limit {
		r.refuse(at, fmt.Sprintf("has %d entries, more than the limit of %d", count, limit), "remove some")
	}
	return count <= limit
}

func (r *reader) checkName(at place, name string) {
	if !validName.MatchString(name) {
		r.refuse(at, fmt.Sprintf("%.80q is not a valid name", name), `use 1 to 63 letters, digits, ".", "_" and "-", starting with a letter or digit`)
	}
}

func (r *reader) name(table place, v param.Values, key string) string {
	if v.Has(key) {
		r.checkName(table.in(key), v.String(key))
	}
	return v.String(key)
}

func (r *reader) path(table place, v param.Values, key string) string {
	if v.Has(key) && !filepath.IsAbs(v.String(key)) {
		r.refuse(table.in(key), "is not an absolute path", "give the file's full path, starting with /")
	}
	return v.String(key)
}

func (r *reader) count(table place, v param.Values, key string, least int) int {
	if v.Has(key) && v.Int(key) < least {
		r.refuse(table.in(key), fmt.Sprintf("%d is too small", v.Int(key)), fmt.Sprintf("use %d or more", least))
	}
	return v.Int(key)
}

// period returns a duration that is neither too short to mean anything nor long
// enough to overflow when added to a clock.
func (r *reader) period(table place, v param.Values, key string) time.Duration {
	return r.duration(table, v, key, 10*time.Millisecond, 10*365*24*time.Hour)
}

func (r *reader) duration(table place, v param.Values, key string, least, most time.Duration) time.Duration {
	d := v.Duration(key)
	if v.Has(key) && (d < least || d > most) {
		r.refuse(table.in(key), Short(d)+" is out of range", fmt.Sprintf("use %s to %s", Short(least), Short(most)))
	}
	return d
}

// Short writes 1h rather than 1h0m0s.
func Short(d time.Duration) string {
	switch {
	case d > 0 && d%time.Hour == 0:
		return fmt.Sprintf("%dh", int64(d/time.Hour))
	case d > 0 && d%time.Minute == 0:
		return fmt.Sprintf("%dm", int64(d/time.Minute))
	}
	return d.String()
}
