//go:build soak

package postgres

import (
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/pgtest"
)

// addVolume puts the data of a on a file system that is the test's alone.
func (r *rig) addVolume() *lab.Volume {
	r.Helper()
	volume, err := r.A.AddVolumeOfSize(pgtest.Disk, 1024)
	r.Must(err)
	return volume
}

func TestSoakFrozenVolumeGetsThePrimaryFenced(t *testing.T) {
	r := newRig(t, 2)
	r.db.Resource = `monitor_timeout = "2s"`
	volume := r.addVolume()
	r.start()
	frozen := time.Now()
	volume.Freeze()
	r.awaitTrue(r.B, "NOT pg_is_in_recovery()")
	if _, fenced := r.A.BMC.PoweredOff(frozen); !fenced {
		t.Error("b was promoted with no fence")
	}
	r.expectIntactOn(r.B)
	// A node that had lost its lease would have been accused instead.
	r.awaitSays(r.B, "history", "expelled")
}

func TestSoakFailedVolumeAndACrashOnTheStandbyStillFailOver(t *testing.T) {
	r := newRig(t, 2)
	volume := r.addVolume()
	r.start()
	const client = "FROM pg_stat_activity WHERE usename = '" + pgtest.User + "'"
	r.awaitTrue(r.B, "SELECT count(*) > 0 "+client)
	backend := r.sql(r.B, "SELECT min(pid) "+client)

	volume.Fail()
	r.Must(r.signal(r.B, "KILL", backend))
	r.awaitTrue(r.B, "NOT pg_is_in_recovery()")
	r.awaitWrite()
	r.db.App().ExpectAll(t, r.writers.Acks())
	r.Must(r.primaries.OneAtATime())
	t.Log(r.Picket(r.B, "why", "db"), r.Picket(r.B, "history"))
}
