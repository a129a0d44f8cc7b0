//go:build soak

package postgres

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/pgtest"
)

// newDebianRig has the places where Debian keeps a cluster private to each node.
func newDebianRig(t *testing.T) (r *rig, version string) {
	r = newRig(t, 2, "/etc/postgresql", "/var/log/postgresql")
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		t.Fatal("PostgreSQL is missing: install the Debian package postgresql")
	}
	version = strings.Split(installed[len(installed)-1], "/")[4]
	r.db.DataDir = filepath.Join(pgtest.Disk, version, "main")
	return r, version
}

// installDebian does what the Debian package does, and adds the clients' table.
func (r *rig) installDebian(n *cluster.Node, version string) {
	r.Helper()
	r.text(n.Run(r.Ctx(), "pg_createcluster", "--port=5432", "--start", version, "main", "--", "--no-sync"))
	r.sql(n, pgtest.Schema)
}

func TestSoakAdoptedPrimaryIsStoppedWhenTheDistributionStartsItAgain(t *testing.T) {
	r, version := newDebianRig(t)
	r.A.Settings, r.db.Resource = `after_fence = "off"`, `clients = ["samenet"]`
	r.installDebian(r.A, version)
	r.sql(r.A, "INSERT INTO numbered VALUES (-1)")
	r.db.Launch(t)
	r.watch()
	r.expectIntactOn(r.A)
	r.awaitTrue(r.B, "SELECT count(*) = 1 FROM numbered WHERE id = -1")
	if out, err := r.A.Picket(r.Ctx(), "check", "--node", "a"); err == nil || !strings.Contains(out+err.Error(), "start.conf starts this data directory at boot") {
		t.Errorf("check did not flag the unit: %v\n%s", err, out)
	}

	r.A.Crash()
	r.awaitWrite()
	r.Must(r.primaries.OneAtATime())

	// The unit wins the race against the daemon, which then hears from nobody.
	r.Lab.Isolate(r.A.Host)
	r.A.PowerOn()
	r.A.Process(cluster.Daemon).Kill()
	r.text(r.A.Run(r.Ctx(), "pg_ctlcluster", version, "main", "start"))
	r.sql(r.A, "INSERT INTO numbered VALUES (-2)")
	r.Wait(func() error {
		if r.primaries.OneAtATime() == nil {
			return errors.New("the checker does not see the second primary")
		}
		return nil
	})
	r.Must(r.A.Restart(cluster.Daemon))
	r.awaitText(func(ctx context.Context) (string, error) { return r.A.Run(ctx, "pg_lsclusters") }, "down")

	r.primaries = pgtest.WatchPrimaries(t, r.A.Host, r.B.Host)
	r.Lab.Heal()
	r.expectIntactOn(r.B)
	r.awaitTrue(r.A, "SELECT pg_is_in_recovery() AND count(*) = 0 FROM numbered WHERE id = -2")
	r.awaitSays(r.B, "history", "discarding WAL")
}

func TestSoakTwoDatabasesAreRefusedUntilOneIsMovedAway(t *testing.T) {
	r, version := newDebianRig(t)
	r.db.Resource = `clients = ["samenet"]`
	control := func(n *cluster.Node) string {
		content, err := os.ReadFile(n.Path(r.db.DataDir + "/global/pg_control"))
		return r.text(string(content), err)
	}
	for _, n := range r.Nodes {
		r.installDebian(n, version)
		r.text(n.Run(r.Ctx(), "pg_ctlcluster", version, "main", "stop"))
	}
	before := control(r.A) + control(r.B)
	r.db.Launch(t)
	t.Log(r.awaitSays(r.A, "why db", "it is not clear which data is current", "a has system", "b has system"))
	r.OutlastTolerance()
	if control(r.A)+control(r.B) != before || len(r.Lab.Holds(r.VIP)) > 0 {
		t.Fatal("something was started")
	}

	r.text(r.A.Output(r.Ctx(), lab.Program{Argv: []string{"mv", r.db.DataDir, r.db.DataDir + ".unwanted"}}))
	r.watch()
	r.expectIntactOn(r.B)
}
