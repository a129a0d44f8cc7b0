package node

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/node/control"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/quorum/ledger"
)

// bootDir holds what a daemon leaves for the next one in the same boot. It
// belongs on a tmpfs, and is emptied if it turns out to be from another boot.
type bootDir struct {
	path   string
	member ledger.ID
	lease  *os.File
}

// memoryFormat numbers the layout of the memory file.
const memoryFormat = 1

type memoryFile struct {
	Format int
	Member ledger.ID
	control.Memory
}

// thisBoot tells boots apart. Namespaces share the kernel's boot id, but each has
// an init of its own.
func thisBoot() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	init, _ := proc.Stat(1) // hidden from an unprivileged daemon under hidepid
	return fmt.Sprintf("%s%v\n", id, init.ID), nil
}

func openBootDir(path string, member ledger.ID) (*bootDir, error) {
	boot, err := thisBoot()
	if err != nil {
		return nil, err
	}
	marker := filepath.Join(path, "boot")
	last, err := os.ReadFile(marker)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if string(last) != boot {
		// Resources that run as other users keep files below it.
		if err := errors.Join(os.RemoveAll(path), os.MkdirAll(path, 0o755), os.WriteFile(marker, []byte(boot), 0o600)); err != nil {
			return nil, err
		}
	}
	lease, err := os.OpenFile(filepath.Join(path, "lease"), os.O_RDWR|os.O_CREATE, 0o600)
	return &bootDir{path: path, member: member, lease: lease}, err
}

// recall returns what the last daemon knew. Without that, the node stops
// everything and joins anew, which is always safe.
func (b *bootDir) recall() (control.Memory, clock.Instant) {
	var file memoryFile
	data, err := os.ReadFile(filepath.Join(b.path, "memory"))
	if err != nil || json.Unmarshal(data, &file) != nil || file.Format != memoryFormat || file.Member != b.member {
		return control.Memory{}, 0
	}
	var until [8]byte
	if _, err := b.lease.ReadAt(until[:], 0); err != nil {
		return file.Memory, 0
	}
	return file.Memory, clock.Instant(binary.BigEndian.Uint64(until[:]))
}

// remember replaces the memory. If it cannot, the old one must not be believed.
func (b *bootDir) remember(m control.Memory) error {
	path := filepath.Join(b.path, "memory")
	data, err := json.Marshal(memoryFile{Format: memoryFormat, Member: b.member, Memory: m})
	if err == nil {
		err = os.WriteFile(path+".new", data, 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		_ = os.Truncate(path, 0)
	}
	return err
}

// rememberLease records the deadline. An older one is only shorter, so a failure is harmless.
func (b *bootDir) rememberLease(until clock.Instant) {
	data := binary.BigEndian.AppendUint64(nil, uint64(until))
	// Raw, as in clock.Now: this too happens at every heartbeat, and a tmpfs does not block.
	_, _, _ = unix.RawSyscall6(unix.SYS_PWRITE64, b.lease.Fd(), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), 0, 0, 0)
}
