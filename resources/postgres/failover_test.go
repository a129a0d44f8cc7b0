package postgres

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/resources"
	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

func TestFailoverRejoinAndSwitchoverLoseNothing(t *testing.T) { failoverCycle(t, nil) }

func failoverCycle(t *testing.T, keys map[string]any) {
	cl, nodes := newCluster(t, keys)
	a, b, c := nodes[0], nodes[1], nodes[2]
	if r := must(a.followOnce(nil, false))(t); !r.Empty || r.Promotable || exists(a.dataDir) {
		t.Fatalf("a new node reports %+v", r)
	}
	a.found(b, c)
	a.wantState(resources.Active)
	b.wantState(resources.Standby)
	a.sql("CREATE ROLE app LOGIN PASSWORD 'secret'; GRANT ALL ON t TO app")
	appendTo(t, a.path("pg_hba.conf"), "host all mine 192.0.2.0/24 scram-sha-256\r\n")
	appendTo(t, a.path("postgresql.conf"), "work_mem = 7MB\n")

	// Replay lags far behind what b has flushed.
	b.sql("SELECT pg_wal_replay_pause()")
	a.sql("INSERT INTO t SELECT generate_series(1, 5000)")

	// The primary is cut off, writes what nobody receives, and dies.
	for _, standby := range []*node{b, c} {
		must(standby.followOnce(nil, false))(t)
	}
	a.sql("SET synchronous_commit = local; INSERT INTO t SELECT generate_series(1, 3000)")
	written := must(wal.ParseLSN(a.sql("SELECT pg_current_wal_flush_lsn()")))(t)
	a.crash()

	b.start(a, c)
	commit := b.blockedInsert()
	if holders := b.synchronize(c); len(holders) != 0 || !b.commitWaits() {
		t.Fatalf("holders %v; commits must wait until the loss is on record", holders)
	}
	b.synchronize(c)
	ok(t, <-commit)
	b.wantRows(5001)

	if r := must(a.followOnce(b, false))(t); r.Following || !strings.Contains(r.Detail, "must be rebuilt") {
		t.Fatalf("without leave to rebuild: %+v", r)
	}
	c.join(b, false)
	a.join(b, true)
	a.wantNote("rewound")
	a.wantRows(5001)
	checkDiscarded(t, a, b, written)
	if !strings.Contains(string(must(os.ReadFile(a.path("pg_hba.conf")))(t)), "mine") || a.sql("SHOW work_mem") != "7MB" {
		t.Error("the rewind lost the node's own configuration")
	}
	b.settle(a, c)

	hosts := []string{a.addresses(a.name)[0], b.addresses(b.name)[0], c.addresses(c.name)[0]}
	insert := func(password string) error {
		conn, err := pgconn.Connect(cl.ctx, "user=app dbname=postgres port=5432 target_session_attrs=read-write host="+strings.Join(hosts, ",")+" password="+password)
		if err != nil {
			return err
		}
		defer conn.Close(cl.ctx)
		return conn.Exec(cl.ctx, "INSERT INTO t VALUES (0)").Close()
	}
	wantError(t, insert("wrong"), "password authentication failed")
	ok(t, insert("secret"))

	ok(t, b.PrepareStop(cl.ctx))
	ok(t, b.Stop(cl.ctx, false))
	b.wantState(resources.Stopped)
	a.start(b, c)
	b.join(a, false)
	c.join(a, false)
	a.settle(b, c)
	ok(t, insert("secret"))
	for _, n := range nodes {
		n.wantRows(5003)
	}
	if strings.Contains(b.history()+c.history(), "discarding") {
		t.Error("a planned move discarded WAL")
	}
}

// checkDiscarded compares a node's note with the new primary's history file, and
// has pg_waldump find the lost rows in what was set aside.
func checkDiscarded(t *testing.T, old, primary *node, written wal.LSN) {
	t.Helper()
	note := regexp.MustCompile(`from (\S+) to (\S+) \((\d+) bytes\).* kept in (\S+)`).FindStringSubmatch(old.history())
	if note == nil {
		t.Fatalf("no discarded range in %q", old.history())
	}
	from, to := must(wal.ParseLSN(note[1]))(t), must(wal.ParseLSN(note[2]))(t)
	fork := strings.Fields(string(must(os.ReadFile(primary.path("pg_wal/00000002.history")))(t)))[1]
	if from != must(wal.ParseLSN(fork))(t) || to < written || note[3] != fmt.Sprint(uint64(to-from)) {
		t.Errorf("noted %q, but the fork is %s and the old primary reached %s", note[0], fork, written)
	}
	dump := command(t, filepath.Join(must(old.findPrograms(0))(t), "pg_waldump"), "-p", note[4], "-s", note[1], "-e", note[2], "-r", "Heap")
	if rows := strings.Count(dump, "desc: INSERT"); rows != 3000 {
		t.Errorf("the WAL set aside holds %d inserts, want 3000", rows)
	}
}

