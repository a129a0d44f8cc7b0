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
	volume, err := r.a.AddVolumeOfSize(pgtest.Disk, 1024)
	r.must(err)
	return volume
}

func TestSoakFrozenVolumeGetsThePrimaryFenced(t *testing.T) {
	r := newRig(t, 2)
	r.Resource = `monitor_timeout = "2s"`
	volume := r.addVolume()
	r.start()
	frozen := time.Now()
	volume.Freeze()
	r.awaitTrue(r.b, "NOT pg_is_in_recovery()")
	if _, fenced := r.a.BMC.PoweredOff(frozen); !fenced {
		t.Error("b was promoted with no fence")
	}
	r.expectIntactOn(r.b)
	// A node that had lost its lease would have been accused instead.
	r.awaitSays(r.b, "history", "expelled")
}

func TestSoakFailedVolumeAndACrashOnTheStandbyStillFailOver(t *testing.T) {
	r := newRig(t, 2)
	volume := r.addVolume()
	r.start()
	const client = "FROM pg_stat_activity WHERE usename = '" + pgtest.User + "'"
	r.awaitTrue(r.b, "SELECT count(*) > 0 "+client)
	backend := r.sql(r.b, "SELECT min(pid) "+client)

	volume.Fail()
	r.must(r.signal(r.b, "KILL", backend))
	r.awaitTrue(r.b, "NOT pg_is_in_recovery()")
	r.awaitWrite()
	r.App().ExpectAll(t, r.writers.Acks())
	r.must(r.primaries.OneAtATime())
	t.Log(r.picket(r.b, "why", "db"), r.picket(r.b, "history"))
}
