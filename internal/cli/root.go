// Package cli is the picket command.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/lab/demo"
	"github.com/picket-ha/picket/internal/version"
)

const (
	defaultConfig   = "/etc/picket/picket.toml"
	defaultStateDir = "/var/lib/picket"
)

// The exit codes, which the root command's help explains.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitUnfinished  = 4
)

// app is one run of the command: its streams, and the flags that commands share.
type app struct {
	in          io.Reader
	out, errOut io.Writer

	socket  string
	yes     bool
	json    bool
	timeout time.Duration
	parsed  bool // the command line was understood
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Run runs the command with its arguments, and returns the exit code.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	a := &app{in: in, out: out, errOut: errOut}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	printLines(errOut, "picket: "+err.Error())
	switch {
	case !a.parsed || errors.As(err, new(usageError)):
		printLines(errOut, fmt.Sprintf("Usage: %s\nSee `%s --help`.", cmd.UseLine(), cmd.CommandPath()))
		return exitUsage
	case errors.Is(err, api.ErrUnreachable):
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			printLines(errOut, "Start picketd on this node, or name its socket with --socket or PICKET_SOCKET.")
		}
		return exitUnreachable
	case errors.Is(err, errUnfinished), errors.Is(err, api.ErrUnsure):
		return exitUnfinished
	}
	return exitFailed
}

// Root returns the tree of commands, from which manuals and completions are made.
func Root() *cobra.Command {
	return (&app{in: os.Stdin, out: os.Stdout, errOut: os.Stderr}).root()
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "picket",
		Short: "Set up, inspect and operate a Picket cluster",
		Long: `Picket keeps each service running on exactly one of a few hosts. Run this command
on any node. Every user may run status, why and history; the rest needs root.

Exit codes:
  0  done, or the question was answered
  1  refused or failed; for check and doctor, a problem was found
  2  the command line is wrong
  3  the daemon does not answer
  4  the wait ended before the outcome was known; the order may still take effect`,
		Example:           "  picket status\n  picket why db",
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		PersistentPreRun:  func(*cobra.Command, []string) { a.parsed = true },
	}
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	root.PersistentFlags().StringVar(&a.socket, "socket", "", "the daemon's socket (default $PICKET_SOCKET, or "+api.DefaultSocket+")")
	root.PersistentFlags().BoolVarP(&a.yes, "yes", "y", false, "answer yes to any question")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, c := range commands {
			c.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Understand", a.status(), a.why(), a.history(), a.simulate(), a.doctor())
	group("Operate", a.move(), a.start(), a.stop(), a.restart(), a.drain(), a.undrain(), a.maintenance())
	group("Repair", a.clear(), a.fence(), a.attestOff(), a.promote(), a.admit(), a.recover())
	group("Configure", a.initialize(), a.check(), a.apply(), a.config(), a.key(), a.witnessConfig())
	root.AddCommand(a.demo(), a.version())
	return root
}

// family makes a command that only holds others, and fails without one of them.
func family(parent *cobra.Command, children ...*cobra.Command) *cobra.Command {
	parent.Args = cobra.NoArgs
	parent.RunE = func(*cobra.Command, []string) error { return usagef("%s needs a subcommand", parent.Name()) }
	parent.AddCommand(children...)
	return parent
}

// asUsageSays checks the arguments against the command's usage line, in which
// NAME is required, [NAME] is optional and NAME... may be repeated.
func asUsageSays(cmd *cobra.Command, args []string) error {
	words := slices.DeleteFunc(strings.Fields(cmd.Use)[1:], func(word string) bool { return strings.HasPrefix(word, "-") })
	switch {
	case len(args) < len(words) && !strings.HasPrefix(words[len(args)], "["):
		return fmt.Errorf("%s is missing", strings.TrimSuffix(words[len(args)], "..."))
	case len(args) > len(words) && !strings.Contains(cmd.Use, "..."):
		return fmt.Errorf("%.80q is one argument too many", args[len(words)])
	}
	return nil
}

func (a *app) client() *api.Client {
	return api.NewClient(cmp.Or(a.socket, os.Getenv("PICKET_SOCKET"), api.DefaultSocket), catalog.Catalog{})
}

func (a *app) demo() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Show a failover on this machine",
		Long: `Runs two nodes and a witness in private namespaces, cuts the active node off,
and prints what each party saw. It touches no real network or power, needs no
root where user namespaces are allowed, and leaves nothing behind.`,
		Example: "  picket demo",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), a.out) },
	}
}

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this command's version",
		Long:    "Prints this command's version. Each member's is in `picket status --json`.",
		Example: "  picket version",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Run: func(*cobra.Command, []string) { a.say("picket %s", version.String()) },
	}
}
