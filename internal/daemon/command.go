package daemon

import (
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/logging"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/internal/version"
)

// gcPercent is half of Go's default. Heartbeats make garbage without end, so the
// heap always grows to what this allows.
const gcPercent = 50

// Command completes a daemon's command with the flags that all have, and makes
// it call run with a logger.
func Command(cmd *cobra.Command, run func(*slog.Logger) error) *cobra.Command {
	verbose := cmd.Flags().BoolP("verbose", "v", false, "also log what is of use only in debugging")
	cmd.Version, cmd.Args = version.String(), cobra.NoArgs
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.RunE = func(*cobra.Command, []string) error {
		level := slog.LevelInfo
		if *verbose {
			level = slog.LevelDebug
		}
		proc.ShedCode()
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(gcPercent)
		}
		log, flush := logging.New(os.Stderr, level)
		defer flush()
		return run(log)
	}
	return cmd
}

// Main runs a daemon's command, and exits with status 1 if it fails.
func Main(cmd *cobra.Command) {
	if err := cmd.Execute(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.Name(), err)
		os.Exit(1)
	}
}
