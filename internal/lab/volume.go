package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// The requests of fsfreeze(8), from linux/fs.h.
const freezeRequest, thawRequest = 0xc0045877, 0xc0045878

// Volume is a small ext4 file system that only one host uses.
type Volume struct {
	host *Host
	root *os.File

	mu     sync.Mutex
	canary *Process // runs on the host while the volume is frozen
}

// AddVolume puts an empty file system of 32 MiB under one of the host's disks,
// and reboots the host. It needs real root, mkfs.ext4 and mount.
func (h *Host) AddVolume(disk string) (*Volume, error) { return h.AddVolumeOfSize(disk, 32) }

// AddVolumeOfSize is AddVolume for any number of MiB.
func (h *Host) AddVolumeOfSize(disk string, mebibytes int) (_ *Volume, err error) {
	dir := h.Path(disk)
	for _, argv := range [][]string{
		{"mkfs.ext4", "-q", "-b", "4096", "-m", "0", dir + ".img", fmt.Sprint(mebibytes, "M")},
		{"mount", "-o", "loop", dir + ".img", dir},
	} {
		program, err := lookPath(argv[0])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", argv[0], err)
		}
		if out, err := exec.Command(program, argv[1:]...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("make a volume for %s: %s: %w: %s", h.Name, argv[0], err, out)
		}
	}
	v := &Volume{host: h}
	h.lab.Defer(func() {
		v.Thaw()
		v.root.Close()
		h.lab.Check(unix.Unmount(dir, unix.MNT_DETACH))
	})
	if v.root, err = os.Open(dir); err != nil {
		return nil, err
	}
	h.PowerOff()
	h.PowerOn()
	return v, os.Remove(filepath.Join(dir, "lost+found"))
}

// mayBreak fails the lab unless the directory is a file system of its own. A
// fault would otherwise reach whichever of the machine's holds it.
func (v *Volume) mayBreak() bool {
	var self, parent unix.Stat_t
	fd := int(v.root.Fd())
	err := errors.Join(unix.Fstat(fd, &self), unix.Fstatat(fd, "..", &parent, 0))
	if err == nil && self.Dev == parent.Dev {
		err = errors.New("it is on the same device as its parent, so no volume is mounted there")
	}
	if err != nil {
		v.host.lab.Check(fmt.Errorf("will not break %s: %w", v.root.Name(), err))
	}
	return err == nil
}

// Fill takes every free block, until free is called.
func (v *Volume) Fill() (free func()) {
	if !v.mayBreak() {
		return func() {}
	}
	v.Thaw()
	v.host.note("disk full")
	v.commit()
	// A file without a name is in nobody's way.
	filler, err := unix.Openat(int(v.root.Fd()), ".", unix.O_WRONLY|unix.O_TMPFILE|unix.O_CLOEXEC, 0o600)
	if err != nil {
		v.host.lab.Check(ignoreFull(err))
		return func() {}
	}
	for size, step := int64(0), int64(4<<20); step >= 4096; {
		if err := unix.Fallocate(filler, 0, size, step); err == nil {
			size += step
		} else if !errors.Is(err, unix.EINTR) {
			v.host.lab.Check(ignoreFull(err))
			step /= 4
		}
	}
	return func() {
		v.Thaw()
		// Closing is not enough: a child between fork and exec has the file open too.
		v.host.lab.Check(errors.Join(unix.Ftruncate(filler, 0), unix.Close(filler)))
		v.commit()
		v.host.note("disk has room")
	}
}

// commit writes the journal, before which ext4 holds back blocks that were freed.
func (v *Volume) commit() { v.host.lab.Check(ignoreFull(unix.Syncfs(int(v.root.Fd())))) }

func ignoreFull(err error) error {
	if errors.Is(err, unix.ENOSPC) {
		return nil
	}
	return err
}

// Fail makes every write fail for good, as ext4 does after a disk error.
func (v *Volume) Fail() {
	if !v.mayBreak() {
		return
	}
	v.Thaw()
	v.host.lab.Check(unix.Mount("", v.root.Name(), "", unix.MS_REMOUNT, "abort"))
	v.host.note("disk failed")
}

// Freeze makes every write wait, beyond the reach of SIGKILL, until Thaw or the
// host's death. It does nothing to a host that is down.
func (v *Volume) Freeze() {
	if !v.mayBreak() {
		return
	}
	canary, err := v.host.Start(Program{Argv: []string{"sleep", "infinity"}})
	if err != nil {
		return
	}
	v.Thaw()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.canary = canary
	v.request(freezeRequest, "disk frozen")
	// A real power cut ends even processes that wait for a disk.
	go func() {
		_ = canary.Wait(context.Background()) // reports the kill
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.canary == canary {
			v.thaw()
		}
	}()
}

// Thaw ends a Freeze, if there is one.
func (v *Volume) Thaw() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.canary != nil {
		v.thaw()
	}
}

func (v *Volume) thaw() {
	v.request(thawRequest, "disk thawed")
	v.canary.Kill()
	v.canary = nil
}

func (v *Volume) request(request uint, event string) {
	if err := unix.IoctlSetInt(int(v.root.Fd()), request, 0); err != nil {
		v.host.lab.Check(fmt.Errorf("%s on %s: %w", event, v.host.Name, err))
	}
	v.host.note(event)
}
