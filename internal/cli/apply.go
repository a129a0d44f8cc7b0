package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/plan"
)

func (a *app) apply() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Change the configuration of the whole cluster",
		Long: `Shows how the file differs from the configuration in force and the steps that
would follow, asks, and commits it for all nodes at once. Services that it does
not change are not restarted. It is refused if another operator's command came in
between, or if it needs something that this node lacks.

An added member gets its vote once its daemon runs. A removed one loses its vote
once the others are a majority without it; drain it first.`,
		Example: "  picket apply --dry-run /etc/picket/picket.toml\n  picket apply /etc/picket/picket.toml",
		Args:    asUsageSays,
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			next, err := config.Load(args[0], catalog.Catalog{})
			if err != nil {
				return err
			}
			if len(config.Diff(v.Model.Config, next)) == 0 {
				a.say("There is no change: %s means the same as revision %d, which is in force.", args[0], v.State.Config.Revision)
				return nil
			}
			units, err := a.preview(ctx, v, next)
			if err != nil || dryRun {
				return err
			}
			if err := a.confirm(ctx, "Apply it?"); err != nil {
				return err
			}
			if v, err = a.configure(ctx, v, next.Text, v.State.Config.KeyID, settled(units)); err != nil {
				return err
			}
			a.sayWhere(v, units)
			a.say("Revision %d is in force. Copy the file to every node, so that none has a stale one.", v.State.Config.Revision)
			a.list("Still to come:", awaitedMembers(v, next))
			return nil
		}),
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the difference and the steps, and change nothing")
	return a.waiting(cmd)
}

// configure commits a configuration, and follows it until the goal is reached.
// The daemon may reload before it answers, and the ledger then tells the outcome.
func (a *app) configure(ctx context.Context, from *api.View, text, keyID string, g goal) (*api.View, error) {
	err := a.client().Configure(ctx, from, text, keyID)
	if err != nil && !errors.Is(err, api.ErrUnsure) {
		return nil, err
	}
	committed := err == nil
	return a.follow(ctx, from, func(v *api.View) (string, error) {
		if committed = committed || v.State.Config.Document == text && v.State.Config.KeyID == keyID; !committed {
			return "", errors.New("the change did not take effect; see `picket history`, then try again")
		}
		pending, err := g(v)
		if err != nil {
			err = fmt.Errorf("the change is in force, but %w", err)
		}
		return pending, err
	})
}

// preview shows what the configuration would do, and returns the units concerned.
func (a *app) preview(ctx context.Context, v *api.View, next *config.Config) ([]string, error) {
	if err := api.MayReplace(v, next); err != nil {
		return nil, err
	}
	a.list(fmt.Sprintf("Changes from revision %d:", v.State.Config.Revision), config.Diff(v.Model.Config, next))
	if err := a.checkThisNode(ctx, v, next); err != nil {
		return nil, err
	}
	outcome, err := forecast(v, plan.Hypothesis{Model: plan.NewModel(next)})
	if err != nil {
		return nil, err
	}
	units, steps := affected(v, outcome), outcome.Steps
	for _, d := range outcome.Plan {
		if d.Action == plan.Wait {
			steps = append(steps, d.Service+" is blocked: "+d.Reason)
		}
	}
	if len(units) == 0 {
		steps = append(steps, "no service is started, stopped or moved")
	}
	a.list("What would follow:", append(steps, awaitedMembers(v, next)...))
	return units, nil
}

// checkThisNode refuses what would newly fail here. What fails already must not
// stand in the way of a change that may be urgent.
func (a *app) checkThisNode(ctx context.Context, v *api.View, next *config.Config) error {
	if next.Node(v.Node) == nil {
		return nil
	}
	var problems []error
	if path := next.Cluster.KeyFile; path != v.Model.Config.Cluster.KeyFile {
		ids, err := keyIDs(path)
		if err == nil && !slices.Contains(ids, v.State.Config.KeyID) {
			err = fmt.Errorf("%s lacks the key in force; copy %s there, on every node", path, v.Model.Config.Cluster.KeyFile)
		}
		problems = append(problems, err)
	}
	old := catalog.CheckHost(ctx, v.Model.Config, v.Node)
	for _, p := range catalog.CheckHost(ctx, next, v.Node) {
		if slices.ContainsFunc(old, func(known param.Problem) bool { return known.Cause == p.Cause }) {
			a.warn("%v", p)
		} else {
			problems = append(problems, p)
		}
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("nothing was changed, since the file would not work on %s:\n%w", v.Node, err)
	}
	return nil
}

// awaitedMembers says which changes of voters the configuration leaves to be made.
func awaitedMembers(v *api.View, c *config.Config) []string {
	var lines []string
	members := c.Addresses()
	for _, name := range sortedKeys(members) {
		switch {
		case v.State.Member(name) != nil:
		case c.Node(name) != nil:
			lines = append(lines, name+" gets its vote once picketd runs there, with this file, the key and the secrets")
		default:
			lines = append(lines, fmt.Sprintf("%s gets its vote once picket-witness runs there, with the file from `picket witness-config %[1]s`", name))
		}
	}
	for _, m := range v.State.Members {
		if members[m.Name] == nil {
			lines = append(lines, m.Name+" loses its vote once the others can do without it; stop its daemon when `picket status` no longer lists it")
		}
	}
	return lines
}

func (a *app) config() *cobra.Command {
	type inForce struct {
		Revision uint64 `json:"revision"`
		KeyID    string `json:"key_id"`
		Text     string `json:"text"`
	}
	return family(&cobra.Command{
		Use:     "config",
		Short:   "Read the configuration in force",
		Long:    "The file only founds a cluster. After that the ledger's copy rules, and apply changes it.",
		Example: "  picket config show",
	}, a.withJSON(&cobra.Command{
		Use:     "show",
		Short:   "Print the configuration in force",
		Long:    "Prints the file as it was last applied, comments included.",
		Example: "  picket config show > picket.toml",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v, err := a.client().View(cmd.Context())
			if err != nil {
				return err
			} else if v.State == nil {
				return errors.New(v.Doubt())
			}
			c := v.State.Config
			if a.json {
				return show(a, inForce{c.Revision, c.KeyID, c.Document}, nil)
			}
			_, err = io.WriteString(a.out, c.Document)
			return err
		},
	}))
}
