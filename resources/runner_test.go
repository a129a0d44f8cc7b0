package resources

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

func broken(context.Context) error { return errors.New("broken") }

func TestStartsInOrderAndStopsInReverse(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleOff, "db", "a", "b"))
		r.expect(time.Hour, "", "1 reached")
		r.Set(goal(2, RoleActive, "db", "a", "b"))
		r.expect(time.Minute, "start db, start a, start b", "2 reached")
		r.Set(goal(3, RoleOff, "db", "a", "b"))
		r.expect(0, "prepare db, stop b, stop a, stop db", "3 reached")
	})
}

func TestLaterDaemonAdoptsWhatRuns(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleActive, "a", "vip"))
		r.skip()
		r.boot()
		if got := r.Inherited(); !slices.Equal(got, []string{"web@a"}) {
			t.Errorf("inherited %q", got)
		}
		r.Set(goal(1, RoleActive, "a", "vip"))
		r.expect(time.Hour, "announce vip", "1 reached")
		r.Announce()
		r.expect(0, "announce vip")
	})
}

func TestLaterDaemonRestartsWhatOutlivedItsFoundation(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleActive, "a", "b"))
		r.skip()
		r.boot()
		r.becomes("a", Stopped)
		r.Set(goal(1, RoleActive, "a", "b"))
		r.expect(0, "stop b, start a, start b", "1 reached")
	})
}

func TestLaterDaemonStopsUnderTheOldDefinition(t *testing.T) {
	withRig(t, func(r *rig) {
		r.on("start a", hang) // so a probe finds nothing, though a start may be in flight
		r.Set(goal(1, RoleActive, "a"))
		r.skip()
		r.boot()
		r.Set(Goal{Service: "web@a", ID: 1})
		r.expect(0, "stop a", "1 reached")
		if len(r.services) > 0 {
			t.Error("the removed service is still kept")
		}
		if r.boot(); len(r.Inherited()) > 0 {
			t.Error("the stopped service is still on record")
		}
	})
}

func TestOnlyANewDigestRestarts(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleActive, "a"))
		r.skip()
		g := goal(2, RoleActive, "a")
		g.Definition.Resources[0].Values = param.Values{"monitor_interval": time.Second}
		r.Set(g)
		r.expect(0, "", "2 reached")
		r.locked(func() { r.states["a"] = Stopped })
		r.expect(time.Second, "stop a, start a", "2 noted", "2 reached")
		r.Set(goal(3, RoleActive, "b"))
		r.expect(0, "stop a, start b", "3 reached")
	})
}

func TestNothingStartsWithoutTheLease(t *testing.T) {
	withRig(t, func(r *rig) {
		lease := r.lease.Load()
		r.on("start a", func(context.Context) error { r.lease.Store(0); return nil })
		r.Set(goal(1, RoleActive, "a", "vip"))
		r.expect(time.Minute, "start a", "1 progressed")
		r.lease.Store(lease)
		r.expect(time.Second, "start vip", "1 progressed", "1 reached")
		r.lease.Store(0)
		r.becomes("vip", Stopped)
		r.expect(time.Minute, "", "1 progressed")
		g := goal(2, RoleActive, "a", "vip")
		g.Keep = true
		r.Set(g)
		time.Sleep(time.Second)
		r.locked(func() { slices.Sort(r.reports) })
		r.expect(0, "repair vip", "2 noted vip: found stopped; repaired", "2 reached")
	})
}

func TestRestartsAreBoundedAndForgotten(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleActive, "a", "b", "c"))
		r.skip()
		for _, after := range []time.Duration{time.Hour, time.Hour, time.Second, time.Second} {
			r.becomes("b", Stopped)
			r.expect(after, "stop c, stop b, start b, start c", "1 noted b: found stopped", "1 reached")
		}
		r.becomes("b", Stopped)
		r.expect(time.Hour, "", "1 failed b: found stopped")
	})
}

func TestFailedRepairLeadsToARestart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.on("repair vip", broken)
		r.Set(goal(1, RoleActive, "a", "vip"))
		r.skip()
		r.becomes("vip", Stopped)
		r.expect(0, "repair vip, stop vip, start vip", "1 noted", "1 reached")
	})
}

func TestFailedFirstStartIsNotRepeated(t *testing.T) {
	withRig(t, func(r *rig) {
		r.on("start b", broken)
		r.Set(goal(1, RoleActive, "a", "b", "c"))
		r.expect(time.Hour, "start a, start b", "1 failed b: start failed: broken")
		r.Set(goal(2, RoleOff, "a", "b", "c"))
		r.expect(0, "stop b, stop a", "2 reached")
	})
}

