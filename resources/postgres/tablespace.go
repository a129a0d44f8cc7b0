package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// tablespaceLinks returns a data directory's links to its tablespaces' locations.
func tablespaceLinks(dataDir string) []string {
	return slices.DeleteFunc(entriesOf(filepath.Join(dataDir, "pg_tblspc")), func(path string) bool {
		_, err := os.Readlink(path)
		return err != nil
	})
}

// tablespaceFiles returns the directory in a location that holds one major
// version's files, or nothing. Other versions may share the location.
func tablespaceFiles(location string, major int) []string {
	return slices.DeleteFunc(entriesOf(location), func(path string) bool {
		return !strings.HasPrefix(filepath.Base(path), "PG_"+strconv.Itoa(major)+"_")
	})
}

// claimLostAndFound opens that directory of each of the data's volumes to the
// server. A clone or a rewind fails on a directory that it cannot read.
func (d *driver) claimLostAndFound() (err error) {
	for _, volume := range append(tablespaceLinks(d.dataDir), d.dataDir, d.path("pg_wal")) {
		err = errors.Join(err, ignoreMissing(d.owner.claimWithin(volume, lostAndFound)))
	}
	return err
}

// checkTablespaces refuses data that lacks a tablespace. PostgreSQL would start,
// and replay into new files that hold only the pages changed since.
func (d *driver) checkTablespaces() error {
	for _, link := range tablespaceLinks(d.dataDir) {
		if len(tablespaceFiles(link, d.dataMajor())) == 0 {
			location, _ := os.Readlink(link)
			return fmt.Errorf("the files of tablespace %s are missing from %s; mount or restore them, or move %s away and this node will be cloned",
				filepath.Base(link), location, d.dataDir)
		}
	}
	return nil
}

// tablespacesOf returns the locations of the primary's tablespaces, once each is
// a directory on this node too.
func (d *driver) tablespacesOf(ctx context.Context, s source) (locations []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, sourcePatience)
	defer cancel()
	rows, err := s.query(ctx, "SELECT spcname, path FROM pg_tablespace, pg_tablespace_location(oid) path WHERE starts_with(path, '/')")
	if err != nil {
		return nil, fmt.Errorf("list the tablespaces on %s: %w", s.node, err)
	}
	for _, r := range rows {
		name, location := r[0], r[1]
		if strings.HasPrefix(location+"/", d.dataDir+"/") {
			return nil, fmt.Errorf("tablespace %s on %s cannot be cloned, since %s is inside the data directory; move it out", name, s.node, location)
		}
		// The path is the database's word, so it gets no more than the database's rights.
		if err := d.owner.do(func() error { return os.MkdirAll(location, 0o700) }); err != nil {
			return nil, fmt.Errorf("tablespace %s needs a directory on this node: %w; create %s for user %s", name, err, location, d.user)
		}
		locations = append(locations, location)
	}
	return locations, nil
}

// stageTablespaces returns the arguments that have pg_basebackup fill a stage in
// each location. The location itself may be a mount point, which is never empty,
// and only in a stage can the remains of a killed clone be told from real data.
func (d *driver) stageTablespaces(locations []string, major int) (args []string, err error) {
	escape := strings.NewReplacer("=", `\=`).Replace
	for _, location := range locations {
		if found := tablespaceFiles(location, major); len(found) > 0 {
			return nil, fmt.Errorf("%s is in the way of a tablespace, and is no part of %s; move it away", found[0], d.dataDir)
		}
		stage := filepath.Join(location, stageName)
		if err := d.owner.remove(stage); err != nil {
			return nil, err
		}
		args = append(args, "--tablespace-mapping", escape(location)+"="+escape(stage))
	}
	return args, nil
}

// installTablespaces moves a finished clone's tablespaces out of their stages.
// The link moves first, so that no files are ever left without one.
func (d *driver) installTablespaces() error {
	return d.owner.do(func() error {
		for _, link := range tablespaceLinks(d.path(stageName)) {
			stage, err := os.Readlink(link)
			if err != nil {
				return err
			}
			if filepath.Base(stage) != stageName {
				continue // it was created after the clone began, and is in place
			}
			location := filepath.Dir(stage)
			if err := errors.Join(os.Remove(link), os.Symlink(location, link), syncDir(filepath.Dir(link))); err != nil {
				return err
			}
			for _, files := range entriesOf(stage) {
				err = errors.Join(err, os.Rename(files, filepath.Join(location, filepath.Base(files))))
			}
			if err = errors.Join(err, os.Remove(stage), syncDir(location)); err != nil {
				return err
			}
		}
		return nil
	})
}
