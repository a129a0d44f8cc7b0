package node

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/daemon"
)

// Command returns the command line of picketd.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "picketd",
		Short: "Run a data node of a Picket cluster",
		Long: `picketd votes, runs the services that the cluster grants to this node, and fences other nodes.

SIGTERM hands the services over and then exits. SIGHUP replaces the process with the installed
program and rereads the key file; services keep running, as they do if it is killed and started
again within the tolerance.`,
		Example: "  picketd --config /etc/picket/picket.toml --node a",
	}
	var o Options
	flags := cmd.Flags()
	flags.StringVar(&o.ConfigFile, "config", "/etc/picket/picket.toml", "the `file` that founds the cluster")
	flags.StringVar(&o.Node, "node", "", "this node's `name` (default: the host's name, or the node that has one of its addresses)")
	flags.StringVar(&o.StateDir, "state-dir", "/var/lib/picket", "`directory` for the ledger")
	flags.StringVar(&o.Socket, "socket", "/run/picket/picket.sock", "`path` of the socket for the picket command; what must not outlive a boot is kept beside it")
	return daemon.Command(cmd, func(log *slog.Logger) error {
		daemon.Prioritize(log)
		for {
			if err := run(o, daemon.Signals(), log); !errors.Is(err, errReload) {
				return err
			}
			log.Error("cannot reload; going on with the program that runs", "error", daemon.Replace())
		}
	})
}
