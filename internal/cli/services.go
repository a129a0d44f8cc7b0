package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

func (a *app) move() *cobra.Command {
	return a.waiting(&cobra.Command{
		Use:   "move SERVICE NODE",
		Short: "Hand a service over to another node",
		Long: `Stops the service, and those that run with it, and starts them on the node. For a
database this is a switchover that loses nothing. It is refused before anything
stops if the node could not take them. A move leaves no rule behind.`,
		Example: "  picket move db b",
		Args:    asUsageSays, ValidArgsFunction: a.complete(serviceNames, nodeNames),
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			node := args[1]
			units, err := movable(v, args[0], node)
			if err != nil {
				return err
			}
			if v, err = a.order(ctx, v, ledger.Move{Services: units, Node: node}, settled(units)); err != nil {
				return err
			}
			a.sayWhere(v, units)
			if held := v.State.Service(args[0]); held == nil || held.Hold.Node != node {
				return fmt.Errorf("%s did not move to %s; see `picket why %[1]s`", args[0], node)
			}
			return nil
		}),
	})
}

// movable returns the units that move with the service, or why they cannot.
func movable(v *api.View, service, node string) ([]string, error) {
	if _, err := unitsOf(v, service); err != nil {
		return nil, err
	}
	if _, err := nodeOf(v, node); err != nil {
		return nil, err
	}
	if doubt := v.Doubt(); doubt != "" {
		return nil, fmt.Errorf("%s; give the order on another node", doubt)
	}
	u := v.Model.Unit(service)
	if u == nil || u.Service.Everywhere {
		return nil, fmt.Errorf("%s runs on every node, so it cannot move; to take it off one, run `picket stop SERVICE@NODE`", service)
	}
	services := report.ServicesOf(v)
	var units []string
	for _, name := range u.Together() {
		switch s := services[name]; {
		case s.Cause == plan.CauseStopped && name != service:
			// An order to it would lie in wait until it is started.
		case slices.Contains([]plan.Cause{plan.CauseStopped, plan.CauseMaintenance, plan.CauseFenceFailed}, s.Cause):
			return nil, fmt.Errorf("%s cannot move: %s%s", name, s.Reason, remedy(s.Advice, s.Command))
		default:
			units = append(units, name)
		}
	}
	if o := plan.Refusal(v.Model, v.State, u, node); o != nil && services[service].Node != node {
		return nil, fmt.Errorf("%s cannot take %s: %s%s", node, service, o.Reason, remedy(o.Advice, o.Command))
	}
	return units, nil
}

func (a *app) start() *cobra.Command {
	return a.runCommand(ledger.Start, "Start services that were stopped",
		"Lets the services run again, forgets where they failed, and waits until they run.")
}

func (a *app) stop() *cobra.Command {
	return a.runCommand(ledger.Stop, "Stop services until they are started again",
		"Stops the services, their standbys and whatever comes after them, and waits for\nthe verified stop. They stay stopped, through reboots too, until `picket start`.")
}

func (a *app) restart() *cobra.Command {
	return a.runCommand(ledger.Restart, "Stop services and start them again",
		"Stops the services, starts them under new tokens, and waits until they run.")
}

func (a *app) runCommand(mode ledger.RunMode, short, long string) *cobra.Command {
	return a.waiting(&cobra.Command{
		Use: string(mode) + " SERVICE...", Short: short, Long: long,
		Example: "  picket " + string(mode) + " web",
		Args:    asUsageSays, ValidArgsFunction: a.completeAll(serviceNames),
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			units, err := unitsOf(v, args...)
			if err != nil {
				return err
			}
			for _, d := range v.Plan {
				if d.Action == plan.Unmanaged && slices.Contains(units, d.Service) {
					return fmt.Errorf("cannot %s %s: %s%s", mode, d.Service, d.Reason, remedy("", d.Obstacle.Command))
				}
			}
			if v, err = a.carryOut(ctx, v, ledger.Run{Services: units, Mode: mode}, units...); err != nil || mode == ledger.Stop {
				return err
			}
			for _, d := range v.Plan {
				if d.Action == plan.Rest && slices.Contains(units, d.Service) {
					return fmt.Errorf("%s cannot start yet%s", d.Service, remedy("", d.Obstacle.Command))
				}
			}
			return nil
		}),
	})
}

func (a *app) maintenance() *cobra.Command {
	return family(&cobra.Command{
		Use:   "maintenance",
		Short: "Leave services alone for a while",
		Long: `A service in maintenance is not watched, started, stopped or failed over, and its
node is not fenced for its sake. With no service named, this holds for all.`,
		Example: "  picket maintenance on db\n  picket maintenance off db",
	},
		a.maintain(true, "Begin maintenance of services, or of the cluster",
			"What runs keeps running, and may be stopped and started by hand on the same node."),
		a.maintain(false, "End maintenance of services, or of the cluster",
			"Every node looks at what it runs, and Picket then starts or stops what it must."))
}

