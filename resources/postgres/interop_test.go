//go:build interop

package postgres

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab/repo"
)

func TestInteropNewestPostgreSQLFailsOverAndRejoins(t *testing.T) {
	// The database's user may have no way into the checkout.
	prefix := must(os.MkdirTemp("/run", "newest"))(t)
	ok(t, syscall.Mount(filepath.Dir(filepath.Dir(repo.Tool(t, "postgres", "postgres"))), prefix, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { _ = syscall.Unmount(prefix, syscall.MNT_DETACH) })
	failoverCycle(t, map[string]any{"bin_dir": prefix + "/bin"})
}
