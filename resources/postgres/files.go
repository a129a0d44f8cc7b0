package postgres

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/proc"
)

// tempPrefix begins the names of files that pg_basebackup and pg_rewind do not copy.
const tempPrefix = "pgsql_tmp.picket-"

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// resolved returns a path without symbolic links, as far as it exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// owner works on files with the rights of the database's user. What it creates
// belongs to that user, and no link of that user's can lead the daemon astray.
type owner struct{ proc.Account }

func (o owner) do(work func() error) error {
	// The file-system identity belongs to the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	gid, _ := unix.SetfsgidRetGid(o.GID)
	uid, _ := unix.SetfsuidRetUid(o.UID)
	defer func() { _, _ = unix.Setfsuid(uid), unix.Setfsgid(gid) }()
	return work()
}

func (o owner) read(path string) (text string, err error) {
	err = o.do(func() error {
		content, err := os.ReadFile(path)
		text = string(content)
		return err
	})
	return text, err
}

func (o owner) remove(paths ...string) error {
	return o.do(func() (err error) {
		for _, path := range paths {
			err = errors.Join(err, os.RemoveAll(path))
		}
		return err
	})
}

// durability says whether a file must survive a power cut.
type durability bool

const (
	durable  durability = true
	volatile durability = false // it is written again before every start
)

// update gives a file the content, and says whether it had another.
func (o owner) update(path, content string, keep durability) (changed bool, err error) {
	if old, err := o.read(path); err == nil && old == content {
		return false, nil
	}
	return true, o.do(func() error { return replaceFile(resolved(path), content, keep) })
}

// replaceFile writes a file in one step, keeping its mode.
func replaceFile(path, content string, keep durability) error {
	file, err := os.CreateTemp(filepath.Dir(path), tempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(content)
	if old, missing := os.Stat(path); err == nil && missing == nil {
		err = file.Chmod(old.Mode())
	}
	if err == nil && keep == durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err == nil && keep == durable {
		err = syncDir(filepath.Dir(path))
	}
	return err
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// makeDir creates a directory for the user, and leaves one that exists as it is.
func (o owner) makeDir(path string, mode fs.FileMode) error {
	if exists(path) {
		return nil
	}
	if parent := filepath.Dir(path); !exists(parent) {
		if err := o.makeDir(parent, 0o755); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, mode); err != nil {
		return err
	}
	return o.claim(path, mode)
}

// claim gives a directory to the user.
func (o owner) claim(path string, mode fs.FileMode) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	return o.take(dir, mode)
}

// claimWithin gives the user a directory inside one that is the user's already.
// The parent may be a link of the user's making, so no other is touched.
func (o owner) claimWithin(parent, name string) error {
	root, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Stat("."); err != nil || !o.owns(info) {
		return err
	}
	if info, err := root.Lstat(name); err != nil || !info.IsDir() || o.owns(info) {
		return err
	}
	dir, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return o.take(dir, 0o700)
}

func (o owner) owns(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == o.UID }

// take gives an open directory to the user, and closes it.
func (o owner) take(dir *os.File, mode fs.FileMode) error {
	if err := errors.Join(dir.Chown(o.UID, o.GID), dir.Chmod(mode), dir.Close()); err != nil {
		return fmt.Errorf("give %s to user %s: %w", dir.Name(), o.Name, err)
	}
	return nil
}