func TestPositionsAreTrueWithNoPrimary(t *testing.T) {
	cl, nodes := newCluster(t, nil)
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.found(b, c)
	a.sql("INSERT INTO t VALUES (1)")
	b.crash()
	a.settle(c)
	c.sql("SELECT pg_wal_replay_pause()")
	a.sql("INSERT INTO t VALUES (2); SELECT pg_switch_wal(); INSERT INTO t SELECT generate_series(3, 1000)")
	acknowledged := must(wal.ParseLSN(c.sql("SELECT pg_last_wal_receive_lsn()")))(t)
	c.crash()
	a.sql("SET synchronous_commit = local; INSERT INTO t VALUES (0)")
	a.crash()

	var offsets []uint64
	for _, n := range []*node{b, c, a} {
		var r resources.Replica
		cl.eventually(n.name+" is promotable", func() bool { r = must(n.followOnce(nil, false))(t); return r.Promotable })
		if r.Epoch != 1 || r.WasActive != (n == a) || r.Lineage != cl.lineage {
			t.Errorf("%s reports %+v", n.name, r)
		}
		offsets = append(offsets, r.Offset)
	}
	if offsets[0] >= offsets[1] || offsets[1] >= offsets[2] || offsets[1] < uint64(acknowledged) {
		t.Errorf("offsets %v must rise, and the second reach %d", offsets, acknowledged)
	}
	a.wantState(resources.Stopped)

	// The former primary goes on with its timeline, and nobody needs a rewind.
	a.start()
	a.wantRows(1001)
	c.join(a, false)
	a.settle(c)

	// The primary dies as a backend of its standby crashes.
	a.sql("INSERT INTO t VALUES (0)")
	a.crash()
	victim := c.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
	command(t, "sh", "-c", "kill -KILL "+victim)
	c.start()
	c.wantRows(1002)

	// A stopped standby can be promoted too.
	ok(t, c.Stop(cl.ctx, true))
	ok(t, b.Stop(cl.ctx, false))
	b.start()
	b.wantRows(1)
}

func TestStandbysLeaveAndEnterOnlyThroughTheRecord(t *testing.T) {
	cl, nodes := newCluster(t, nil)
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.found(b, c)

	t.Log("a new daemon adopts everything as it is")
	before := []any{a.postmaster(), b.postmaster(), b.sql("SELECT pid FROM pg_stat_wal_receiver")}
	a.restartDaemon()
	b.restartDaemon()
	a.wantState(resources.Active)
	a.start(b, c)
	if holders := a.synchronize(b, c); len(holders) != 2 || !must(b.followOnce(a, false))(t).Following {
		t.Fatalf("after a restart the holders are %v", holders)
	}
	if after := []any{a.postmaster(), b.postmaster(), b.sql("SELECT pid FROM pg_stat_wal_receiver")}; !slices.Equal(before, after) {
		t.Fatalf("processes %v became %v", before, after)
	}

	t.Log("commits wait for every standby, and a frozen one is given up")
	b.signal(syscall.SIGSTOP)
	commit := a.blockedInsert()
	if holders := a.synchronize(b, c); len(holders) != 2 {
		t.Fatalf("dropped a standby within the tolerance: %v", holders)
	}
	c.wantRows(1)
	cl.tolerance.Store(int64(time.Second))
	cl.eventually("b is given up", func() bool { return !slices.Contains(a.synchronize(b, c), b.name) })
	cl.tolerance.Store(int64(time.Minute))
	if !a.commitWaits() {
		t.Fatal("the commit was released before the record changed")
	}
	a.synchronize(b, c)
	ok(t, <-commit)
	b.signal(syscall.SIGCONT)
	a.settle(b, c)

	t.Log("ALTER SYSTEM is undone, and the standbys must prove themselves again")
	a.sql("ALTER SYSTEM SET work_mem = '9MB'")
	a.sql("ALTER SYSTEM SET synchronous_standby_names = ''")
	a.sql("SELECT pg_reload_conf()")
	if holders := a.synchronize(b, c); len(holders) != 0 {
		t.Fatalf("%v are trusted although commits did not wait", holders)
	}
	a.wantNote("undid ALTER SYSTEM for synchronous_standby_names")
	a.settle(b, c)
	if got := a.sql("SELECT current_setting('work_mem') || left(current_setting('synchronous_standby_names'), 7)"); got != "9MBFIRST 2" {
		t.Fatalf("settings are %q", got)
	}

	t.Log("standbys keep slots, and move them on")
	a.sql("INSERT INTO t VALUES (0)")
	a.sql("CHECKPOINT")
	redo := a.sql("SELECT redo_lsn FROM pg_control_checkpoint()")
	cl.eventually("b's slots have advanced", func() bool {
		b.sql("CHECKPOINT")
		b.nextUpkeep = 0
		must(b.followOnce(a, false))(t)
		return b.sql("SELECT count(*) FROM pg_replication_slots WHERE restart_lsn = '"+redo+"'") == "2"
	})

	t.Log("a primary that is going down drops nobody")
	ok(t, b.Stop(cl.ctx, true))
	ok(t, a.postmaster().Signal(syscall.SIGTERM)) // waits for sessions, so Picket's own still answers
	cl.eventually("the shutdown has begun", func() bool { server, _ := a.findPostmaster(); return server.status == "stopping" })
	_, err := a.Synchronize(cl.ctx, cl.record, cl.record)
	wantError(t, err, "shutting down")
}

