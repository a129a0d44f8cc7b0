package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// stageName is the directory, inside the data directory, in which a new database
// is made. It is on the right volume even when the data directory is a mount point.
const stageName = tempPrefix + "new"

// ownFiles match the node's own configuration, which a rewind or a clone would
// replace with the primary's.
var ownFiles = []string{"*.conf", "conf.d/*.conf", "*.crt", "*.key", "*.pem", "*.crl"}

// markerPath names the file that exists while the data cannot be trusted. It
// keeps the node's own configuration meanwhile. pg_rewind would delete it from
// the data directory.
func (d *driver) markerPath() string { return filepath.Join(d.host.StateDir, "rebuilding.json") }

// rebuild makes the data directory a copy that can follow the primary.
func (d *driver) rebuild(ctx context.Context, h holding, k kinship, s source) error {
	defer d.host.Progress("")
	dir, err := d.findPrograms(s.major)
	if err != nil {
		return err
	}
	if err := d.Stop(ctx, false); err != nil {
		return err
	}
	d.stopped = stoppedCopy{}
	if k.diverged {
		if err := d.keepDivergedWAL(ctx, k.fork, s.node); err != nil {
			return err
		}
	}
	if !h.empty && !h.rebuilding {
		if err := d.markRebuilding(); err != nil {
			return err
		}
	}
	if k.rewindable {
		if err = d.rewind(ctx, dir, s); err == nil {
			d.host.Note("rewound to follow " + s.node)
			return d.finishRebuilding()
		}
		if ctx.Err() != nil {
			return err
		}
		d.host.Note(fmt.Sprintf("cannot rewind, so cloning %s instead: %v", s.node, err))
	} else if k.stranded {
		d.host.Note(fmt.Sprintf("%s no longer has the WAL from %s on, so it is cloned again", s.node, k.fork))
	}
	if err := d.clone(ctx, dir, s); err != nil {
		return err
	}
	d.host.Note("cloned from " + s.node)
	return d.finishRebuilding()
}

func (d *driver) markRebuilding() error {
	files := map[string][]byte{}
	for _, pattern := range ownFiles {
		dir, pattern := filepath.Split(pattern)
		entries, _ := os.ReadDir(d.path(dir))
		for _, entry := range entries {
			if own, _ := filepath.Match(pattern, entry.Name()); own && !entry.IsDir() {
				content, err := d.owner.read(d.path(dir, entry.Name()))
				if err != nil {
					return err
				}
				files[dir+entry.Name()] = []byte(content)
			}
		}
	}
	content, err := json.Marshal(files)
	if err == nil {
		err = os.MkdirAll(d.host.StateDir, 0o700)
	}
	if err != nil {
		return err
	}
	return replaceFile(d.markerPath(), string(content), durable)
}

func (d *driver) finishRebuilding() error {
	if _, err := d.owner.update(d.path(standbySignal), "", durable); err != nil {
		return err
	}
	content, err := os.ReadFile(d.markerPath())
	if err != nil {
		return ignoreMissing(err)
	}
	var files map[string][]byte
	if err := json.Unmarshal(content, &files); err != nil {
		return fmt.Errorf("%s: %w", d.markerPath(), err)
	}
	for name, content := range files {
		if err := d.owner.do(func() error { return os.MkdirAll(filepath.Dir(d.path(name)), 0o700) }); err != nil {
			return err
		}
		if _, err := d.owner.update(d.path(name), string(content), durable); err != nil {
			return err
		}
	}
	if err := os.Remove(d.markerPath()); err != nil {
		return err
	}
	return syncDir(d.host.StateDir)
}

func (d *driver) rewind(ctx context.Context, dir string, s source) error {
	d.host.Progress("rewinding to follow " + s.node)
	if err := d.claimLostAndFound(); err != nil {
		return err
	}
	c, err := d.readControl(ctx)
	if err != nil {
		return err
	}
	if c.state != stateShutDown {
		// pg_rewind overlooks WAL that was never replayed, and its own crash recovery
		// would recycle the segments that it is about to need.
		if _, err := d.configure(ctx, role{}); err != nil {
			return err
		}
		if err := d.owner.remove(d.path(standbySignal), d.path(pidName)); err != nil {
			return err
		}
		if _, err := d.run(ctx, dir, "postgres", nil, "--single", "-D", d.dataDir, d.configArgument(),
			"--wal-keep-size=1000TB", "--synchronous-standby-names=", "template1"); err != nil {
			return err
		}
	}
	if _, err = d.run(ctx, dir, "pg_rewind", d.progress("rewinding to follow "+s.node), "--progress", "--no-ensure-shutdown",
		"--target-pgdata", d.dataDir, "--source-server", d.conninfo(s, "picket rewind")+" dbname=postgres"); err != nil {
		return err
	}
	if !exists(d.path("backup_label")) {
		return errors.New("pg_rewind found nothing to undo")
	}
	return nil
}

