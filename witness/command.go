package witness

import (
	"context"
	"fmt"
	"log/slog"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/daemon"
)

// Command returns the command line of picket-witness.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "picket-witness",
		Short: "Vote in Picket clusters without running their services",
		Long: `picket-witness is the third vote for a cluster of two nodes. It serves one cluster for each *.toml
file in its configuration directory, all on one port, and needs no privileges.

SIGHUP picks up added, changed and removed files, and an upgraded program. SIGTERM stops it.`,
		Example: `  picket witness-config w > billing.toml   # on a node; then copy it to the witness
  picket-witness --config-dir /etc/picket/witness`,
	}
	configDir := cmd.Flags().String("config-dir", "/etc/picket/witness", "`directory` with one file for each cluster")
	stateDir := cmd.Flags().String("state-dir", "/var/lib/picket-witness", "`directory` for the clusters' ledgers")
	return daemon.Command(cmd, func(log *slog.Logger) error { return run(*configDir, *stateDir, log) })
}

func run(configDir, stateDir string, log *slog.Logger) error {
	signals := daemon.Signals()
	w := New(configDir, stateDir, log)
	defer w.Close()
	err := w.Reload()
	switch {
	case err != nil && w.Clusters() == 0:
		return err
	case w.Clusters() == 0:
		return fmt.Errorf("%s has no *.toml file; make one on a node with `picket witness-config NAME`, and copy it there", configDir)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	daemon.Ready(ctx, func() { w.Clusters() })
	for {
		if err != nil {
			log.Error("some files were not taken; correct them and reload", "error", err)
		}
		if <-signals != syscall.SIGHUP {
			daemon.Stopping()
			return nil
		}
		if err = w.Reload(); daemon.Replaced() {
			w.Close()
			return daemon.Replace()
		}
		log.Info("reloaded", "clusters", w.Clusters())
	}
}
