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
	r.Resource = "slot_retention = \"64MB\"\nsettings = { wal_keep_size = 0 }"
	for _, n := range r.Nodes {
		r.text(n.Run(r.ctx(), "install", "-d", "-o", "postgres", location))
		r.must(os.Mkdir(n.Path(location+"/lost+found"), 0o700))
	}
	r.start()
	r.sql(r.a, "CREATE TABLESPACE fast LOCATION '"+location+"'")
	r.sql(r.a, "ALTER TABLE numbered SET TABLESPACE fast")
	r.sql(r.a, "CREATE TABLE ballast TABLESPACE fast AS SELECT generate_series(1, 200000)")
	r.expectIntactOn(r.a)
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
	r.AwaitRedundant(r.T)
	r.picket(n, "move", "db", n.Name)
	r.expectIntactOn(n)
	if got := r.sql(n, "SELECT count(*), (SELECT pg_tablespace_location(oid) FROM pg_tablespace WHERE spcname = 'fast') FROM ballast"); got != "200000|"+location {
		r.Errorf("the tablespace on %s has %s", n.Name, got)
	}
}

func TestSoakTablespaceIsRewoundAndNeverRunWithout(t *testing.T) {
	r := newTablespaceRig(t)
	r.throttle(r.a, r.b)
	r.sql(r.a, "SET synchronous_commit = local; DELETE FROM ballast") // which b will lack
	r.a.Crash()
	r.awaitSays(r.b, "history", "rewound")
	r.expectTablespaceOn(r.a)

	t.Log("b boots without the volume")
	r.b.PowerOff()
	files, unmounted := r.tablespaceFiles(r.b), r.b.Path(location+"/unmounted")
	r.must(os.Rename(files, unmounted))
	r.b.PowerOn()
	r.awaitSays(r.a, "status", "are missing from "+location)
	r.awaitAlone(r.a)
	if _, err := os.Stat(files); err == nil {
		t.Fatal("b has replayed into an empty tablespace")
	}
	r.must(os.Rename(unmounted, files))
	r.expectTablespaceOn(r.b)
}

func TestSoakTablespaceIsSetAsideAndClonedThoughTheCloneIsKilled(t *testing.T) {
	r := newTablespaceRig(t)
	r.b.PowerOff()
	r.awaitAlone(r.a)
	for range 8 {
		r.awaitWrite()
		r.sql(r.a, "SELECT pg_switch_wal()")
	}
	r.sql(r.a, "CHECKPOINT")
	release := r.throttle(r.a, r.b)
	r.b.PowerOn()
	r.awaitTrue(r.a, "SELECT backup_streamed > 1e6 FROM pg_stat_progress_basebackup")
	r.b.PowerOff()
	release()
	r.b.PowerOn()
	r.expectTablespaceOn(r.b)
	if kept, _ := filepath.Glob(r.b.Path(r.DataDir + ".aside/*/tablespace-*/PG_*/*/*")); len(kept) == 0 {
		t.Error("the old tablespace was not set aside")
	}

	t.Log("files that the data directory does not lead to are left alone")
	r.a.PowerOff()
	files := r.tablespaceFiles(r.a)
	r.must(os.Rename(r.a.Path(r.DataDir), r.a.Path(r.DataDir+".unwanted")))
	r.a.PowerOn()
	r.awaitSays(r.b, "status", "is in the way of a tablespace")
	r.must(os.Rename(files, r.a.Path(location+"/unwanted")))
	r.expectTablespaceOn(r.a)
}
