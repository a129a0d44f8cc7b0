//go:build soak

package postgres

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/pgtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// run runs a program outside the lab's hosts.
func (r *rig) run(program string, args ...string) {
	r.Helper()
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		r.Errorf("%s %q: %v: %s", program, args, err, out)
	}
}

// mountVolume puts the data of a on an ext4 file system that is the test's alone,
// and returns where that is mounted.
func (r *rig) mountVolume() string {
	r.Helper()
	image, dir := filepath.Join(r.TempDir(), "volume"), r.a.Path(pgtest.Disk)
	r.run(repo.Program(r.T, "mkfs.ext4", "e2fsprogs"), "-q", image, "1G")
	if r.run(repo.Program(r.T, "mount", "mount"), "-o", "loop", image, dir); r.Failed() {
		r.FailNow() // or the faults would land on the directory's own file system
	}
	r.Cleanup(func() { r.run("umount", "--lazy", dir) })
	r.a.PowerOff()
	r.a.PowerOn()
	return dir
}

func TestSoakFrozenVolumeGetsThePrimaryFenced(t *testing.T) {
	r := newRig(t, 2)
	r.Resource = `monitor_timeout = "2s"`
	volume := r.mountVolume()
	r.start()
	canary, err := r.a.Start(lab.Program{Argv: []string{"sleep", "infinity"}})
	r.must(err)

	fsfreeze := repo.Program(t, "fsfreeze", "util-linux")
	r.run(fsfreeze, "--freeze", volume)
	thaw := sync.OnceFunc(func() { r.run(fsfreeze, "--unfreeze", volume) })
	defer thaw()
	// A real power cut ends even processes that wait for a disk. The lab's needs help.
	ctx := r.ctx()
	if _ = canary.Wait(ctx); ctx.Err() != nil {
		t.Fatal("the power of a was not cut")
	}
	thaw()
	r.expectIntactOn(r.b)
	t.Log(r.awaitSays(r.b, "history", "expelled"))
}

func TestSoakFailedVolumeAndACrashOnTheStandbyStillFailOver(t *testing.T) {
	r := newRig(t, 2)
	volume := r.mountVolume()
	r.start()
	backend := r.sql(r.b, "SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND usename = '"+pgtest.User+"'")

	r.run("mount", "-o", "remount,abort", volume) // what ext4 does after a disk error: every write fails
	r.must(r.signal(r.b, "KILL", backend))
	r.awaitTrue(r.b, "NOT pg_is_in_recovery()")
	r.awaitWrite()
	r.App().ExpectAll(t, r.writers.Acks())
	r.must(r.primaries.OneAtATime())
	t.Log(r.awaitSays(r.b, "why db", "it failed there"), r.picket(r.b, "history"))
}
