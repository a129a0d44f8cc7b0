package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// The directory lies inside a volume, which is all that a failure here can harm.
func TestOnlyAMountPointIsFilledOrFrozen(t *testing.T) {
	if !sandbox.HasUsers() {
		t.Fatal("only real root can mount a volume: run the tests as root")
	}
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const disk = "/var/lib/data"
	l, err := New(Options{})
	must(err)
	defer l.Close()
	h, err := l.AddHost(HostSpec{Name: "a", Disks: []string{disk}})
	must(err)
	volume, err := h.AddVolume(disk)
	must(err)
	dir := filepath.Join(h.Path(disk), "plain")
	must(os.Mkdir(dir, 0o755))
	write := func() error { return os.WriteFile(filepath.Join(dir, "file"), make([]byte, 1<<20), 0o644) }

	free := volume.Fill()
	if write() == nil {
		t.Error("a full volume took a write")
	}
	free()
	must(l.failure())

	plain := &Volume{host: h}
	plain.root, err = os.Open(dir)
	must(err)
	defer plain.root.Close()
	defer plain.Fill()()
	defer plain.Thaw()
	plain.Freeze()
	if err := l.failure(); err == nil || strings.Count(err.Error(), "same device as its parent") != 2 {
		t.Fatalf("want two refusals, got %v", err)
	}
	must(write())
}
