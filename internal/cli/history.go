package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/report"
)

func stamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05.000") }

func (a *app) history() *cobra.Command {
	var failoversOnly bool
	var since time.Duration
	cmd := &cobra.Command{
		Use:   "history [SERVICE|NODE]",
		Short: "Show what has happened, with each failover as a timeline",
		Long: `Prints the last 1,000 events, oldest first, or those about one service or node.
Each failover is a timeline: who accused, what the devices answered, and how long
each phase took. Times come from the clock of the member that recorded the event,
so phases are only as exact as those clocks agree.

With --json it prints an array of events; with --failovers too, of failovers.`,
		Example: "  picket history\n  picket history db --since 1h\n  picket history --failovers --json",
		Args:    asUsageSays, ValidArgsFunction: a.complete(serviceAndNodeNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			events, err := a.client().History(cmd.Context())
			if err != nil {
				return err
			}
			failovers, err := a.client().Failovers(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) > 0 {
				events = slices.DeleteFunc(events, func(e report.Event) bool { return !e.Concerns(args[0]) })
				failovers = slices.DeleteFunc(failovers, func(f report.Failover) bool { return !f.Concerns(args[0]) })
				if len(events) == 0 {
					if err := a.mustExist(cmd.Context(), args[0]); err != nil {
						return err
					}
				}
			}
			old := func(e report.Event) bool { return since != 0 && time.Since(e.Time) > since }
			events = slices.DeleteFunc(events, old)
			failovers = slices.DeleteFunc(failovers, func(f report.Failover) bool { return old(f.Events[len(f.Events)-1]) })
			if failoversOnly {
				return show(a, failovers, func(all []report.Failover) { a.printHistory(nil, all) })
			}
			return show(a, events, func(all []report.Event) { a.printHistory(all, failovers) })
		},
	}
	cmd.Flags().BoolVar(&failoversOnly, "failovers", false, "show only the failovers")
	cmd.Flags().DurationVar(&since, "since", 0, "show only this last stretch of time, such as 2h")
	return a.withJSON(cmd)
}

// mustExist keeps a misspelt name from passing for one to which nothing happened.
func (a *app) mustExist(ctx context.Context, name string) error {
	s, err := a.client().Status(ctx)
	if err != nil {
		return err
	}
	if _, isService := report.Find(s.Services, name); isService || slices.Contains(memberNames(s), name) {
		return nil
	}
	return report.NoSuch("service or member", name, append(serviceNames(s), memberNames(s)...))
}

// printHistory prints each failover where it began, and other events between.
func (a *app) printHistory(events []report.Event, failovers []report.Failover) {
	if len(events)+len(failovers) == 0 {
		a.say("Nothing like that is on record.")
	}
	told := map[report.Event]bool{}
	for _, f := range failovers {
		for _, e := range f.Events {
			told[e] = true
		}
	}
	for _, e := range events {
		for ; len(failovers) > 0 && failovers[0].Events[0].Index <= e.Index; failovers = failovers[1:] {
			a.printFailover(failovers[0])
		}
		if !told[e] {
			a.say("%s  %s", stamp(e.Time), e.Text)
		}
	}
	for _, f := range failovers {
		a.printFailover(f)
	}
}

func (a *app) printFailover(f report.Failover) {
	a.say("%s  FAILOVER: %s", stamp(f.Start), f.Summary)
	for _, e := range f.Events {
		a.say("%+22.3fs  | %s", e.Time.Sub(f.Start).Seconds(), e.Text)
	}
	var phases []string
	for _, p := range f.Phases {
		phases = append(phases, fmt.Sprintf("%s %.3fs", p.Name, p.Seconds))
	}
	a.say("%25s= %s: %s", "", either(f.Complete, fmt.Sprintf("took %.3fs", f.Seconds), "UNFINISHED; phases so far"), dash(strings.Join(phases, ", ")))
}
