package fencecmd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/picket-ha/picket/internal/param"
)

const maxInput = 1 << 20

// readInput returns the parameters as text, each known one under its current name.
func (p Program) readInput(args []string, stdin io.Reader) (map[string]string, error) {
	if len(args) > 0 {
		return parseFlags(p.specs(), args)
	}
	content, err := io.ReadAll(io.LimitReader(stdin, maxInput+1))
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	if len(content) > maxInput {
		return nil, errors.New("standard input is longer than 1 MiB; give one name=value a line")
	}
	return parseLines(p.specs(), content)
}

// parseLines quotes no line in its errors, since any could hold a password.
func parseLines(specs []param.Spec, content []byte) (map[string]string, error) {
	text, err := param.CleanText(content)
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	raw := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		if !found || strings.ContainsAny(key, " \t:") {
			return nil, fmt.Errorf("line %d of standard input is not name=value; write it so, with no space before the =", i+1)
		}
		if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
			value = value[1 : len(value)-1]
		}
		if spec, known := param.Find(specs, key); known {
			raw[spec.Name] = value
		} else if !addressedToCluster(key) {
			raw[key] = value
		}
	}
	return raw, nil
}

// addressedToCluster recognises what cluster managers send to every agent.
func addressedToCluster(key string) bool {
	return strings.HasPrefix(key, "pcmk_") || strings.HasPrefix(key, "CRM_meta") ||
		slices.Contains([]string{"nodename", "nodeid", "agent", "crm_feature_set", "provides", "priority", "stonith-timeout"}, key)
}

// parseFlags quotes only names in its errors, for the same reason.
func parseFlags(specs []param.Spec, args []string) (map[string]string, error) {
	raw := map[string]string{}
	flags := newFlagSet(specs)
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		spec, _ := param.Find(specs, flag.Name)
		raw[spec.Name] = value
		return nil
	})
	var unknown *pflag.NotExistError
	var bare *pflag.ValueRequiredError
	switch {
	case errors.As(err, &unknown):
		return nil, fmt.Errorf("there is no flag %q; see --help", unknown.GetSpecifiedName())
	case errors.As(err, &bare):
		return nil, fmt.Errorf("--%s needs a value", bare.GetFlag().Name)
	case err != nil || flags.NArg() > 0:
		return nil, errors.New("an argument is neither a flag nor its value; write --name=value, and see --help")
	}
	return raw, nil
}

func flagName(name string) string { return strings.ReplaceAll(name, "_", "-") }

// newFlagSet takes every value as text, to be checked along with standard input's.
func newFlagSet(specs []param.Spec) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if spec, known := param.Find(specs, name); known {
			name = spec.Name
		}
		return pflag.NormalizedName(flagName(name))
	})
	for _, spec := range specs {
		if spec.Type == param.Bool {
			flags.BoolP(spec.Name, spec.Flag, isTrue(spec.Default), spec.Help)
		} else {
			flags.StringP(spec.Name, spec.Flag, spec.Default, spec.Help)
		}
	}
	return flags
}

func (p Program) writeHelp(w io.Writer) {
	_, _ = fmt.Fprintf(w, "%s.\n\nUsage: %s [flags], or with no flags, name=value lines on standard input.\n"+
		"Exit status: 0 done, 1 failed, 2 the status action found the power off.\n\n%s",
		p.Agent.Summary, p.name(), newFlagSet(p.specs()).FlagUsagesWrapped(100))
}

func isTrue(text string) bool {
	truth, _ := param.ParseBool(text)
	return truth
}