func TestInterruptedStartIsFinishedRatherThanAdopted(t *testing.T) {
	withRig(t, func(r *rig) {
		r.on("start a", hang)
		r.Set(goal(1, RoleActive, "a"))
		r.skip()
		r.becomes("a", Active)
		r.on("start a", nil)
		r.Set(goal(2, RoleActive, "a"))
		r.expect(0, "start a", "2 reached")
	})
}

func TestUnknownKindFailsWithoutAFailedStop(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleActive, "future"))
		r.expect(0, "", "1 failed future: this version")
		r.Set(goal(2, RoleOff, "future"))
		r.expect(0, "", "2 reached")
	})
}

func TestSlowIsNotDead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleActive, "a"))
		r.skip()
		probes := 0
		r.on("probe a", func(ctx context.Context) error {
			if probes++; probes%slowLimit == 0 {
				return nil
			}
			return hang(ctx)
		})
		r.expect(time.Hour, "")
		r.on("probe a", hang)
		r.on("stop a", func(context.Context) error { r.on("probe a", nil); return nil })
		r.expect(time.Hour, "stop a, start a", "1 noted a: 3 checks in a row", "1 reached")
	})
}

func TestNoStopIsVerifiedWhileAnOperationIsInFlight(t *testing.T) {
	withRig(t, func(r *rig) {
		release := make(chan struct{})
		r.on("start a", func(context.Context) error { <-release; return nil })
		r.Set(goal(1, RoleActive, "a"))
		r.expect(time.Hour, "start a", "1 failed a: start failed: an operation has overrun")
		r.Set(goal(2, RoleOff, "a"))
		r.expect(time.Hour, "", "2 stopfailed")
		close(release)
		r.expect(time.Minute, "stop a", "2 reached")
	})
}

func TestStopGetsItsWholeTimeoutAfterAHungProbe(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(goal(1, RoleActive, "a"))
		r.skip()
		r.on("probe a", func(context.Context) error { r.on("probe a", nil); time.Sleep(15 * time.Second); return nil })
		r.on("stop a", func(ctx context.Context) error { time.Sleep(defaultTiming.Stop - 1); return ctx.Err() })
		r.becomes("a", Active)
		r.skip()
		r.Set(goal(2, RoleOff, "a"))
		r.expect(75*time.Second, "stop a", "2 reached")
	})
}

func TestFailedStopSparesWhatItUsesUnlessUrgent(t *testing.T) {
	withRig(t, func(r *rig) {
		r.on("stop b", broken)
		r.on("kill b", broken)
		r.Set(goal(1, RoleActive, "a", "b"))
		r.skip()
		r.Set(goal(2, RoleOff, "a", "b"))
		r.expect(time.Minute, "stop b", "2 stopfailed b: stop failed: broken")
		g := goal(3, RoleOff, "a", "b")
		g.Urgent = true
		r.Set(g)
		r.expect(0, "kill b, kill a", "3 stopfailed")
		r.on("kill b", nil)
		r.expect(time.Minute, "kill b", "3 reached")
	})
}

func TestOnlyAnUrgentGoalInterruptsAStop(t *testing.T) {
	withRig(t, func(r *rig) {
		r.on("stop b", hang)
		r.Set(goal(1, RoleActive, "a", "b"))
		r.skip()
		r.Set(goal(2, RoleOff, "a", "b"))
		r.expect(time.Second, "stop b")
		r.Set(goal(3, RoleActive, "a", "b"))
		r.expect(time.Second, "")
		g := goal(4, RoleOff, "a", "b")
		g.Urgent = true
		r.Set(g)
		r.expect(0, "kill b, kill a", "2 reached", "4 reached")
	})
}

func TestStrayCopyIsStoppedUnlessUnmanaged(t *testing.T) {
	withRig(t, func(r *rig) {
		r.becomes("a", Active)
		r.Set(goal(1, RoleOff, "a"))
		r.expect(0, "stop a", "1 noted a: found running", "1 reached")
		r.becomes("a", Active)
		r.expect(time.Second, "stop a", "1 noted")
		r.Set(goal(2, RoleUnmanaged, "a"))
		r.becomes("a", Active)
		r.expect(time.Hour, "", "2 reached")
	})
}

func standby(id uint64, upstream string) Goal {
	g := goal(id, RoleStandby, "db", "vip")
	g.Upstream.Node = upstream
	return g
}

