package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/report"
)

func (a *app) check() *cobra.Command {
	var node string
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a configuration file",
		Long: `Reports everything wrong with the file (by default ` + defaultConfig + `):
syntax, unknown keys, an unsafe cluster, and parameters that an installed OCF
agent does not take. It needs no daemon and contacts no device.

What only this machine lacks, such as a program or a secret's file, is a warning,
so that a file can be checked anywhere. With --node it is an error.`,
		Example: "  picket check picket.toml\n  picket check --node a",
		Args:    asUsageSays,
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, defaultConfig)[0]
			c, err := config.Load(path, catalog.Catalog{})
			if err != nil {
				return err
			}
			if node != "" && c.Node(node) == nil {
				return fmt.Errorf("%s has no [node.%s]", path, node)
			}
			if err := a.checkHere(cmd.Context(), c, node); err != nil {
				return fmt.Errorf("%s would not work:\n%w", path, err)
			}
			a.say("%s is valid: cluster %s, with %s, %s and %s.", path, c.Cluster.Name,
				count(len(c.Nodes), "node", "nodes"), count(len(c.Witness), "witness", "witnesses"), count(len(c.Services), "service", "services"))
			return nil
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "this machine is that node: what it lacks is an error")
	return cmd
}

func (a *app) checkHere(ctx context.Context, c *config.Config, node string) error {
	var failures []error
	judge := func(err error, everywhere bool) {
		if everywhere || node != "" {
			failures = append(failures, err)
		} else {
			a.warn("on this machine: %s", report.Text(err.Error()))
		}
	}
	if _, err := config.LoadKeys(c.Cluster.KeyFile); err != nil {
		judge(fmt.Errorf("cluster.key_file: %w", err), false)
	}
	shared := catalog.CheckMetadata(ctx, c)
	for _, p := range shared {
		judge(p, true)
	}
	for _, p := range catalog.CheckHost(ctx, c, cmp.Or(node, catalog.ThisNode(c))) {
		if !slices.Contains(shared, p) {
			judge(p, false)
		}
	}
	return errors.Join(failures...)
}
