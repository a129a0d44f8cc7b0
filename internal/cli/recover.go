package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

func (a *app) recover() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild a cluster whose majority is gone for good",
		Long: `The last resort. Stop picketd on one surviving node and run this there, and only
there: that node becomes the only voter of a new cluster with the same
configuration. You attest that all other members are off. Tokens still grow, and
the old members cannot return with their old votes.

If enough members can be brought back for a majority, do that instead.`,
		Example: "  systemctl stop picketd && picket recover && systemctl start picketd",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := a.recoverState(cmd.Context(), dir)
			if errors.Is(err, store.ErrInUse) {
				return fmt.Errorf("%w; stop picketd first", err)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "state-dir", defaultStateDir, "this node's state directory")
	return cmd
}

func (a *app) recoverState(ctx context.Context, dir string) (err error) {
	saved, err := store.Read(dir)
	if err != nil {
		return err
	}
	// While it is open, no daemon can start and change what is shown.
	disk, saved, err := store.Open(dir, saved.Name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	write, err := quorum.Recover(saved, ledger.ID(store.Random()), time.Now())
	if err != nil {
		return fmt.Errorf("cannot recover from %s: %w", dir, err)
	}
	old, err := quorum.Inspect(saved)
	if err != nil {
		return err
	}
	var others, holds, promotions []string
	for _, m := range old.Members {
		if m.Name != saved.Name {
			others = append(others, m.Name)
		}
	}
	for _, v := range old.Services {
		if v.Held() {
			holds = append(holds, fmt.Sprintf("%s on %s, with token %d", v.Name, v.Hold.Node, v.Hold.Token))
		}
		if v.Guarded && !v.New() {
			promotions = append(promotions, fmt.Sprintf("picket promote %s %s --accept-data-loss   (last known to be current: %s)", v.Name, saved.Name, dash(report.List(v.InSync))))
		}
	}
	if len(others) == 0 {
		return fmt.Errorf("%s is the only voter already; start picketd", saved.Name)
	}
	a.say("%s would become the only voter, with configuration revision %d.", saved.Name, old.Config.Revision)
	a.list("These members would lose their votes:", others)
	a.list("These holds would be given up, and any that were granted without this node:", holds)
	a.say("If one of those members still runs a service, it will run twice, and data may be destroyed.")
	if err := a.confirm(ctx, "Have you made sure that all of them are powered off?"); err != nil {
		return err
	}
	if err := disk.Write(write); err != nil {
		return fmt.Errorf("write the recovered state: %w", err)
	}
	a.list("\nRecovered. Next:", []string{
		"Start picketd on " + saved.Name + ".",
		"Empty the state directory of each other member before it returns. It then gets a vote by itself.",
	})
	a.list("Replicated data waits until you choose the copy to go on with:", promotions)
	return nil
}
