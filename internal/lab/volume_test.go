package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// newVolume returns a volume in a lab of its own.
func newVolume(t *testing.T) (*Lab, *Volume) {
	t.Helper()
	if !sandbox.HasUsers() {
		t.Fatal("only real root can mount a volume: run the tests as root")
	}
	const disk = "/var/lib/data"
	l, err := New(Options{})
	must(t, err)
	t.Cleanup(func() { l.Close() })
	h, err := l.AddHost(HostSpec{Name: "a", Disks: []string{disk}})
	must(t, err)
	volume, err := h.AddVolume(disk)
	must(t, err)
	return l, volume
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeMebibyte(dir string) error {
	return os.WriteFile(filepath.Join(dir, "file"), make([]byte, 1<<20), 0o644)
}

// Between fork and exec a child holds a copy of every descriptor, the filler's too.
func TestAFreedVolumeHasRoomAtOnceWhileProgramsStart(t *testing.T) {
	t.Parallel()
	l, volume := newVolume(t)
	dir := volume.root.Name()
	go func() {
		for t.Context().Err() == nil {
			_ = exec.Command("true").Run() // only the fork matters
		}
	}()
	for range 50 {
		free := volume.Fill()
		if writeMebibyte(dir) == nil {
			t.Fatal("a full volume took a write")
		}
		free()
		must(t, writeMebibyte(dir))
		must(t, os.Truncate(filepath.Join(dir, "file"), 0))
	}
	must(t, l.failure())
}

// The directory lies inside a volume, which is all that a failure here can harm.
func TestOnlyAMountPointIsFilledOrFrozen(t *testing.T) {
	t.Parallel()
	l, volume := newVolume(t)
	dir := filepath.Join(volume.root.Name(), "plain")
	must(t, os.Mkdir(dir, 0o755))
	root, err := os.Open(dir)
	must(t, err)
	defer root.Close()

	plain := &Volume{host: volume.host, root: root}
	defer plain.Fill()()
	defer plain.Thaw()
	plain.Freeze()
	if err := l.failure(); err == nil || strings.Count(err.Error(), "same device as its parent") != 2 {
		t.Fatalf("want two refusals, got %v", err)
	}
	must(t, writeMebibyte(dir))
}