func TestStandbyIsPromotedWithoutAStop(t *testing.T) {
	withRig(t, func(r *rig) {
		r.copy.Lineage = "L"
		r.Set(standby(1, "x"))
		r.expect(time.Minute, "follow db x", "1 reached", "1 copied L")
		r.locked(func() { r.copy.Offset++ })
		r.expect(time.Minute, "follow db x")
		r.boot()
		r.Set(standby(1, "x"))
		r.expect(0, "follow db x", "1 reached", "1 copied")
		r.on("probe db", broken) // as during crash recovery
		r.Set(standby(2, ""))
		r.expect(0, "follow db", "2 reached", "2 copied")
		r.locked(func() { r.copy.Offset++ })
		r.expect(time.Minute, "follow db", "2 copied")
		r.Set(goal(3, RoleActive, "db", "vip"))
		r.expect(0, "start db, start vip", "3 reached L")
		r.Set(standby(4, "y"))
		r.expect(0, "prepare db, stop vip, stop db, follow db y", "4 reached", "4 copied")
		r.Set(goal(5, RoleOff, "db", "vip"))
		r.expect(0, "stop db", "5 reached")
	})
}

func TestInterruptedPromotionIsStopped(t *testing.T) {
	withRig(t, func(r *rig) {
		r.becomes("db", Standby)
		r.on("start db", hang)
		r.Set(goal(1, RoleActive, "db", "vip"))
		r.skip()
		r.Set(standby(2, "x"))
		r.expect(0, "stop db, follow db x", "2 reached", "2 copied")
	})
}

func TestStandbyKeepsLookingAndTrying(t *testing.T) {
	withRig(t, func(r *rig) {
		r.copy.Lineage = "L"
		r.on("follow db", broken)
		r.Set(standby(1, "x"))
		r.expect(time.Minute, "follow db x", "1 reached", "1 copied L db: broken")
		r.on("follow db", nil)
		r.expect(time.Minute, "follow db x", "1 copied L")
		r.becomes("db", Active)
		r.expect(0, "stop db, follow db x", "1 noted db: found running", "1 reached", "1 copied")
		r.on("follow db", hang)
		r.expect(time.Hour, "follow db x")
		r.becomes("vip", Active)
		r.expect(0, "stop vip", "1 noted vip")
	})
}

func TestNoStandbyIsLetGoUntilTheRecordChanges(t *testing.T) {
	withRig(t, func(r *rig) {
		r.copy.Lineage = "L"
		g := goal(1, RoleActive, "db")
		g.Sync = Sync{}
		r.Set(g)
		r.expect(time.Minute, "", "1 progressed")
		g.Sync = Sync{Version: 1, Required: []string{"x"}, Wanted: []string{"y"}}
		r.Set(g)
		r.expect(time.Minute, "start db x", "1 progressed", "1 reached L")
		r.locked(func() { r.inSync = []string{"y"} })
		r.expect(syncEager, "sync db x", "1 synced y")
		r.expect(time.Minute, "")
		r.becomes("db", Stopped)
		r.expect(time.Minute, "stop db, start db Lx+y", "1 noted", "1 reached")
		g.Sync = Sync{Version: 2, Required: []string{"y"}, Wanted: []string{"y"}}
		r.Set(g)
		r.expect(0, "sync db y")
	})
}

func TestSlowStartDoesNotDelaySynchronizing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.on("start a", hang)
		r.Set(goal(1, RoleActive, "db", "a"))
		r.skip()
		r.locked(func() { r.inSync = []string{"x"} })
		r.expect(syncSteady, "sync db", "1 synced x")
	})
}

func TestManyServicesTakeTurnsButNoneWaitsForAHungOne(t *testing.T) {
	withRig(t, func(r *rig) {
		var begun atomic.Int64
		r.on("probe a", func(ctx context.Context) error { begun.Add(1); return hang(ctx) })
		turns := cap(r.turns)
		for i := range 3 * turns {
			g := goal(1, RoleOff, "a")
			g.Service = fmt.Sprint("s", i)
			r.Set(g)
		}
		for round := 1; round <= 3; round++ {
			if r.skip(); int(begun.Load()) != round*turns {
				t.Fatalf("%d calls have begun in round %d, with %d turns", begun.Load(), round, turns)
			}
			time.Sleep(longestTurn)
		}
	})
}

func FuzzRecordIsReadWholeOrRefused(f *testing.F) {
	f.Add(`{"Version":1,"Service":"a","Definition":{"Digest":"d"}}`)
	f.Add(`{"Version":2,"Service":"a","Definition":{}}`)
	f.Add(`{"Version":1`)
	f.Fuzz(func(t *testing.T, text string) {
		run := t.TempDir()
		dir, _, err := openRecords(run)
		if err := errors.Join(err, os.WriteFile(filepath.Join(string(dir), "a.json"), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
		_, found, err := openRecords(run)
		for _, rec := range found {
			if rec.Version != recordVersion || rec.Definition == nil {
				t.Errorf("accepted %q", text)
			}
		}
		if err == nil && len(found) != 1 {
			t.Errorf("ignored %q", text)
		}
	})
}
