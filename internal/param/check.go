package param

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Check checks a table decoded from TOML. It returns the values that are right
// and a problem for each one that is not. A secret is refused inline: its
// NAME_file parameter is returned instead, for WithSecrets to read.
func Check(specs []Spec, raw map[string]any) (Values, []Problem) {
	return check(specs, raw, func(s Spec, value any) (any, *Problem) {
		if s.Secret {
			return nil, new(InlineSecret(s.Name))
		}
		converted, problem := fromTOML(s, value)
		if path, _ := converted.(string); problem == nil && namesSecretFile(specs, s) && !filepath.IsAbs(path) {
			return nil, &Problem{Cause: "is not an absolute path", Remedy: "give the file's full path, starting with /"}
		}
		return converted, problem
	})
}

// CheckText is Check for flags and standard input, where every value is text,
// "-" and "_" mean the same in a key, and a secret may be given inline. Lists
// are written "a,b" and tables "k=v,l=w".
func CheckText(specs []Spec, raw map[string]string) (Values, []Problem) {
	spelled := make(map[string]string, len(raw))
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		spelled[underscored(key)] = raw[key]
	}
	return check(specs, spelled, fromText)
}

// Find returns the parameter that CheckText would take a key for.
func Find(specs []Spec, key string) (Spec, bool) {
	return lookUp(withSecretFiles(specs), underscored(key))
}

func underscored(key string) string { return strings.ReplaceAll(key, "-", "_") }

func lookUp(specs []Spec, key string) (Spec, bool) {
	for _, s := range specs {
		if s.Name == key || slices.Contains(s.Aliases, key) {
			return s, true
		}
	}
	return Spec{}, false
}

func check[T any](specs []Spec, raw map[string]T, convert func(Spec, T) (any, *Problem)) (Values, []Problem) {
	specs = withSecretFiles(specs)
	values := Values{}
	givenAs := map[string]string{}
	var problems []Problem
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		s, known := lookUp(specs, key)
		if !known {
			problems = append(problems, Unknown(specs, key))
			continue
		}
		value, problem := convert(s, raw[key])
		if problem == nil && s.Required && isEmpty(value) {
			problem = &Problem{Cause: "is empty", Remedy: withHelp("give it a value", s)}
		}
		if problem == nil && values.Has(s.Name) && !reflect.DeepEqual(values[s.Name], value) {
			problem = &Problem{Cause: "means the same as " + givenAs[s.Name] + ", which has another value", Remedy: "give only " + s.Name}
		}
		givenAs[s.Name] = key
		if problem != nil {
			problem.Key = key
			problems = append(problems, *problem)
			continue
		}
		values[s.Name] = value
	}
	for _, s := range specs {
		if problem := complete(s, values, givenAs); problem != nil {
			problems = append(problems, *problem)
		}
	}
	return values, problems
}

// complete fills in a parameter's default, or says why it cannot be left as it is.
func complete(s Spec, values Values, givenAs map[string]string) *Problem {
	key := s.Name
	if s.Secret {
		key += FileSuffix
		if values.Has(s.Name) && values.Has(key) {
			return &Problem{Key: key, Cause: s.Name + " is given too", Remedy: "give only one of them"}
		}
	}
	switch {
	case givenAs[s.Name] != "" || givenAs[key] != "":
	case s.Default != "":
		value, problem := fromText(s, s.Default)
		if problem != nil {
			return &Problem{Key: key, Cause: "its default is wrong: " + problem.Cause, Remedy: "give it a value"}
		}
		values[s.Name] = value
	case s.Required:
		return &Problem{Key: key, Cause: "is missing", Remedy: withHelp("add it", s)}
	}
	return nil
}

func withHelp(remedy string, s Spec) string {
	if s.Help == "" {
		return remedy
	}
	return remedy + " (" + strings.TrimSuffix(s.Help, ".") + ")"
}

func isEmpty(value any) bool {
	list, isList := value.([]string)
	return value == "" || isList && len(list) == 0
}

// Unknown is the problem with a key that none of specs declares.
func Unknown(specs []Spec, key string) Problem {
	var names, spellings []string
	for _, s := range withSecretFiles(specs) {
		if !s.Secret {
			names = append(names, s.Name)
		}
		spellings = append(append(spellings, s.Name), s.Aliases...)
	}
	remedy := DidYouMean(key, spellings)
	switch {
	case remedy != "":
	case len(names) == 0:
		remedy = "remove it"
	default:
		remedy = "remove it, or use one of " + strings.Join(names, ", ")
	}
	return Problem{Key: key, Cause: "unknown key", Remedy: remedy}
}

// withSecretFiles adds the NAME_file parameter of each secret.
func withSecretFiles(specs []Spec) []Spec {
	all := slices.Clip(specs)
	for _, s := range specs {
		if !s.Secret {
			continue
		}
		file := Spec{Name: s.Name + FileSuffix}
		if _, declared := lookUp(specs, file.Name); declared {
			continue
		}
		for _, alias := range s.Aliases {
			file.Aliases = append(file.Aliases, alias+FileSuffix)
		}
		all = append(all, file)
	}
	return all
}

func namesSecretFile(specs []Spec, file Spec) bool {
	name, isFile := strings.CutSuffix(file.Name, FileSuffix)
	return isFile && slices.ContainsFunc(specs, func(s Spec) bool { return s.Secret && s.Name == name })
}
