package cli_test

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/cli"
)

func TestMoveTakesItsCompanionsAndLeavesNoRule(t *testing.T) {
	r := start(t, web+apitest.Process("app", `with = ["web"]`)+apitest.Process("idle", `with = ["web"]`))
	r.picket("stop idle", 0, "idle is stopped")
	r.picket("move web b", 0, "app is running on b", "web is granted to b")
	for _, v := range r.View().State.Services {
		if v.MoveTo != "" {
			t.Errorf("%s is still to move to %s", v.Name, v.MoveTo)
		}
	}
	r.picket("move web b", 0, "web is running on b")
}

func TestMoveIsRefusedBeforeAnythingStops(t *testing.T) {
	r := start(t, web+apitest.Process("cache", "everywhere = true"))
	r.refused("move wbe b", `no service "wbe"`)
	r.refused("move webb b", `did you mean "web"?`)
	r.refused("move web w", "witness")
	r.refused("move cache b", "runs on every node")
	r.picket("drain b", 0, "holds nothing")
	r.refused("move web b", "picket undrain b")
	r.picket("maintenance on web", 0)
	r.refused("move web b", "picket maintenance off web")
	r.refused("stop web", "picket maintenance off web")
	r.Change(func(f *faults) { f.Edit = func(v *api.View) { v.Lease = 0 } })
	r.refused("move web b", "no lease")
	r.Change(func(f *faults) { f.Silent["a"], f.Silent["w"] = true, true })
	r.refused("undrain b", "no majority")
	r.picket("status", 0, "Cannot tell", "blocked")
}

func TestLongWaitSaysWhatItAwaits(t *testing.T) {
	r := start(t, web)
	r.Change(func(f *faults) { f.Frozen = true })
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	lines, out := io.Pipe()
	go func() {
		cli.Run(ctx, []string{"--socket", r.Socket, "move", "web", "b"}, nil, out, out)
		out.Close()
	}()
	last := ""
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		if last = scanner.Text(); strings.HasSuffix(last, "waiting: web is stopping on a") {
			r.Change(func(f *faults) { f.Frozen = false })
		}
	}
	if !strings.HasPrefix(last, "web is running on b") {
		t.Errorf("it ends with %q", last)
	}
}

func TestWaitEndsWithTheRealOutcome(t *testing.T) {
	r := start(t, web)
	r.Change(func(f *faults) { f.Start["web"], f.Frozen = "exit status 3", true })
	r.picket("move web b --timeout 50ms", 4, "The order stands")
	r.Change(func(f *faults) { f.Frozen = false })
	r.picket("restart web", 1, "web is blocked", "exit status 3", "picket clear web")
}

func TestDrainSaysWhatHasNowhereToGo(t *testing.T) {
	r := start(t, web+apitest.Process("tape", `nodes = ["a"]`))
	r.picket("drain a", 1, "web is running on b", "tape has nowhere to go", "still holds tape")
	r.picket("undrain a", 0)
	r.expectOn("web", "b")
}

func TestPlainNameMeansEveryInstance(t *testing.T) {
	r := start(t, apitest.Process("cache", "everywhere = true"))
	r.picket("restart cache", 0, "cache@a is running", "cache@b is running")
	r.picket("stop cache@a", 0)
	r.picket("why cache", 0, "picket start cache@a", "cache@b is running on b")
	r.picket("status", 0, "it runs on b")
}

func loseTheCurrentCopy(r *rig) {
	r.picket("drain b", 0)
	r.Change(func(f *faults) { f.Silent["a"] = true })
	r.picket("undrain b", 0)
}

func TestPromoteShowsTheStakesFirst(t *testing.T) {
	r := start(t, apitest.Database("db"))
	r.refused("promote db b --accept-data-loss --yes", "a still holds db")
	loseTheCurrentCopy(r)
	r.refused("promote db b --yes", "yes        nothing since it was active\n", "position 0/3000060", "Writes that reached a but not b", "add --accept-data-loss")
	r.refused("promote db b --accept-data-loss", "no answer")
}

func TestFenceAsksAndFollowsThrough(t *testing.T) {
	r := start(t, web)
	r.refused("fence a", "which holds web", "pass --yes")
	r.stdin = strings.NewReader("no\n")
	r.refused("fence a", "nothing was done")
	r.stdin = strings.NewReader("Y\r\n")
	r.picket("fence a", 0, "a was confirmed to be off", "web is running on b")
	r.picket("history", 0, "FAILOVER: a is expelled", `reads "off"`, "= took")

	r.Change(func(f *faults) { f.Device["a"] = "wrong password" })
	r.picket("fence --yes a", 1, "the fence may fail", "could not be fenced: wrong password")
	r.picket("clear a", 0)
	r.Change(func(f *faults) { f.Silent["w"] = true })
	r.refused("fence a", "would cost the majority")
}

func TestAttestOffNeedsSilenceAndAnAnswer(t *testing.T) {
	r := start(t, web)
	r.refused("attest-off --yes a", "a answers")
	r.Change(func(f *faults) { f.Silent["a"], f.Device["a"] = true, "bad\x1b[2Jnews" })
	if out := r.picket("status", 0, "fencing", "NOT READY", "news"); strings.Contains(out, "\x1b") {
		t.Error("an escape reached the terminal")
	}
	r.refused("attest-off a", "may run twice")
	r.picket("attest-off --yes a", 0, "web is running on b")
	r.picket("attest-off a", 0, "already known")
}

func TestAdmitOnlyAMemberThatAsks(t *testing.T) {
	r := start(t, web)
	r.refused("admit w", "has its vote")
	r.Change(func(f *faults) { f.Silent["w"] = true })
	r.refused("admit w", "not asking")
	r.Change(func(f *faults) { f.Silent["w"], f.Empty["w"] = false, true })
	r.picket("status", 0, "picket admit w")
	r.picket("admit w", 0, "w has its vote again")
}

func TestExitCodesTellTheKindOfFailure(t *testing.T) {
	r := start(t, web)
	for _, line := range []string{"statsu", "move web", "status --colour", "key", "key old", "maintenance", "simulate", "simulate --cut a", "init"} {
		r.picket(line, 2, "--help")
	}
	r.picket("move web", 2, "NODE is missing")
	r.picket("stop", 2, "SERVICE is missing")
	r.picket("why web now", 2, `"now" is one argument too many`)
	r.stop()
	r.picket("status", 3, "Start picketd")
}

func TestNamesAreCompleted(t *testing.T) {
	r := start(t, web)
	r.picket("__complete move w", 0, "web\n")
	r.picket("__complete move web b", 0, "b\n:4")
	if out := r.picket("__complete fence w", 0); strings.HasPrefix(out, "w") {
		t.Error("a witness is offered for a fence")
	}
}
