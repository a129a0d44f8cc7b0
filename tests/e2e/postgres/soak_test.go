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
	r.db.Resource = `monitor_timeout = "2s"`
	r.start()
	postmaster := r.postmaster(r.A)
	// Checks time out now and then, while open sessions go on committing.
	for range 4 {
		r.Must(r.signal(r.A, "STOP", postmaster))
		r.awaitWrite()
		time.Sleep(3 * time.Second)
		r.Must(r.signal(r.A, "CONT", postmaster))
		r.OutlastTolerance()
	}
	r.expectIntactOn(r.A)
	if r.primaries.Count() != 1 {
		t.Error("the server was restarted")
	}
	r.ExpectNotFenced(r.Nodes...)
}

func TestSoakHungPrimaryIsReplaced(t *testing.T) {
	r := newRig(t, 2)
	r.db.Service, r.db.Resource = "restarts = 0\nfailure_expiry = \"1s\"", `monitor_timeout = "2s"`
	r.start()
	r.Must(r.signal(r.A, "STOP", r.postmaster(r.A)))
	r.awaitTrue(r.B, "NOT pg_is_in_recovery()")
	r.expectIntactOn(r.B)
}

func TestSoakPastFailureDoesNotBarTheOnlySafeCopy(t *testing.T) {
	r := newRig(t, 2)
	r.B.Settings, r.db.Service = `after_fence = "off"`, "restarts = 0"
	r.start()
	r.Must(r.signal(r.A, "KILL", r.postmaster(r.A)))
	r.awaitTrue(r.B, "NOT pg_is_in_recovery()")
	r.awaitTrue(r.B, "SELECT sync_state = 'sync' FROM pg_stat_replication")
	r.awaitSays(r.B, "status", "standby a in-sync")
	r.awaitSays(r.B, "why db", "failed there")

	r.B.Crash()
	r.awaitWrite()
	r.db.App().ExpectAll(t, r.writers.Acks())
	r.Must(r.primaries.OneAtATime())
}

func TestSoakCutBetweenDataNodesKeepsThePrimary(t *testing.T) {
	r := newRig(t, 2).start()
	for _, cut := range []func(){
		func() { r.Lab.Cut(r.A.Host, r.B.Host) },
		func() { r.Lab.CutOneWay(r.A.Host, r.B.Host) },
		func() { r.Lab.CutOneWay(r.B.Host, r.A.Host) },
	} {
		cut()
		r.awaitWrite()
		// Commits went on without b, so the record must have let go of it already.
		if status := r.Picket(r.A, "status", "--json"); !strings.Contains(status, `"in_sync": false`) {
			t.Fatalf("b is still on record:\n%s", status)
		}
		r.OutlastTolerance()
		r.awaitWrite()
		r.Lab.Heal()
		r.expectIntactOn(r.A)
	}
	if r.primaries.Count() != 1 {
		t.Error("the server was restarted")
	}
	r.ExpectNotFenced(r.Nodes...)
}

func TestSoakAcceptedDataLossIsShownFirstAndReported(t *testing.T) {
	r := newRig(t, 2)
	r.A.Settings = `after_fence = "off"`
	r.start().strandStandby()
	if out := r.Picket(r.B, "promote", "--yes", "db", "b", "--accept-data-loss"); !strings.Contains(out, "Writes that reached a but not b will be lost") {
		t.Errorf("promote did not say what is at stake:\n%s", out)
	}
	r.awaitWrite()
	r.A.PowerOn()
	r.expectReportedLoss(r.A)
}

func TestSoakRestartedStandbyWithMoreWALWins(t *testing.T) {
	r := newRig(t, 3)
	c := r.Nodes[2]
	r.A.Settings, r.db.Resource = `after_fence = "off"`, `replication = "asynchronous"`
	r.start()
	r.sql(r.A, "SELECT pg_switch_wal()") // so that both end in one segment
	r.awaitTrue(r.B, "pg_last_wal_receive_lsn() >= '"+r.sql(r.A, "SELECT pg_current_wal_lsn()")+"'")
	r.throttle(r.A, r.B)
	r.writeWAL(r.A, 12)
	r.awaitWrite()
	acks := r.writers.Acks()
	r.awaitTrue(c, "pg_last_wal_receive_lsn() >= '"+r.sql(r.A, "SELECT pg_current_wal_lsn()")+"'")
	for _, n := range r.Nodes {
		n.PowerOff()
	}
	r.B.PowerOn()
	c.PowerOn()
	r.awaitWrite()
	r.awaitTrue(c, "NOT pg_is_in_recovery()")
	r.db.App().ExpectAll(t, acks)
}

