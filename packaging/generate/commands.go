package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// describeCommand returns a page for the command and for each one below it.
func describeCommand(cmd *cobra.Command, section int) []page {
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	var below []page
	commands := list{title: "COMMANDS"}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			commands.items = append(commands.items, item{child.Name(), child.Short + ". See " + pageName(child) + "(1)."})
			below = append(below, describeCommand(child, section)...)
		}
	}
	options := list{title: "OPTIONS"}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			options.items = append(options.items, describeFlag(f))
		}
	})
	return append(below, page{
		name: pageName(cmd), section: section, summary: cmd.Short, synopsis: cmd.UseLine(),
		description: cmp.Or(cmd.Long, cmd.Short), example: cmd.Example, lists: []list{commands, options},
		seeAlso: slices.DeleteFunc([]string{"picket(1)", "picketd(8)", "picket-witness(8)"}, func(other string) bool {
			return strings.HasPrefix(other, pageName(cmd)+"(")
		}),
	})
}

func describeFlag(f *pflag.Flag) item {
	value, usage := pflag.UnquoteUsage(f)
	term := strings.TrimSpace("--" + f.Name + " " + value)
	if f.Shorthand != "" {
		term = "-" + f.Shorthand + ", " + term
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	return item{term, usage}
}
