package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/report"
)

func (a *app) why() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "why SERVICE",
		Short: "Say why a service is where it is, or what blocks it",
		Long: `Says why the service runs where it does, and where else it could. If it is
blocked, says by what, and gives the command that would unblock it. If it waits
for other services, follows them to the one at fault. One node's instance of a
service that runs everywhere is named SERVICE@NODE.`,
		Example: "  picket why db",
		Args:    asUsageSays, ValidArgsFunction: a.complete(serviceNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			e, err := a.client().Why(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return show(a, e, a.printExplanation)
		},
	})
}

func (a *app) printExplanation(e report.Explanation) {
	if e.Instances == nil {
		a.printCause(e.Name, e.Service, e.Behind...)
	}
	for _, node := range sortedKeys(e.Instances) {
		a.printCause(e.Name+"@"+node, e.Instances[node])
	}
	var standbys, elsewhere, recent []string
	for _, s := range e.Standbys {
		standbys = append(standbys, standbyWords(s))
	}
	for _, p := range e.Elsewhere {
		line := p.Node + either(p.Able, " could take it", " cannot take it")
		if p.Reason != "" {
			line += either(p.Able, " by a move, but ", ": ") + p.Reason
		}
		if p.Command != "" && p.Command != e.Command {
			line += " (" + p.Command + ")"
		}
		elsewhere = append(elsewhere, line)
	}
	for _, event := range e.Recent {
		recent = append(recent, stamp(event.Time)+"  "+event.Text)
	}
	a.list("\nStandbys:", standbys)
	a.list("\nOther nodes:", elsewhere)
	a.list("\nLately:", recent)
}

func (a *app) printCause(name string, s report.Service, behind ...report.Awaited) {
	if s.State == report.Running {
		a.say("%s is running on %s, with token %d, because %s.", name, s.Node, s.Token, s.Reason)
		return
	}
	text := fmt.Sprintf("%s is %s: %s.", name, stateWords(s.State), s.Reason)
	for _, other := range behind {
		text += fmt.Sprintf("\n%s is %s: %s.", other.Name, stateWords(other.State), other.Reason)
	}
	a.say("%s%s", text, remedy(s.Advice, s.Command))
}
