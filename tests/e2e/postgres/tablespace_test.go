//go:build soak

package postgres

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/picket-ha/picket/internal/lab/cluster"
)

// location stands for a volume of its own. pg_basebackup's mappings must escape the sign.
const location = "/srv/fast=1"

// newTablespaceRig has the clients' table in a tablespace.
func newTablespaceRig(t *testing.T) *rig {
	r := newRig(t, 2, location)
	r.db.Resource = "slot_retention = \"64MB\"\nsettings = { wal_keep_size = 0 }"
	for _, n := range r.Nodes {
		r.text(n.Run(r.Ctx(), "install", "-d", "-o", "postgres", location))
		r.Must(os.Mkdir(n.Path(location+"/lost+found"), 0o700))
	}
	r.start()
	r.sql(r.A, "CREATE TABLESPACE fast LOCATION '"+location+"'")
	r.sql(r.A, "ALTER TABLE numbered SET TABLESPACE fast")
	r.sql(r.A, "CREATE TABLE ballast TABLESPACE fast AS SELECT generate_series(1, 200000)")
	r.expectIntactOn(r.A)
	return r
}

// tablespaceFiles returns the directory of the node's files, as seen from outside.
func (r *rig) tablespaceFiles(n *cluster.Node) string {
	r.Helper()
	found, _ := filepath.Glob(n.Path(location + "/PG_*"))
	if len(found) != 1 {
		r.Fatalf("the location on %s holds %q", n.Name, found)
	}
	return found[0]
}

// expectTablespaceOn makes the node the primary, and reads the tablespace there.
func (r *rig) expectTablespaceOn(n *cluster.Node) {
	r.Helper()
	r.db.AwaitRedundant(r.T)
	r.Picket(n, "move", "db", n.Name)
	r.expectIntactOn(n)
	if got := r.sql(n, "SELECT count(*), (SELECT pg_tablespace_location(oid) FROM pg_tablespace WHERE spcname = 'fast') FROM ballast"); got != "200000|"+location {
		r.Errorf("the tablespace on %s has %s", n.Name, got)
	}
}

func TestSoakTablespaceIsRewoundAndNeverRunWithout(t *testing.T) {
	r := newTablespaceRig(t)
	r.throttle(r.A, r.B)
	r.sql(r.A, "SET synchronous_commit = local; DELETE FROM ballast") // which b will lack
	r.A.Crash()
	r.awaitSays(r.B, "history", "rewound")
	r.expectTablespaceOn(r.A)

	t.Log("b boots without the volume")
	r.B.PowerOff()
	files, unmounted := r.tablespaceFiles(r.B), r.B.Path(location+"/unmounted")
	r.Must(os.Rename(files, unmounted))
	r.B.PowerOn()
	r.awaitSays(r.A, "status", "are missing from "+location)
	r.awaitAlone(r.A)
	if _, err := os.Stat(files); err == nil {
		t.Fatal("b has replayed into an empty tablespace")
	}
	r.Must(os.Rename(unmounted, files))
	r.expectTablespaceOn(r.B)
}

func TestSoakTablespaceIsSetAsideAndClonedThoughTheCloneIsKilled(t *testing.T) {
	r := newTablespaceRig(t)
	r.B.PowerOff()
	r.awaitAlone(r.A)
	for range 8 {
		r.awaitWrite()
		r.sql(r.A, "SELECT pg_switch_wal()")
	}
	r.sql(r.A, "CHECKPOINT")
	release := r.throttle(r.A, r.B)
	r.B.PowerOn()
	r.awaitTrue(r.A, "SELECT backup_streamed > 1e6 FROM pg_stat_progress_basebackup")
	r.B.PowerOff()
	release()
	r.B.PowerOn()
	r.expectTablespaceOn(r.B)
	if kept, _ := filepath.Glob(r.B.Path(r.db.DataDir + ".aside/*/tablespace-*/PG_*/*/*")); len(kept) == 0 {
		t.Error("the old tablespace was not set aside")
	}

	t.Log("files that the data directory does not lead to are left alone")
	r.A.PowerOff()
	files := r.tablespaceFiles(r.A)
	r.Must(os.Rename(r.A.Path(r.db.DataDir), r.A.Path(r.db.DataDir+".unwanted")))
	r.A.PowerOn()
	r.awaitSays(r.B, "status", "is in the way of a tablespace")
	r.Must(os.Rename(files, r.A.Path(location+"/unwanted")))
	r.expectTablespaceOn(r.A)
}
