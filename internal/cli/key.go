package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

const spreadKeys = `  1. Copy the key file to every node.
  2. Give each witness a new file from ` + "`picket witness-config NAME`" + `.
  3. Reload every daemon: systemctl reload picketd (or picket-witness), or SIGHUP.`

func (a *app) key() *cobra.Command {
	return family(&cobra.Command{
		Use:   "key",
		Short: "Make and rotate the cluster key",
		Long: `The cluster key encrypts all traffic between members and signs the configuration.
To rotate it with no outage, run key add, key rotate and key prune. After the
first and the last:

` + spreadKeys,
		Example: "  picket key add /etc/picket/cluster.key\n  picket key rotate\n  picket key prune /etc/picket/cluster.key",
	}, a.keyNew(), a.keyAdd(), a.keyRotate(), a.keyPrune())
}

func (a *app) keyNew() *cobra.Command {
	return &cobra.Command{
		Use:     "new FILE",
		Short:   "Write the key of a new cluster",
		Long:    "Writes a random key that only its owner can read. It never overwrites a file.",
		Example: "  picket key new /etc/picket/cluster.key",
		Args:    asUsageSays,
		RunE: func(_ *cobra.Command, args []string) error {
			err := config.NewKeyFile(args[0])
			if err == nil {
				a.say("Wrote %s. Copy it to every node, and to no witness.", args[0])
			}
			return err
		},
	}
}

func (a *app) keyAdd() *cobra.Command {
	return &cobra.Command{
		Use:     "add FILE",
		Short:   "Add a new key to a key file",
		Long:    "Adds a random key at the end of the file. Run it on one node only, and copy the file.",
		Example: "  picket key add /etc/picket/cluster.key",
		Args:    asUsageSays,
		RunE: func(_ *cobra.Command, args []string) error {
			key, err := config.AddKey(args[0])
			if err == nil {
				a.say("Added %v to %s. Next:\n%s\n  4. Run `picket key rotate`.", key, args[0], spreadKeys)
			}
			return err
		},
	}
}

func keyIDs(path string) ([]string, error) {
	keys, err := config.LoadKeys(path)
	var ids []string
	for _, k := range keys {
		ids = append(ids, k.Transport().ID())
	}
	return ids, err
}

func (a *app) keyRotate() *cobra.Command {
	return a.waiting(&cobra.Command{
		Use:     "rotate",
		Short:   "Put the newest key in force",
		Long:    "Turns the cluster to the last key of this node's key file. It is refused until\nevery member is heard and has loaded that key.",
		Example: "  picket key rotate",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.ordering(func(ctx context.Context, v *api.View, _ []string) error {
			path := v.Model.Config.Cluster.KeyFile
			ids, err := keyIDs(path)
			if err != nil {
				return err
			}
			newest := ids[len(ids)-1]
			if newest == v.State.Config.KeyID {
				return fmt.Errorf("the newest key in %s, %s, is in force already; make another with `picket key add %[1]s`", path, newest)
			}
			if v, err = a.awaitKey(ctx, v, newest); err != nil {
				return err
			}
			if _, err = a.configure(ctx, v, v.State.Config.Document, newest, everyoneKnows); err == nil {
				a.say("Key %s is in force on every member. Retire the old one with `picket key prune %s`.", newest, path)
			}
			return err
		}),
	})
}

// keyNews is how long the word that a member has loaded a key may be on its way.
const keyNews = 10 * time.Second

// awaitKey returns a view in which every member has loaded the key.
func (a *app) awaitKey(ctx context.Context, v *api.View, id string) (*api.View, error) {
	lacking := lackingKey(v, id)
	if len(lacking) == 0 {
		return v, nil
	}
	v, err := a.await(ctx, v, min(a.timeout, keyNews), func(v *api.View) (string, error) {
		if lacking = lackingKey(v, id); len(lacking) > 0 {
			return "the key is not known to be loaded on " + report.List(lacking), nil
		}
		return "", nil
	})
	if errors.Is(err, errUnfinished) {
		err = fmt.Errorf("key %s is not known to be loaded on %s, which would be cut off\n%s", id, report.List(lacking), spreadKeys)
	}
	return v, err
}

// lackingKey returns the voters that are silent or have not loaded the key.
func lackingKey(v *api.View, id string) []string {
	var names []string
	for _, m := range v.State.Members {
		if !v.Hears(m.Name) || !slices.Contains(either(m.Name == v.Node, v.KeyIDs, v.Peers[m.Name].KeyIDs), id) {
			names = append(names, m.Name)
		}
	}
	return names
}

// everyoneKnows is reached once every voter has applied the configuration in force.
func everyoneKnows(v *api.View) (string, error) {
	// Once the event has left the history, it is older than all that is there.
	since := v.State.History[0].Index
	for _, e := range v.State.History {
		if e.Kind == ledger.Configured {
			since = e.Index
		}
	}
	for _, m := range v.State.Members {
		if m.Name != v.Node && v.Peers[m.Name].Applied < since {
			return m.Name + " is not known to have the latest configuration", nil
		}
	}
	return "", nil
}

func (a *app) keyPrune() *cobra.Command {
	return &cobra.Command{
		Use:     "prune FILE",
		Short:   "Remove all keys but the one in force from a key file",
		Long:    "Ends a rotation. It is refused while a member may still be using the old key.\nBefore `picket key rotate` it would drop the new key, and so asks first.",
		Example: "  picket key prune /etc/picket/cluster.key",
		Args:    asUsageSays,
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			if pending, _ := everyoneKnows(v); pending != "" { // it never fails
				return fmt.Errorf("%s, and may still send with an old key; bring it back first", pending)
			}
			ids, err := keyIDs(args[0])
			if err != nil {
				return err
			}
			if newest := ids[len(ids)-1]; newest != v.State.Config.KeyID && slices.Contains(ids, v.State.Config.KeyID) {
				a.warn("the newest key, %s, is not in force; `picket key rotate` comes before prune.", newest)
				if err := a.confirm(ctx, "Give up the rotation, and keep only the old key?"); err != nil {
					return err
				}
			}
			err = config.KeepOnlyKey(args[0], v.State.Config.KeyID)
			if err == nil {
				a.say("%s now holds only key %s. Old keys are accepted until you:\n%s", args[0], v.State.Config.KeyID, spreadKeys)
			}
			return err
		}),
	}
}

func (a *app) witnessConfig() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "witness-config NAME",
		Short: "Print the file that a witness needs",
		Long: `Prints the members' addresses and a key derived from the cluster key, and nothing
of devices or services. Save it on the witness as /etc/picket/witness/CLUSTER.toml,
readable only by the witness's user. It needs no running daemon.`,
		Example: "  (umask 077; picket witness-config w > billing.toml)",
		Args:    asUsageSays, ValidArgsFunction: a.complete(memberNames),
		RunE: func(_ *cobra.Command, args []string) error {
			c, err := config.Load(path, catalog.Catalog{})
			if err != nil {
				return err
			}
			keys, err := config.LoadKeys(c.Cluster.KeyFile)
			if err != nil {
				return err
			}
			file, err := config.WitnessFile(c, args[0], keys)
			if err == nil {
				_, err = a.out.Write(file)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&path, "config", defaultConfig, "the cluster's configuration file")
	return cmd
}