func TestLostStandbysSenderIsEndedThoughItsSocketIsFull(t *testing.T) {
	cl, nodes := newCluster(t, map[string]any{"settings": map[string]any{"wal_sender_timeout": 0, "shared_buffers": "8MB"}})
	a, b := nodes[0], nodes[1]
	a.found(b)
	b.signal(syscall.SIGSTOP)
	a.settle()
	a.sql("SELECT pg_logical_emit_message(true, 'test', repeat('x', 32 << 20))")
	cl.tolerance.Store(int64(200 * time.Millisecond))
	cl.eventually("b's slot is free", func() bool {
		a.synchronize()
		return a.sql("SELECT count(*) FROM pg_replication_slots WHERE active") == "0"
	})
}

func TestStrictNeverCommitsAlone(t *testing.T) {
	_, nodes := newCluster(t, map[string]any{"replication": "strict"})
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.start()
	a.sql("SET synchronous_commit = local; CREATE TABLE t (n int)")
	commit := a.blockedInsert()
	b.join(a, true)
	a.settle(b)
	ok(t, <-commit)

	b.crash()
	commit = a.blockedInsert()
	for range 3 {
		if holders := a.synchronize(); len(holders) != 0 || !a.commitWaits() {
			t.Fatalf("holders %v; the commit must go on waiting", holders)
		}
	}
	c.join(a, true)
	a.settle(c)
	ok(t, <-commit)
	c.wantRows(2)
}

func TestOnlyItsClientCancelsAWaitingCommit(t *testing.T) {
	cl, nodes := newCluster(t, map[string]any{"replication": "strict"})
	a := nodes[0]
	a.start()
	a.sql("SET synchronous_commit = local; CREATE TABLE t (n int)")

	// The gap that the manual states: success, with no standby at all.
	commit := a.blockedInsert()
	a.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	ok(t, <-commit)

	commit = a.blockedInsert()
	a.restartDaemon()
	a.start()
	a.wantState(resources.Active)
	a.synchronize()
	ok(t, a.PrepareStop(cl.ctx))
	if !a.commitWaits() {
		t.Fatal("the commit was released")
	}
	ok(t, a.Stop(cl.ctx, false))
	if <-commit == nil {
		t.Fatal("a planned stop acknowledged a waiting commit")
	}
}

func TestAsynchronousWaitsForNobodyAndLimitsLag(t *testing.T) {
	cl, nodes := newCluster(t, map[string]any{"replication": "asynchronous", "max_lag": "100kB"})
	a, b := nodes[0], nodes[1]
	a.found(b)
	b.signal(syscall.SIGSTOP)
	a.sql("INSERT INTO t VALUES (0)")
	if holders := a.synchronize(b); len(holders) != 1 {
		t.Fatal("a standby within the limit was dropped")
	}
	a.sql("INSERT INTO t SELECT generate_series(1, 5000)")
	if holders := a.synchronize(b); len(holders) != 0 {
		t.Fatal("a standby beyond the limit was kept")
	}

	// Nor does a frozen standby hold up a planned stop.
	cl.tolerance.Store(int64(200 * time.Millisecond))
	ok(t, a.Stop(cl.ctx, false))
	if state := must(a.readControl(cl.ctx))(t).state; state != stateShutDown {
		t.Errorf("the primary's state is %q", state)
	}
}

func TestPromotionDoesNotWaitForAQuery(t *testing.T) {
	cl, nodes := newCluster(t, map[string]any{"settings": map[string]any{"max_standby_streaming_delay": -1, "shared_buffers": "8MB"}})
	a, b := nodes[0], nodes[1]
	a.found(b)
	b.wantRows(0)
	report := make(chan error, 1)
	go func() { _, err := b.trySQL("SELECT count(*), pg_sleep(600) FROM t"); report <- err }()
	cl.eventually("the query runs", func() bool { return b.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'") != "" })
	a.sql("TRUNCATE t; INSERT INTO t VALUES (1)")
	cl.eventually("replay waits for it", func() bool { return b.sql("SELECT pid FROM pg_locks WHERE NOT granted") != "" })
	a.crash()
	b.start()
	b.wantRows(1)
	wantError(t, <-report, "terminating connection")
}
