package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/report"
)

// Longer tables are folded, so that status fits one screen.
const (
	memberRows  = 7
	serviceRows = 10
)

func (a *app) status() *cobra.Command {
	var watch, all bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the members and services, and whether a failure would be survived",
		Long: `The first line says whether every service would still run after the loss of any
one member. That takes a majority without it, a fence device that passed its last
check, and a node able to take each service.

A node without a majority or a lease shows every service as blocked, since it
cannot know. Long tables leave out healthy rows. The exit code is 0 whenever the
daemon answered.`,
		Example: "  picket status\n  picket status --watch\n  picket status --json | jq -e .survives",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.client().Status(cmd.Context())
			switch {
			case err != nil:
				return err
			case watch:
				return a.watchStatus(cmd.Context(), all)
			}
			return show(a, s, func(s report.Status) { a.printStatus(s, all) })
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing changes; with --json, one object a line")
	cmd.Flags().BoolVar(&all, "all", false, "leave out no rows")
	return a.withJSON(cmd)
}

func (a *app) watchStatus(ctx context.Context, all bool) error {
	separator, shown := "\n", ""
	if isTerminal(a.out) {
		separator = "\x1b[H\x1b[2J"
	}
	draw := func(screen string) (err error) {
		if screen != shown {
			shown = screen
			_, err = fmt.Fprint(a.out, separator, screen)
		}
		return err
	}
	err := a.client().WatchStatus(ctx, api.Watcher[report.Status]{
		Lost: func(err error) {
			if a.json {
				a.warn("%v", err)
			} else {
				_ = draw(report.Text(err.Error()) + "\nStill trying.\n") // the next status meets the same error
			}
		},
		Next: func(s report.Status) (bool, error) {
			if a.json {
				return false, json.NewEncoder(a.out).Encode(s)
			}
			var screen strings.Builder
			(&app{out: &screen}).printStatus(s, all)
			return false, draw(screen.String())
		},
	})
	if ctx.Err() != nil {
		err = nil // an interrupt is the way to end it
	}
	return err
}

func (a *app) printStatus(s report.Status, all bool) {
	a.say("%s.", s.Summary)
	if s.Revision != 0 {
		a.say("Cluster %s, configuration revision %d, as %s sees it.", s.Cluster, s.Revision, s.Node)
	}
	if s.Maintenance {
		a.say("The cluster is in maintenance: nothing is watched, started or stopped.")
	}
	members := [][]string{{"MEMBER", "STATE", "LINKS", "FENCE", ""}}
	for _, name := range sortedKeys(s.Members) {
		m := s.Members[name]
		links, linksFine := linksCell(m, name == s.Node)
		if all || len(s.Members) <= memberRows || m.State != report.Up || !linksFine || m.Fence != nil && !m.Fence.Ready {
			members = append(members, memberRow(name, m, links))
		}
	}
	a.folded(members, len(s.Members), "up")
	services := [][]string{{"SERVICE", "STATE", "NODE", "TOKEN", ""}}
	for _, name := range sortedKeys(s.Services) {
		if service := s.Services[name]; all || len(s.Services) <= serviceRows || !healthy(service) {
			services = append(services, serviceRow(name, service))
		}
	}
	if !all {
		services = services[:min(len(services), 1+serviceRows)]
	}
	a.folded(services, len(s.Services), either(len(services) > serviceRows, "of any state", "running"))
	for _, section := range []struct {
		title string
		items []string
	}{{"Also at risk:", s.Risks[min(1, len(s.Risks)):]}, {"Trouble on " + s.Node + ":", s.Troubles}, {"By configuration:", s.Limits}} {
		a.list("\n"+section.title, section.items)
	}
}

// folded prints a table that has rows for only some of total.
func (a *app) folded(rows [][]string, total int, others string) {
	if total == 0 {
		return
	}
	a.say("")
	a.table(rows)
	if hidden := total + 1 - len(rows); hidden > 0 {
		a.say("(%d more, %s; --all shows them)", hidden, others)
	}
}

func linksCell(m report.Member, self bool) (cell string, fine bool) {
	up, used := 0, 0
	for _, l := range m.Links {
		up += either(l.State == report.LinkUp, 1, 0)
		used += either(l.State == report.LinkUnused, 0, 1)
	}
	switch {
	case self:
		return "(this node)", true
	case m.Relayed:
		return "relayed", false
	}
	return fmt.Sprintf("%d of %d", up, used), up == used
}

func memberRow(name string, m report.Member, links string) []string {
	fence, note := either(m.Witness, "(witness)", "-"), m.Detail
	if m.Fence != nil {
		fence = either(m.Fence.Ready, "ready", "NOT READY")
		note = cmp.Or(note, m.Fence.Detail)
	}
	return []string{name, string(m.State), links, fence, note}
}

func healthy(s report.Service) bool {
	for _, standby := range s.Standbys {
		if standby.State == report.Absent || standby.State == report.Preparing {
			return false
		}
	}
	return s.State == report.Running
}

func serviceRow(name string, s report.Service) []string {
	var notes []string
	if s.Cause == report.CauseUnknown {
		notes = append(notes, "not known here")
	} else if s.State != report.Running || s.Instances != nil {
		notes = append(notes, s.Reason)
	}
	for _, standby := range s.Standbys {
		notes = append(notes, "standby "+standbyWords(standby))
	}
	return []string{name, string(s.State), either(s.Instances != nil, "(each)", dash(s.Node)), dash(fmt.Sprint(s.Token)), strings.Join(notes, "; ")}
}

func standbyWords(s report.Standby) string {
	words := s.Node + " " + string(s.State)
	if s.Progress != "" && s.State != report.InSync {
		words += " (" + s.Progress + ")"
	}
	return words
}
