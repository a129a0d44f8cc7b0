package qemu

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// initramfs writes the guest's whole file system and returns its path.
func initramfs(t testing.TB, kernelRoot string, g Guest) string {
	t.Helper()
	a := archive{made: map[string]bool{"/": true}}
	copyIn := func(name, source string) {
		content, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		a.add(name, syscall.S_IFREG|0o700, content)
	}
	copyIn("/init", Build(t, "github.com/picket-ha/picket/internal/lab/qemu/init"))
	for name, source := range g.Files {
		copyIn(name, source)
	}
	for _, module := range g.Modules {
		name, _, _ := strings.Cut(module, " ")
		copyIn("/modules/"+name, findModule(t, kernelRoot, name))
	}
	description, err := json.Marshal(g)
	if err != nil {
		t.Fatal(err)
	}
	a.add("/guest.json", syscall.S_IFREG|0o600, description)
	a.entry("TRAILER!!!", 0, nil)

	file := filepath.Join(t.TempDir(), "initramfs")
	if err := os.WriteFile(file, a.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func findModule(t testing.TB, kernelRoot, name string) (found string) {
	t.Helper()
	err := filepath.WalkDir(kernelRoot, func(file string, _ fs.DirEntry, err error) error {
		if filepath.Base(file) == name+".ko" {
			found = file
			return fs.SkipAll
		}
		return err
	})
	if found == "" {
		t.Fatalf("no module %s under %s (%v)", name, kernelRoot, err)
	}
	return found
}

// archive is a cpio archive in the "newc" format.
type archive struct {
	bytes.Buffer
	made map[string]bool
}

func (a *archive) add(name string, mode uint32, content []byte) {
	if dir := path.Dir(name); !a.made[dir] {
		a.add(dir, syscall.S_IFDIR|0o755, nil)
	}
	a.made[name] = true
	a.entry(name[1:], mode, content)
}

func (a *archive) entry(name string, mode uint32, content []byte) {
	const links = 1
	a.WriteString("070701")
	// inode, mode, owner, group, links, time, size, four device numbers, name's size, checksum
	for _, field := range []int{len(a.made), int(mode), 0, 0, links, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
		fmt.Fprintf(a, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), content} {
		a.Write(part)
		a.Write(make([]byte, -a.Len()&3))
	}
}
