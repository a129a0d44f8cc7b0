package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// binDir holds Options.Programs on every host, where any user can reach them.
const binDir = "/run/bin"

// mountHost lays out a host's files in the caller's new mount namespace.
func mountHost(spec bootSpec) error {
	scratch, err := os.Open(sandbox.Scratch)
	if err != nil {
		return err
	}
	defer scratch.Close()
	if err := sandbox.MountPrivate(); err != nil {
		return err
	}
	if err := bindNew(fmt.Sprintf("/proc/self/fd/%d", scratch.Fd()), sandbox.Scratch); err != nil {
		return err
	}
	if err := errors.Join(mountKernelFiles(), mountPrograms(spec.Programs)); err != nil {
		return err
	}
	private := map[string]bool{"/run": true}
	for _, disk := range spec.Disks {
		if err := makeMountPoint(filepath.Clean(disk), private); err != nil {
			return fmt.Errorf("disk %s: %w", disk, err)
		}
		if err := bind(filepath.Join(spec.DiskRoot, disk), disk); err != nil {
			return err
		}
	}
	return nil
}

func mountKernelFiles() error {
	if err := mount("sysfs", "/sys", "sysfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	// A host must not claim the machine's system UUID as its own.
	if err := mountMemory("/sys/devices/virtual/dmi", "0755"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return mountMemory("/dev/shm", "1777")
}

func mountPrograms(paths []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Mkdir(binDir, 0o755); err != nil {
		return err
	}
	for _, path := range paths {
		if err := bindNew(path, filepath.Join(binDir, filepath.Base(path))); err != nil {
			return err
		}
	}
	return bindNew(self, EchoProgram)
}

// makeMountPoint makes dir exist without writing to the machine's own file
// systems. The directories in private are in memory already.
func makeMountPoint(dir string, private map[string]bool) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent == "/" || !filepath.IsAbs(dir) {
		return errors.New("choose a path below a directory that exists, such as /var/lib")
	}
	if err := makeMountPoint(parent, private); err != nil {
		return err
	}
	if !private[parent] {
		if err := shadow(parent); err != nil {
			return err
		}
	}
	private[parent], private[dir] = true, true
	return os.Mkdir(dir, 0o755)
}

// shadow covers dir with a directory in memory that has the same entries. An
// overlay would be shorter, but hides the mounts below dir, and is refused in a
// user namespace if there are any.
func shadow(dir string) error {
	const stage = "/run/stage"
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if err := os.Mkdir(stage, 0o755); err != nil {
		return err
	}
	if err := mountMemory(stage, "0755"); err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := filepath.Join(dir, entry.Name()), filepath.Join(stage, entry.Name())
		target, err := os.Readlink(from)
		if err == nil {
			err = os.Symlink(target, to)
		} else {
			err = bindNew(from, to)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // it may have just been removed
			return err
		}
	}
	if err := mount(stage, dir, "", unix.MS_MOVE, ""); err != nil {
		return err
	}
	return os.Remove(stage)
}

// bindNew makes the file or directory from appear at to, which it creates.
func bindNew(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(to, 0o755)
	} else {
		err = unix.Mknod(to, unix.S_IFREG, 0)
	}
	if err != nil {
		return fmt.Errorf("create %s: %w", to, err)
	}
	return bind(from, to)
}

func bind(from, to string) error { return mount(from, to, "", unix.MS_BIND|unix.MS_REC, "") }

func mountMemory(dir, mode string) error { return mount("tmpfs", dir, "tmpfs", 0, "mode="+mode) }

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}
