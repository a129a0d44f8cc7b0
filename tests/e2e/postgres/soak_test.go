//go:build soak

package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/pgtest"
)

func TestSoakRandomFaultsLoseNoAcknowledgedRow(t *testing.T) { randomFaults(t, 100) }

func TestSoakSlowPrimaryMovesNothing(t *testing.T) {
	r := newRig(t, 2)
	r.Resource = `monitor_timeout = "2s"`
	r.start()
	postmaster := r.postmaster(r.a)
	// Checks time out now and then, while open sessions go on committing.
	for range 4 {
		r.must(r.signal(r.a, "STOP", postmaster))
		r.awaitWrite()
		time.Sleep(3 * time.Second)
		r.must(r.signal(r.a, "CONT", postmaster))
		outlastTolerance()
	}
	r.expectIntactOn(r.a)
	if r.primaries.Count() != 1 {
		t.Error("the server was restarted")
	}
	r.expectNotFenced(r.Nodes...)
}

func TestSoakHungPrimaryIsReplaced(t *testing.T) {
	r := newRig(t, 2)
	r.Service, r.Resource = "restarts = 0\nfailure_expiry = \"1s\"", `monitor_timeout = "2s"`
	r.start()
	r.must(r.signal(r.a, "STOP", r.postmaster(r.a)))
	r.awaitTrue(r.b, "NOT pg_is_in_recovery()")
	r.expectIntactOn(r.b)
}

func TestSoakPastFailureDoesNotBarTheOnlySafeCopy(t *testing.T) {
	r := newRig(t, 2)
	r.b.Settings, r.Service = `after_fence = "off"`, "restarts = 0"
	r.start()
	r.must(r.signal(r.a, "KILL", r.postmaster(r.a)))
	r.awaitTrue(r.b, "NOT pg_is_in_recovery()")
	r.awaitTrue(r.b, "SELECT sync_state = 'sync' FROM pg_stat_replication")
	r.awaitSays(r.b, "status", "standby a in-sync")
	r.awaitSays(r.b, "why db", "failed there")

	r.b.Crash()
	r.awaitWrite()
	r.App().ExpectAll(t, r.writers.Acks())
	r.must(r.primaries.OneAtATime())
}

func TestSoakCutBetweenDataNodesKeepsThePrimary(t *testing.T) {
	r := newRig(t, 2).start()
	for _, cut := range []func(){
		func() { r.Lab.Cut(r.a.Host, r.b.Host) },
		func() { r.Lab.CutOneWay(r.a.Host, r.b.Host) },
		func() { r.Lab.CutOneWay(r.b.Host, r.a.Host) },
	} {
		cut()
		r.awaitWrite()
		// Commits went on without b, so the record must have let go of it already.
		if status := r.picket(r.a, "status", "--json"); !strings.Contains(status, `"in_sync": false`) {
			t.Fatalf("b is still on record:\n%s", status)
		}
		outlastTolerance()
		r.awaitWrite()
		r.Lab.Heal()
		r.expectIntactOn(r.a)
	}
	if r.primaries.Count() != 1 {
		t.Error("the server was restarted")
	}
	r.expectNotFenced(r.Nodes...)
}

func TestSoakAcceptedDataLossIsShownFirstAndReported(t *testing.T) {
	r := newRig(t, 2)
	r.a.Settings = `after_fence = "off"`
	r.start().strandStandby()
	if out := r.picket(r.b, "promote", "--yes", "db", "b", "--accept-data-loss"); !strings.Contains(out, "Writes that reached a but not b will be lost") {
		t.Errorf("promote did not say what is at stake:\n%s", out)
	}
	r.awaitWrite()
	r.a.PowerOn()
	r.expectReportedLoss(r.a)
}

func TestSoakRestartedStandbyWithMoreWALWins(t *testing.T) {
	r := newRig(t, 3)
	c := r.Nodes[2]
	r.a.Settings, r.Resource = `after_fence = "off"`, `replication = "asynchronous"`
	r.start()
	r.sql(r.a, "SELECT pg_switch_wal()") // so that both end in one segment
	r.awaitTrue(r.b, "pg_last_wal_receive_lsn() >= '"+r.sql(r.a, "SELECT pg_current_wal_lsn()")+"'")
	r.throttle(r.a, r.b)
	r.writeWAL(r.a, 12)
	r.awaitWrite()
	acks := r.writers.Acks()
	r.awaitTrue(c, "pg_last_wal_receive_lsn() >= '"+r.sql(r.a, "SELECT pg_current_wal_lsn()")+"'")
	for _, n := range r.Nodes {
		n.PowerOff()
	}
	r.b.PowerOn()
	c.PowerOn()
	r.awaitWrite()
	r.awaitTrue(c, "NOT pg_is_in_recovery()")
	r.App().ExpectAll(t, acks)
}

