package debroot

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// newCgroup makes a control group below this process's own, and also says where
// the hierarchy is mounted. Machines that shared a group would see each other's
// units as their own.
func newCgroup() (dir, hierarchy string, err error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", "", err
	}
	_, own, _ := strings.Cut("\n"+string(memberships), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	for _, hierarchy := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var info unix.Statfs_t
		if unix.Statfs(hierarchy, &info) == nil && info.Type == unix.CGROUP2_SUPER_MAGIC {
			dir, err := os.MkdirTemp(filepath.Join(hierarchy, own), "debroot")
			return dir, hierarchy, err
		}
	}
	return "", "", errors.New("no cgroup2 hierarchy is mounted under /sys/fs/cgroup")
}

func removeCgroup(dir string) error {
	var groups []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			groups = append(groups, path)
		}
		return err
	})
	for _, group := range slices.Backward(groups) {
		err = errors.Join(err, os.Remove(group))
	}
	return err
}