func (d *driver) clone(ctx context.Context, dir string, s source) error {
	locations, err := d.tablespacesOf(ctx, s)
	if err != nil {
		return err
	}
	if err := d.clearDataDir(ctx, s.major); err != nil {
		return err
	}
	args, err := d.stageTablespaces(locations, s.major)
	if err != nil {
		return err
	}
	d.host.Progress("cloning " + s.node)
	args = append(args,
		"--pgdata", d.path(stageName), "--dbname", d.conninfo(s, "picket clone"), "--slot", slotName(d.host.Node),
		"--wal-method=stream", "--checkpoint=fast", "--no-manifest", "--no-password", "--progress",
	)
	if target := resolved(d.path("pg_wal")); exists(d.path("pg_wal")) {
		args = append(args, "--waldir", target)
	}
	if _, err := d.run(ctx, dir, "pg_basebackup", d.progress("cloning "+s.node), args...); err != nil {
		return err
	}
	if _, err := d.owner.update(d.path(stageName, standbySignal), "", durable); err != nil {
		return err
	}
	if err := d.installTablespaces(); err != nil {
		return err
	}
	return d.install()
}

// create makes a new database.
func (d *driver) create(ctx context.Context) error {
	if _, err := d.password(); err != nil {
		return err
	}
	dir, err := d.findPrograms(0)
	if err != nil {
		return err
	}
	d.host.Progress("creating the database")
	defer d.host.Progress("")
	if err := d.clearDataDir(ctx, d.dataMajor()); err != nil {
		return err
	}
	// C.UTF-8 sorts alike on every node, whatever their C libraries.
	if _, err := d.run(ctx, dir, "initdb", nil, "--pgdata", d.path(stageName), "--username", d.user, "--data-checksums",
		"--encoding=UTF8", "--locale=C.UTF-8", "--auth-local=peer", "--auth-host=scram-sha-256"); err != nil {
		return err
	}
	hba, err := d.owner.read(d.path(stageName, "pg_hba.conf"))
	if err == nil {
		_, err = d.owner.update(d.path(stageName, "pg_hba.conf"), hba+defaultClients+"\n", durable)
	}
	if err == nil {
		err = d.install()
	}
	if err == nil {
		d.host.Note("created a new database in " + d.dataDir)
	}
	return err
}

// install moves the staged database into place. Until "global" has moved, which
// it does last, the data directory counts as empty.
func (d *driver) install() error {
	return d.owner.do(func() error {
		entries, err := os.ReadDir(d.path(stageName))
		for _, entry := range entries {
			if name := entry.Name(); name != "global" && name != lostAndFound {
				err = errors.Join(err, os.Rename(d.path(stageName, name), d.path(name)))
			}
		}
		if err = errors.Join(err, syncDir(d.dataDir)); err != nil {
			return err
		}
		if err := os.Rename(d.path(stageName, "global"), d.path("global")); err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(d.path(stageName)), syncDir(d.dataDir))
	})
}

var percentPattern = regexp.MustCompile(`\d+/(\d+) kB \((\d+)%\)`)

// progressWriter turns the --progress output of PostgreSQL's programs into status.
type progressWriter struct {
	what, last string
	report     func(string)
}

func (d *driver) progress(what string) *progressWriter {
	return &progressWriter{what: what, report: d.host.Progress}
}

func (w *progressWriter) Write(output []byte) (int, error) {
	if all := percentPattern.FindAllSubmatch(output, -1); len(all) > 0 {
		latest := all[len(all)-1]
		if percent := string(latest[2]); percent != w.last {
			w.last = percent
			w.report(fmt.Sprintf("%s: %s%% of %s kB", w.what, percent, latest[1]))
		}
	}
	return len(output), nil
}
