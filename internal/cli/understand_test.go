package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/cli"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestStatusFitsAScreenAndKeepsWhatIsWrong(t *testing.T) {
	services := apitest.Database("db")
	for i := range 40 {
		services += apitest.Process(fmt.Sprint("s", i), "")
	}
	r := start(t, services)
	r.picket("stop s7", 0)
	if out := r.picket("status", 0, "Would survive", "s7", "40 more, running"); strings.Count(out, "\n") > 24 {
		t.Error("it is longer than a screen")
	}
	r.picket("status --all", 0, "s39", "standby b in-sync")
}

func TestWatchFollowsAFailoverUntilInterrupted(t *testing.T) {
	r := start(t, web)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	lines, out := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, []string{"--socket", r.Socket, "status", "--watch", "--json"}, nil, out, io.Discard)
		out.Close()
	}()
	var s cluster.Status
	for decoder := json.NewDecoder(lines); s.Services["web"].Node != "b"; {
		r.must(decoder.Decode(&s))
		r.Change(func(f *faults) { f.Silent["a"] = true })
	}
	interrupt()
	if _, err := io.Copy(io.Discard, lines); err != nil || <-code != 0 {
		t.Errorf("an interrupt is no failure: %v", err)
	}
}

func TestHistoryTellsAFailoverAndFilters(t *testing.T) {
	r := start(t, web+apitest.Process("mail", `prefer = ["b"]`))
	r.Change(func(f *faults) { f.Silent["a"] = true })
	r.picket("history", 0, "FAILOVER: a went silent", "b has not heard a for 3s", "silence 3.000s, verdict")
	var events []cluster.Event
	r.must(json.Unmarshal([]byte(r.picket("history mail --json", 0)), &events))
	if len(events) != 2 || events[1].Text != "mail runs on b" || events[1].Token == 0 || events[1].Time.IsZero() {
		t.Errorf("%+v", events)
	}
	r.picket("history mail --failovers", 0, "Nothing like that")
	r.picket("history wbe", 1, `there is no service or member "wbe"; the cluster has mail, web, a, b and w`)
}

func TestBlockedServiceIsToldWithTheFenceThatItWaitsFor(t *testing.T) {
	r := start(t, web)
	breakFence(r)
	r.picket("history web", 0, "FAILOVER: a went silent", "b could not fence a: timeout", "UNFINISHED")
	r.picket("why web", 0, "agree that the lease of a is over", "b could not fence a: timeout")
	r.picket("why a", 1, "picket history a")
	if out := r.picket("doctor", 1, "a could not be fenced: timeout", "picket attest-off a"); strings.Contains(out, "power it on") {
		t.Error("it advises powering on a node that must be off")
	}
}

func TestSimulateChangesNothingAndKnowsOfRelays(t *testing.T) {
	r := start(t, web)
	before := r.View().State.Index
	r.picket("simulate --fail a", 0, "a is fenced through ipmi", "b starts web")
	r.picket("simulate --cut a:b", 0, "a and b talk through w", "running  a")
	r.picket("simulate --cut a:b --cut w:a", 0, "a is cut off", "b starts web")
	r.picket("simulate --cut a:b --fail w", 0, "web would be down", "no majority")
	r.picket("simulate --fail z", 1, `no member "z"`)
	if r.View().State.Index != before {
		t.Error("the ledger changed")
	}
	r.Change(func(f *faults) { f.Device["a"] = "wrong password" })
	r.picket("simulate --save $DIR/saved", 0)
	r.stop()
	r.picket("simulate --from $DIR/saved --fail a", 0, "web would be down", "wrong password")
	r.picket("simulate --from $DIR/picket.toml --fail a", 1, "no saved state")

	saved, err := os.ReadFile(r.Dir + "/saved")
	r.must(err)
	var s api.Snapshot
	r.must(json.Unmarshal(saved, &s))
	save := func() {
		content, err := json.Marshal(s)
		r.must(err)
		r.must(os.WriteFile(r.Dir+"/saved", content, 0o600))
	}
	s.Checksum++
	save()
	r.picket("simulate --from $DIR/saved --fail a", 1, "damaged")
	s.Checksum = 0 // as earlier releases saved it
	save()
	r.picket("simulate --from $DIR/saved --fail a", 0, "web would be down")
}

func TestDoctorFindsAWatchdogWhoseDriverChoseAShorterTimeout(t *testing.T) {
	r := start(t, web)
	r.Change(func(f *faults) { f.Edit = func(v *api.View) { v.State.Member("a").Watchdog = time.Second } })
	r.picket("doctor", 1, "the watchdog of a runs with a timeout of 1s", "a timeout of 1.2s")
}

func TestDoctorGivesEachFindingItsRemedy(t *testing.T) {
	r := start(t, web)
	if out := r.picket("doctor", 0); strings.Contains(out, "->") {
		t.Error("a sound cluster has findings")
	}
	r.must(os.WriteFile(r.Dir+"/password", []byte("secret \n"), 0o600))
	r.must(os.Chmod(r.Dir+"/password", 0o644))
	r.edit("200ms", "5s", "")
	r.Change(func(f *faults) {
		f.Device["a"] = "wrong password"
		f.Edit = func(v *api.View) {
			v.LongestPause, v.LongestSync, v.Troubles = time.Second, 150*time.Millisecond, []string{"its disk is full"}
			v.Peers["a"].Links[0].Silent = -1
			w := v.Peers["w"]
			w.Links = append(w.Links, api.Link{Address: "203.0.113.9:7846", Silent: -1})
			v.Peers["w"] = w
		}
	})
	out := r.picket("doctor --config $DIR/next", 1, "its disk is full", "chmod 600", "ends with a space", "differs from the configuration in force", "b cannot fence a",
		"longest pause was 1s", "took 150ms", "does not hear a at 192.0.2.1")
	if strings.Count(out, "  -> ") != strings.Count("\n"+out, "\nPROBLEM")+strings.Count(out, "\nwarning") || strings.Contains(out, "203.0.113.9") {
		t.Error("a finding lacks its remedy, or a link that this node is not on is reported")
	}
	r.stop()
	r.edit("", "", "[witness.x]\naddresses = [\"192.0.2.98\"]\n")
	r.picket("doctor --config $DIR/next --state-dir $DIR --node b", 1, "does not answer", "chmod 600", "4 voters", "slowest write")
	r.picket("doctor --config $DIR/next --state-dir $DIR --node z", 1, "has no [node.z]")
}
