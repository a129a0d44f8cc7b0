package postgres

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/resources"
)

func TestInterruptedRewindOnAMountPointEndsInAClone(t *testing.T) {
	cl, nodes := newCluster(t, nil)
	a, b := nodes[0], nodes[1]
	mountTmpfs(t, a.dataDir, "")
	ok(t, os.Mkdir(a.path(lostAndFound), 0o700))
	a.found(b)
	appendTo(t, a.path("postgresql.conf"), "work_mem = 7MB\n")
	must(b.followOnce(nil, false))(t)
	a.sql("SET synchronous_commit = local; INSERT INTO t VALUES (1)")
	ok(t, a.Stop(cl.ctx, false))

	// The new primary cannot checkpoint.
	checkpointer := b.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
	command(t, "sh", "-c", "kill -STOP "+checkpointer)
	b.start(a)
	b.synchronize()
	if r := must(a.followOnce(b, true))(t); !strings.Contains(r.Detail, "waiting for a checkpoint") || a.history() != "created a new database in "+a.dataDir {
		t.Fatalf("before the checkpoint: %+v, %q", r, a.history())
	}
	b.signal(syscall.SIGCONT)
	b.sql("CHECKPOINT")
	b.settle()

	// pg_rewind is killed between two of the files that it writes: it announces
	// itself by opening the first pipe, and hangs on the second.
	b.sql("CREATE TABLE first (); CREATE TABLE second ()")
	pipes := []string{a.path(b.sql("SELECT pg_relation_filepath('first')")), a.path(b.sql("SELECT pg_relation_filepath('second')"))}
	for _, pipe := range pipes {
		ok(t, a.owner.do(func() error { return syscall.Mkfifo(pipe, 0o600) }))
	}
	ctx, interrupt := context.WithCancel(cl.ctx)
	defer interrupt()
	go func() {
		if pipe, err := os.Open(pipes[0]); err == nil {
			pipe.Close()
		}
		interrupt()
	}()
	_, err := a.Follow(ctx, resources.Upstream{Node: b.name, Lineage: cl.lineage, MayRebuild: true})
	wantError(t, err, "pg_rewind: context canceled")
	a.restartDaemon()
	if r := must(a.followOnce(nil, true))(t); r.Promotable || r.Empty || !strings.Contains(r.Detail, "unfinished") {
		t.Fatalf("a half-rewound copy reports %+v", r)
	}
	wantError(t, a.Start(cl.ctx, resources.Grant{Lineage: cl.lineage}), "unfinished")
	a.wantState(resources.Stopped)

	// Nothing is deleted to make room.
	mountTmpfs(t, a.asideDir, "size=1m")
	_, err = a.followOnce(b, true)
	wantError(t, err, "no room")
	ok(t, syscall.Unmount(a.asideDir, 0))

	var progress string
	a.onSay = func(text string) { progress += text + "\n" }
	a.join(b, true)
	a.wantRows(0)
	a.wantNote("moved the old data to " + a.asideDir)
	if kept := must(filepath.Glob(a.asideDir + "/*-data-*/global/pg_control"))(t); len(kept) != 1 {
		t.Errorf("old data kept: %v", kept)
	}
	if !strings.Contains(progress, "cloning b: 100%") || a.sql("SHOW work_mem") != "7MB" {
		t.Errorf("progress %q, work_mem %s", progress, a.sql("SHOW work_mem"))
	}
}

func TestAbsentStandbyCannotFillTheDiskAndIsClonedAgain(t *testing.T) {
	cl, nodes := newCluster(t, map[string]any{"slot_retention": "16MB", "settings": map[string]any{"wal_keep_size": 0, "shared_buffers": "8MB"}})
	a, b := nodes[0], nodes[1]
	a.found(b)
	ok(t, b.Stop(cl.ctx, false))
	a.settle()

	// The standby's WAL is on a volume of its own.
	volume := filepath.Join(cl.dir, b.name, "wal")
	ok(t, os.Rename(b.path("pg_wal"), volume))
	ok(t, os.Symlink(volume, b.path("pg_wal")))

	for range 4 {
		a.sql("INSERT INTO t VALUES (0); SELECT pg_switch_wal()")
	}
	a.sql("CHECKPOINT")
	if status := a.sql("SELECT wal_status FROM pg_replication_slots WHERE slot_name = 'picket_b'"); status != "lost" {
		t.Fatalf("the slot is %q", status)
	}
	b.join(a, true)
	b.wantNote("no longer has the WAL")
	b.wantRows(4)
	if resolved(b.path("pg_wal")) != volume {
		t.Error("the WAL has left its volume")
	}
}

func TestDivergedStandbysAreRebuilt(t *testing.T) {
	cl, nodes := newCluster(t, nil)
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.found(b, c)
	ok(t, a.Stop(cl.ctx, false))

	t.Log("two promotions from the same point share a timeline number")
	b.start()
	b.sql("INSERT INTO t VALUES (1)")
	b.crash()
	c.start()
	c.sql("INSERT INTO t SELECT generate_series(1, 100)")
	b.join(c, true)
	b.wantNote("discarding WAL")
	b.wantRows(100)
	a.join(c, false)

	t.Log("a standby has received, and not replayed, more than the one promoted")
	c.settle(a, b)
	must(a.followOnce(nil, false))(t)
	b.sql("SELECT pg_wal_replay_pause()")
	commit := c.blockedInsert()
	written := c.sql("SELECT pg_current_wal_flush_lsn()")
	cl.eventually("b has the commit", func() bool { return b.sql("SELECT pg_last_wal_receive_lsn() >= '"+written+"'") == "t" })
	ok(t, c.Stop(cl.ctx, true))
	if <-commit == nil {
		t.Fatal("a stop acknowledged a waiting commit")
	}
	a.start()
	b.join(a, true)
	b.wantNote("rewound")
	if kept := must(filepath.Glob(b.asideDir + "/*-wal-*/0*[0-9A-F]"))(t); len(kept) != 2 {
		t.Errorf("two rebuilds, each within a segment, set aside %q", kept)
	}
	a.sql("INSERT INTO t VALUES (1), (2)")
	b.wantRows(102)
}