func TestSoakStandbyThatIsCatchingUpIsNotPromoted(t *testing.T) {
	r := newRig(t, 2)
	r.a.Settings = `after_fence = "off"`
	r.start().b.PowerOff()
	r.awaitAlone(r.a)
	r.writeWAL(r.a, 32)
	r.awaitWrite()
	r.throttle(r.a, r.b)
	r.b.PowerOn()
	r.awaitTrue(r.b, "SELECT status = 'streaming' FROM pg_stat_wal_receiver")
	outlastTolerance()
	r.a.Crash()
	r.expectStandbyRefused()
	r.a.PowerOn()
	r.expectIntactOn(r.a)
}

func TestSoakStrictModeNeverCommitsAlone(t *testing.T) {
	r := newRig(t, 2)
	r.a.Settings, r.Resource = `after_fence = "off"`, `replication = "strict"`
	r.start().a.Crash()
	crashed := time.Now()
	r.awaitTrue(r.b, "NOT pg_is_in_recovery()")

	session, ctx := r.session(), r.ctx()
	waiting := make(chan error, 1)
	go func() {
		_, err := pgtest.Query(ctx, session, "INSERT INTO numbered VALUES (-1)")
		waiting <- err
	}()
	isWaiting := fmt.Sprintf("SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = %d", session.PID())
	r.awaitTrue(r.b, isWaiting)
	outlastTolerance()
	r.awaitTrue(r.b, isWaiting)
	if acks := r.writers.Acks(); acks[len(acks)-1].Sent.After(crashed) {
		t.Fatalf("b acknowledged %+v alone", acks[len(acks)-1])
	}

	r.a.PowerOn()
	r.must(<-waiting)
	r.expectIntactOn(r.b)
	r.awaitTrue(r.a, "SELECT count(*) = 1 FROM numbered WHERE id = -1")
	if strings.Contains(pgtest.ServerLog(r.b), "canceling wait for synchronous replication") {
		t.Error("a waiting commit was cancelled")
	}
}

func TestSoakRewindWaitsForACheckpointAndSurvivesAKill(t *testing.T) {
	r := newRig(t, 2).start()
	// The first checkpoint of b as the primary takes as long as the test likes.
	checkpointer := r.sql(r.b, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
	r.must(r.signal(r.b, "STOP", checkpointer))
	r.throttle(r.a, r.b)
	r.writeWAL(r.a, 12) // which b will lack
	r.a.Crash()
	r.awaitSays(r.b, "status", "waiting for a checkpoint on b")
	outlastTolerance()
	rewinds := func(ctx context.Context) (string, error) {
		return r.a.Run(ctx, "sh", "-c", "grep -slx pg_rewind /proc/[0-9]*/comm")
	}
	if found, _ := rewinds(r.ctx()); found != "" || strings.Contains(r.picket(r.b, "history"), "rewound") {
		t.Fatal("a rewind began before the checkpoint")
	}

	release := r.throttle(r.b, r.a)
	r.must(r.signal(r.b, "CONT", checkpointer))
	r.awaitSays(r.b, "status", "rewinding to follow b: ")
	r.awaitText(rewinds, "/comm")
	// The power cut kills pg_rewind, and leaves nobody to see that it failed.
	r.a.PowerOff()
	logged := len(pgtest.ServerLog(r.a))
	r.a.PowerOn()
	r.awaitSays(r.b, "status", "cloning b")
	if _, err := r.b.Picket(r.ctx(), "move", "db", "a"); err == nil {
		t.Error("move accepted a half-rewound copy")
	}
	if log := pgtest.ServerLog(r.a)[logged:]; log != "" {
		t.Errorf("the half-rewound directory was started:\n%s", log)
	}
	release()
	r.expectIntactOn(r.b)
	r.awaitSays(r.b, "history", "moved the old data to", "cloned from b")
}

func TestSoakStandbyIsPromotedThoughItsBackendsCrash(t *testing.T) {
	r := newRig(t, 2)
	r.Settings, r.Service = "max_fences = 1000", "max_failovers = 1000"
	r.start()
	// The crash lands at each stage of the failover in turn, from the fence on.
	primary, standby := r.a, r.b
	for delay := time.Duration(0); delay < 200*time.Millisecond; delay += 10 * time.Millisecond {
		victim := r.sql(standby, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'")
		crashed := time.Now()
		primary.Crash()
		r.must(r.Lab.Wait(r.ctx(), func() error {
			if _, off := primary.BMC.PoweredOff(crashed); !off {
				return errors.New("the primary is not fenced")
			}
			return nil
		}))
		time.Sleep(delay)
		r.must(r.signal(standby, "KILL", victim))
		r.awaitWrite()
		r.expectIntactOn(standby)
		primary, standby = standby, primary
	}
	events, err := primary.History(r.ctx())
	r.must(err)
	for _, e := range events {
		if e.Kind == "failed" || strings.Contains(e.Text, "restarting in place") {
			t.Errorf("a server that recovers by itself was given up: %s", e.Text)
		}
	}
}