func (a *app) maintain(on bool, short, long string) *cobra.Command {
	word := either(on, "on", "off")
	return a.waiting(&cobra.Command{
		Use: word + " [SERVICE...]", Short: short, Long: long,
		Example:           "  picket maintenance " + word + " db\n  picket maintenance " + word,
		ValidArgsFunction: a.completeAll(serviceNames),
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			units, err := unitsOf(v, args...)
			if err != nil {
				return err
			}
			if v, err = a.carryOut(ctx, v, ledger.Maintain{Services: units, On: on}, units...); err != nil || len(args) > 0 {
				return err
			}
			a.say("Maintenance of the cluster is %s.", word)
			for _, held := range v.State.Services {
				if held.Maintenance && !on {
					a.say("%s is still in maintenance by itself; end that with `picket maintenance off %[1]s`.", held.Name)
				}
			}
			return nil
		}),
	})
}

func (a *app) clear() *cobra.Command {
	return a.waiting(&cobra.Command{
		Use:   "clear SERVICE|NODE",
		Short: "Forget the failures of a service, or the fences of a node",
		Long: `For a service, forgets where it failed and how often it failed over, so that it
may start again at once. For a node, forgets how often it was fenced and what the
checks of its devices found, and calls off a ` + "`picket fence`" + ` that has not happened.
It does not power a node on.`,
		Example: "  picket clear web\n  picket clear a",
		Args:    asUsageSays, ValidArgsFunction: a.complete(serviceAndNodeNames),
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			op := ledger.Clear{Services: v.Model.Units(args[0])}
			if m := v.State.Member(args[0]); m != nil && !m.Witness {
				op.Node = m.Name
			} else if len(op.Services) == 0 {
				return report.NoSuch("service or node", args[0], serviceAndNodeNames(report.StatusOf(v)))
			}
			_, err := a.carryOut(ctx, v, op, op.Services...)
			if err == nil && op.Node != "" {
				a.say("The past fences and device checks of %s are forgotten.", op.Node)
			}
			return err
		}),
	})
}

func (a *app) promote() *cobra.Command {
	var accept bool
	cmd := &cobra.Command{
		Use:   "promote SERVICE NODE --accept-data-loss",
		Short: "Go on with a copy that may lack acknowledged writes",
		Long: `The only way to activate a copy that is not known to be current. It shows what is
known of every copy, then asks. Writes that only the other copies hold are lost
to the service; those nodes set them aside when they return. For a switchover,
use move.`,
		Example: "  picket promote db b --accept-data-loss",
		Args:    asUsageSays, ValidArgsFunction: a.complete(serviceNames, nodeNames),
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			service, node := args[0], args[1]
			units, err := unitsOf(v, service)
			if err != nil {
				return err
			}
			held := v.State.Service(units[0])
			op := ledger.Promote{Service: held.Name, Node: node, Token: held.Token, Who: operator()}
			outcome, err := forecast(v, plan.Hypothesis{Order: op})
			if err != nil {
				return err
			}
			// The record of current copies is not given up for nothing.
			if o := plan.Refusal(v.Model, outcome.State, v.Model.Unit(held.Name), node); o != nil {
				return fmt.Errorf("%s cannot take %s: %s%s", node, service, o.Reason, remedy(o.Advice, o.Command))
			}
			a.printStakes(v, held, node)
			if !accept {
				return fmt.Errorf("nothing was done; to go on with the copy on %s, add --accept-data-loss", node)
			}
			if err := a.confirm(ctx, "Promote %s on %s, and lose what it lacks?", service, node); err != nil {
				return err
			}
			_, err = a.carryOut(ctx, v, op, units...)
			return err
		}),
	}
	cmd.Flags().BoolVar(&accept, "accept-data-loss", false, "give up the writes that the node lacks")
	return a.waiting(cmd)
}

func (a *app) printStakes(v *api.View, held *ledger.Service, node string) {
	rows := [][]string{{"COPY ON", "CURRENT", "LAST REPORTED", ""}}
	for _, name := range v.Model.Unit(held.Name).Nodes {
		r, reported := held.Replicas[name]
		position := fmt.Sprintf("timeline %d, position %X/%X", r.Epoch, r.Offset>>32, uint32(r.Offset))
		if name == held.Last && r.After < held.Token {
			// A holder does not report, so its last word is from before all its writes.
			position, r.Detail = "nothing since it was active", ""
		} else if !reported || r.Empty {
			position = either(reported, "no data", "nothing")
		}
		rows = append(rows, []string{name, either(slices.Contains(held.InSync, name), "yes", "not known"), position, r.Detail})
	}
	a.table(rows)
	switch {
	case slices.Contains(held.InSync, node):
		a.say("%s is on record as current. The other copies will no longer be.", node)
	case len(held.InSync) > 0:
		a.say("Writes that reached %s but not %s will be lost, and may be more than the positions show.\n"+
			"Nothing is lost if you can bring %[1]s back instead.", report.List(held.InSync), node)
	default:
		a.say("No copy is on record as current. Whatever the others hold beyond that on %s will be lost.", node)
	}
}