func TestSoakStandbyThatIsCatchingUpIsNotPromoted(t *testing.T) {
	r := newRig(t, 2)
	r.A.Settings = `after_fence = "off"`
	r.start().B.PowerOff()
	r.awaitAlone(r.A)
	r.writeWAL(r.A, 32)
	r.awaitWrite()
	r.throttle(r.A, r.B)
	r.B.PowerOn()
	r.awaitTrue(r.B, "SELECT status = 'streaming' FROM pg_stat_wal_receiver")
	r.OutlastTolerance()
	r.A.Crash()
	r.expectStandbyRefused()
	r.A.PowerOn()
	r.expectIntactOn(r.A)
}

func TestSoakStrictModeNeverCommitsAlone(t *testing.T) {
	r := newRig(t, 2)
	r.A.Settings, r.db.Resource = `after_fence = "off"`, `replication = "strict"`
	r.start().A.Crash()
	crashed := time.Now()
	r.awaitTrue(r.B, "NOT pg_is_in_recovery()")

	session, ctx := r.session(), r.Ctx()
	waiting := make(chan error, 1)
	go func() {
		_, err := pgtest.Query(ctx, session, "INSERT INTO numbered VALUES (-1)")
		waiting <- err
	}()
	isWaiting := fmt.Sprintf("SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = %d", session.PID())
	r.awaitTrue(r.B, isWaiting)
	r.OutlastTolerance()
	r.awaitTrue(r.B, isWaiting)
	if acks := r.writers.Acks(); acks[len(acks)-1].Sent.After(crashed) {
		t.Fatalf("b acknowledged %+v alone", acks[len(acks)-1])
	}

	r.A.PowerOn()
	r.Must(<-waiting)
	r.expectIntactOn(r.B)
	r.awaitTrue(r.A, "SELECT count(*) = 1 FROM numbered WHERE id = -1")
	if strings.Contains(pgtest.ServerLog(r.B), "canceling wait for synchronous replication") {
		t.Error("a waiting commit was cancelled")
	}
}

func TestSoakRewindWaitsForACheckpointAndSurvivesAKill(t *testing.T) {
	r := newRig(t, 2).start()
	// The first checkpoint of b as the primary takes as long as the test likes.
	checkpointer := r.sql(r.B, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
	r.Must(r.signal(r.B, "STOP", checkpointer))
	r.throttle(r.A, r.B)
	r.writeWAL(r.A, 12) // which b will lack
	r.A.Crash()
	r.awaitSays(r.B, "status", "waiting for a checkpoint on b")
	r.OutlastTolerance()
	rewinds := func(ctx context.Context) (string, error) {
		return r.A.Run(ctx, "sh", "-c", "grep -slx pg_rewind /proc/[0-9]*/comm")
	}
	if found, _ := rewinds(r.Ctx()); found != "" || strings.Contains(r.Picket(r.B, "history"), "rewound") {
		t.Fatal("a rewind began before the checkpoint")
	}

	release := r.throttle(r.B, r.A)
	r.Must(r.signal(r.B, "CONT", checkpointer))
	r.awaitSays(r.B, "status", "rewinding to follow b: ")
	r.awaitText(rewinds, "/comm")
	// The power cut kills pg_rewind, and leaves nobody to see that it failed.
	r.A.PowerOff()
	logged := len(pgtest.ServerLog(r.A))
	r.A.PowerOn()
	r.awaitSays(r.B, "status", "cloning b")
	if _, err := r.B.Picket(r.Ctx(), "move", "db", "a"); err == nil {
		t.Error("move accepted a half-rewound copy")
	}
	if log := pgtest.ServerLog(r.A)[logged:]; log != "" {
		t.Errorf("the half-rewound directory was started:\n%s", log)
	}
	release()
	r.expectIntactOn(r.B)
	r.awaitSays(r.B, "history", "moved the old data to", "cloned from b")
}

func TestSoakStandbyIsPromotedThoughItsBackendsCrash(t *testing.T) {
	r := newRig(t, 2)
	r.Settings, r.db.Service = "max_fences = 1000", "max_failovers = 1000"
	r.start()
	// The crash lands at each stage of the failover in turn, from the fence on.
	primary, standby := r.A, r.B
	for delay := time.Duration(0); delay < 200*time.Millisecond; delay += 10 * time.Millisecond {
		victim := r.sql(standby, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'")
		crashed := time.Now()
		primary.Crash()
		r.Wait(func() error {
			if _, off := primary.BMC.PoweredOff(crashed); !off {
				return errors.New("the primary is not fenced")
			}
			return nil
		})
		time.Sleep(delay)
		r.Must(r.signal(standby, "KILL", victim))
		r.awaitWrite()
		r.expectIntactOn(standby)
		primary, standby = standby, primary
	}
	events, err := primary.History(r.Ctx())
	r.Must(err)
	for _, e := range events {
		if e.Kind == "failed" || strings.Contains(e.Text, "restarting in place") {
			t.Errorf("a server that recovers by itself was given up: %s", e.Text)
		}
	}
}
