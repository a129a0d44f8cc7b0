// Package pgtest gives a test PostgreSQL: one server of its own, or a cluster in
// the lab with clients and checkers that judge it from outside.
package pgtest

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the "pgx" driver

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// Start runs an empty server until the test ends. It listens only on a Unix
// socket, which the returned connection string names. The test must run as root.
func Start(t testing.TB) (db *sql.DB, connection string) {
	t.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	uid, gid, err := lab.UserIDs("postgres")
	if len(installed) == 0 || err != nil {
		t.Fatal("PostgreSQL is missing: install the Debian package postgresql")
	}
	// The server's user cannot reach into t.TempDir.
	dir, err := os.MkdirTemp("", "pgtest")
	labtest.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	labtest.Must(t, os.Chown(dir, uid, gid))
	// Pdeathsig follows the thread that forks, and a lab destroys threads that are free.
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(installed[0]), program), append(args, "-D", "data")...)
		cmd.Dir = dir
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)},
			Pdeathsig:  syscall.SIGQUIT,
		}
		return cmd
	}
	if out, err := command("initdb", "--no-sync", "--no-locale", "--auth=trust").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	server := command("postgres", "-F", "-h", "", "-k", dir, "-p", "5432")
	server.Stderr = t.Output()
	labtest.Must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
	})

	connection = "user=postgres dbname=postgres port=5432 host=" + dir
	db, err = sql.Open("pgx", connection)
	labtest.Must(t, err)
	t.Cleanup(func() { db.Close() })
	for deadline := time.Now().Add(time.Minute); db.Ping() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("PostgreSQL did not start: %v", db.Ping())
		}
	}
	return db, connection
}
