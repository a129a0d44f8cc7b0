package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/report"
)

// names picks the candidates for one argument out of the status.
type names func(report.Status) []string

func serviceNames(s report.Status) []string { return sortedKeys(s.Services) }

func memberNames(s report.Status) []string { return sortedKeys(s.Members) }

func nodeNames(s report.Status) []string {
	return slices.DeleteFunc(memberNames(s), func(name string) bool { return s.Members[name].Witness })
}

func serviceAndNodeNames(s report.Status) []string { return append(serviceNames(s), nodeNames(s)...) }

// complete offers each argument the names for its position.
func (a *app) complete(positions ...names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(positions) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeAll(positions[len(args)])(cmd, nil, prefix)
	}
}

// completeAll offers every argument the same names.
func (a *app) completeAll(pick names) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		status, _ := a.client().Status(ctx) // with no daemon there are no names
		return slices.DeleteFunc(pick(status), func(name string) bool {
			return !strings.HasPrefix(name, prefix) || slices.Contains(args, name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}
