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
	r.DataDir = filepath.Join(pgtest.Disk, version, "main")
	return r, version
}

// installDebian does what the Debian package does, and adds the clients' table.
func (r *rig) installDebian(n *cluster.Node, version string) {
	r.Helper()
	r.text(n.Run(r.ctx(), "pg_createcluster", "--port=5432", "--start", version, "main", "--", "--no-sync"))
	r.sql(n, pgtest.Schema)
}

func TestSoakAdoptedPrimaryIsStoppedWhenTheDistributionStartsItAgain(t *testing.T) {
	r, version := newDebianRig(t)
	r.a.Settings, r.Resource = `after_fence = "off"`, `clients = ["samenet"]`
	r.installDebian(r.a, version)
	r.sql(r.a, "INSERT INTO numbered VALUES (-1)")
	r.Launch(t)
	r.watch()
	r.expectIntactOn(r.a)
	r.awaitTrue(r.b, "SELECT count(*) = 1 FROM numbered WHERE id = -1")
	if out, err := r.a.Picket(r.ctx(), "check", "--node", "a"); err == nil || !strings.Contains(out+err.Error(), "start.conf starts this data directory at boot") {
		t.Errorf("check did not flag the unit: %v\n%s", err, out)
	}

	r.a.Crash()
	r.awaitWrite()
	r.must(r.primaries.OneAtATime())

	// The unit wins the race against the daemon, which then hears from nobody.
	r.Lab.Isolate(r.a.Host)
	r.a.PowerOn()
	r.a.Process(cluster.Daemon).Kill()
	r.text(r.a.Run(r.ctx(), "pg_ctlcluster", version, "main", "start"))
	r.sql(r.a, "INSERT INTO numbered VALUES (-2)")
	r.must(r.Lab.Wait(r.ctx(), func() error {
		if r.primaries.OneAtATime() == nil {
			return errors.New("the checker does not see the second primary")
		}
		return nil
	}))
	r.must(r.a.Restart(cluster.Daemon))
	r.awaitText(func(ctx context.Context) (string, error) { return r.a.Run(ctx, "pg_lsclusters") }, "down")

	r.primaries = pgtest.WatchPrimaries(t, r.a.Host, r.b.Host)
	r.Lab.Heal()
	r.expectIntactOn(r.b)
	r.awaitTrue(r.a, "SELECT pg_is_in_recovery() AND count(*) = 0 FROM numbered WHERE id = -2")
	r.awaitSays(r.b, "history", "discarding WAL")
}

func TestSoakTwoDatabasesAreRefusedUntilOneIsMovedAway(t *testing.T) {
	r, version := newDebianRig(t)
	r.Resource = `clients = ["samenet"]`
	control := func(n *cluster.Node) string {
		content, err := os.ReadFile(n.Path(r.DataDir + "/global/pg_control"))
		return r.text(string(content), err)
	}
	for _, n := range r.Nodes {
		r.installDebian(n, version)
		r.text(n.Run(r.ctx(), "pg_ctlcluster", version, "main", "stop"))
	}
	before := control(r.a) + control(r.b)
	r.Launch(t)
	t.Log(r.awaitSays(r.a, "why db", "it is not clear which data is current", "a has system", "b has system"))
	outlastTolerance()
	if control(r.a)+control(r.b) != before || len(r.Lab.Holds(r.Address.Addr())) > 0 {
		t.Fatal("something was started")
	}

	r.text(r.a.Output(r.ctx(), lab.Program{Argv: []string{"mv", r.DataDir, r.DataDir + ".unwanted"}}))
	r.watch()
	r.expectIntactOn(r.b)
}
