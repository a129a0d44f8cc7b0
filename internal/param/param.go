// Package param declares the settings of fence agents and resources once, so
// that TOML, flags, stdin, metadata and the manual all follow one list.
package param

import "time"

// Type says which values a parameter takes.
type Type int

// The parameter types, with the Go type that Values holds for each.
const (
	String   Type = iota // string
	Int                  // int64
	Bool                 // bool
	Duration             // time.Duration, from "3s" or a number of seconds
	List                 // []string
	Table                // map[string]string
)

// Spec declares one parameter.
type Spec struct {
	Name     string
	Aliases  []string // older names that mean the same
	Flag     string   // one-letter command-line flag, if any
	Type     Type
	Default  string   // as a user would write it; empty for none
	Choices  []string // the only values allowed, if limited
	Required bool
	Secret   bool // never printed; a configuration gives NAME_file instead
	Help     string
}

// Problem is one thing wrong with one key.
type Problem struct {
	Key    string
	Cause  string
	Remedy string
}

func (p Problem) Error() string { return p.Key + ": " + p.Cause + "; " + p.Remedy }

// Values are checked parameters under their current names, defaults filled in.
// A getter returns the zero value for a parameter that has none.
type Values map[string]any

// Has reports whether the parameter was given or has a default.
func (v Values) Has(name string) bool { _, ok := v[name]; return ok }

// String returns a String parameter.
func (v Values) String(name string) string { return get[string](v, name) }

// Int returns an Int parameter.
func (v Values) Int(name string) int { return int(get[int64](v, name)) }

// Bool returns a Bool parameter.
func (v Values) Bool(name string) bool { return get[bool](v, name) }

// Duration returns a Duration parameter.
func (v Values) Duration(name string) time.Duration { return get[time.Duration](v, name) }

// List returns a List parameter.
func (v Values) List(name string) []string { return get[[]string](v, name) }

// Table returns a Table parameter.
func (v Values) Table(name string) map[string]string { return get[map[string]string](v, name) }

func get[T any](v Values, name string) T {
	value, _ := v[name].(T)
	return value
}
