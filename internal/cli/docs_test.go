package cli_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/cli"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the reference in docs/commands.md")

// walk visits the commands below parent, group by group.
func walk(parent *cobra.Command, visit func(*cobra.Command)) {
	for _, group := range append(parent.Groups(), &cobra.Group{}) {
		for _, c := range parent.Commands() {
			if c.GroupID == group.ID {
				visit(c)
				walk(c, visit)
			}
		}
	}
}

func TestCommandsQuotedInTheManualsExist(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	quoted, found := regexp.MustCompile("(?m)(?:`|^ *|&& )picket ([a-z][^`&|>#)\n]*)"), 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range quoted.FindAllStringSubmatch(string(text), -1) {
			found++
			root := cli.Root()
			root.InitDefaultCompletionCmd()
			cmd, rest, err := root.Find(strings.Fields(match[1]))
			if err == nil {
				cmd.InitDefaultHelpFlag()
				err = cmd.ParseFlags(rest)
			}
			// Prose may name a flag without its value.
			if err != nil && !strings.Contains(err.Error(), "needs an argument") {
				t.Errorf("%s: picket %s: %v", page, match[1], err)
			}
		}
	}
	if found == 0 {
		t.Error("no page quotes a command")
	}
}

func TestManualIsTheCommandsOwnHelp(t *testing.T) {
	const path, heading = "../../docs/commands.md", "\n## Reference\n"
	root := cli.Root()
	var text strings.Builder
	fmt.Fprintf(&text, "\n```text\n%s\n\nFlags of every command:\n%s```\n", root.Long, root.PersistentFlags().FlagUsages())
	walk(root, func(c *cobra.Command) {
		if c.Short == "" || c.Long == "" || !strings.Contains(c.Example, "picket "+c.CommandPath()[len("picket "):]) {
			t.Errorf("%s lacks help or an example", c.CommandPath())
		}
		fmt.Fprintf(&text, "\n### %s\n\n%s.\n\n```text\n%s\n\n%s\n\n", c.CommandPath(), c.Short, strings.TrimSuffix(c.UseLine(), " [flags]"), c.Long)
		if flags := c.LocalFlags().FlagUsages(); flags != "" {
			fmt.Fprintf(&text, "Flags:\n%s\n", flags)
		}
		fmt.Fprintf(&text, "Example:\n%s\n```\n", c.Example)
	})
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	opening, reference, _ := strings.Cut(string(page), heading)
	if *rewrite {
		if err := os.WriteFile(path, []byte(opening+heading+text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if reference != text.String() {
		t.Error("docs/commands.md is out of step; run: go test ./internal/cli -rewrite")
	}
}
