package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

// newAside makes a directory for what is about to be replaced.
func (d *driver) newAside(what string) (dir string, err error) {
	if err := d.owner.makeDir(d.asideDir, 0o700); err != nil {
		return "", err
	}
	err = d.owner.do(func() (err error) {
		dir, err = os.MkdirTemp(d.asideDir, time.Now().UTC().Format("20060102T150405Z")+"-"+what+"-")
		return err
	})
	return dir, err
}

// keepDivergedWAL copies the WAL past the fork, and puts its extent on record.
func (d *driver) keepDivergedWAL(ctx context.Context, fork wal.LSN, upstream string) error {
	// The server may have written more since it was examined.
	h, err := d.examine(ctx)
	if err != nil {
		return err
	}
	segments, timelines, err := h.wal.List()
	if err != nil {
		return err
	}
	history, err := h.wal.History(h.end.Timeline)
	if err != nil {
		return err
	}
	var files []string
	for _, start := range segments {
		// Each earlier timeline has left a segment of the same number, with nothing more in it.
		name, _ := h.wal.Locate(history, start.LSN)
		if name == h.wal.SegmentName(start) && start.LSN+h.wal.SegmentSize > fork && start.LSN < h.end.LSN {
			files = append(files, filepath.Join(h.wal.Path, name))
		}
	}
	for _, timeline := range timelines {
		files = append(files, filepath.Join(h.wal.Path, wal.HistoryName(timeline)))
	}
	dir, err := d.newAside("wal")
	if err == nil {
		err = d.copyAside(ctx, files, dir)
	}
	if err != nil {
		return err
	}
	d.stopped = stoppedCopy{}
	d.host.Note(fmt.Sprintf("discarding WAL from %s to %s (%d bytes) on timeline %d, which %s does not have; kept in %s",
		fork, h.end.LSN, uint64(h.end.LSN-fork), h.end.Timeline, upstream, dir))
	return nil
}

// clearDataDir leaves the data directory with nothing but an empty stage, and the
// link to a separate WAL volume if there was one. Only an unfinished copy is deleted.
// The major version says which files in the tablespaces' locations go with it.
func (d *driver) clearDataDir(ctx context.Context, major int) error {
	if err := d.owner.makeDir(d.dataDir, 0o700); err != nil {
		return err
	}
	if empty, _ := d.isEmpty(); empty {
		if err := d.owner.claim(resolved(d.dataDir), 0o700); err != nil {
			return err
		}
	}
	stage := d.path(stageName)
	for _, link := range tablespaceLinks(stage) {
		if err := d.owner.remove(tablespaceFiles(link, major)...); err != nil {
			return err
		}
	}
	if err := d.owner.remove(stage); err != nil {
		return err
	}
	if err := d.owner.do(func() error { return os.Mkdir(stage, 0o700) }); err != nil {
		return err
	}

	// Each group is moved to the directory named by its key.
	groups := map[string][]string{"": slices.DeleteFunc(entriesOf(d.dataDir), func(path string) bool { return path == stage })}
	if _, err := os.Readlink(d.path("pg_wal")); err == nil {
		groups[""] = slices.DeleteFunc(groups[""], func(path string) bool { return path == d.path("pg_wal") })
		groups["pg_wal"] = entriesOf(resolved(d.path("pg_wal")))
	}
	for _, link := range tablespaceLinks(d.dataDir) {
		groups["tablespace-"+filepath.Base(link)] = tablespaceFiles(link, major)
	}
	if len(groups[""]) == 0 && len(groups["pg_wal"]) == 0 {
		return nil
	}
	aside, err := d.newAside("data")
	if err != nil {
		return err
	}
	d.host.Progress("moving the old data to " + aside)
	// The data directory's own entries go last, since they lead to the others.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(groups))) {
		if err := d.moveAside(ctx, groups[name], filepath.Join(aside, name)); err != nil {
			_ = os.Remove(aside) // only if nothing reached it
			return err
		}
	}
	d.host.Note("moved the old data to " + aside + "; delete it when it is no longer needed")
	return nil
}

// entriesOf lists a directory, without the lost+found of a mount point.
func entriesOf(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if entry.Name() != lostAndFound {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func (d *driver) moveAside(ctx context.Context, paths []string, dir string) error {
	var elsewhere []string
	err := d.owner.do(func() error {
		err := os.MkdirAll(dir, 0o700)
		for _, path := range paths {
			if err == nil {
				err = os.Rename(path, filepath.Join(dir, filepath.Base(path)))
			}
			if errors.Is(err, unix.EXDEV) {
				elsewhere, err = append(elsewhere, path), nil
			}
		}
		return errors.Join(err, syncDir(dir))
	})
	if err == nil {
		err = d.copyAside(ctx, elsewhere, dir)
	}
	if err != nil {
		return err
	}
	return d.owner.remove(elsewhere...)
}

// copyAside copies durably, unless that would nearly fill the volume.
func (d *driver) copyAside(ctx context.Context, paths []string, dir string) error {
	if len(paths) == 0 {
		return nil
	}
	var size uint64
	for _, path := range paths {
		// What cannot be read here makes the copy fail with a better message.
		_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				size += uint64(info.Size())
			}
			return err
		})
	}
	var volume unix.Statfs_t
	if err := unix.Statfs(dir, &volume); err != nil {
		return err
	}
	if free := volume.Bavail * uint64(volume.Bsize); size+size/10 > free {
		_ = os.Remove(dir) // only if it is empty
		return fmt.Errorf("%s has no room for the %d MB that must be set aside before this node can rejoin; free some, or set aside_dir", d.asideDir, size>>20)
	}
	if _, err := d.run(ctx, "", "cp", nil, append([]string{"--archive", "--target-directory", dir, "--"}, paths...)...); err != nil {
		return err
	}
	_, err := d.run(ctx, "", "sync", nil, "--file-system", dir)
	return err
}
