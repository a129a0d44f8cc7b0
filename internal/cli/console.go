package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/picket-ha/picket/internal/report"
)

// printLines is the way of all prose to the terminal, which no text can steer.
func printLines(w io.Writer, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintln(w, strings.TrimRight(report.Text(line), " "))
	}
}

func (a *app) say(format string, args ...any) { printLines(a.out, fmt.Sprintf(format, args...)) }

func (a *app) warn(format string, args ...any) {
	printLines(a.errOut, "Warning: "+fmt.Sprintf(format, args...))
}

// list prints the items under a title, or nothing if there are none.
func (a *app) list(title string, items []string) {
	if len(items) > 0 {
		a.say("%s", title)
	}
	for _, item := range items {
		a.say("  %s", report.Text(item))
	}
}

// table prints rows in aligned columns.
func (a *app) table(rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, report.Text(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // a Builder takes everything
	a.say("%s", strings.TrimSuffix(text.String(), "\n"))
}

// withJSON gives the command --json.
func (a *app) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

// show prints the value as JSON if that was asked for, and else through prose.
func show[T any](a *app, value T, prose func(T)) error {
	if !a.json {
		prose(value)
		return nil
	}
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

const maxAnswer = 1024 // bytes

// confirm returns nil only if the operator says yes.
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	if a.yes {
		return nil
	}
	fmt.Fprint(a.errOut, report.Text(fmt.Sprintf(format, args...)), " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(a.in, maxAnswer)).ReadString('\n') // no line is no answer
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	// A terminal echoes the end of the answer's line.
	if !isTerminal(a.in) || !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(a.errOut)
	}
	switch {
	case slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))):
		return nil
	case answer == "":
		return errors.New("the question got no answer, so nothing was done; answer it, or pass --yes")
	}
	return errors.New("nothing was done")
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
