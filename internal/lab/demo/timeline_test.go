package demo

import (
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func sample() evidence {
	ms := time.UnixMilli
	return evidence{
		node: "a", cut: ms(1000), healed: ms(4200), healthy: ms(5000),
		outage: lab.Gap{
			Before: lab.Answer{Server: lab.Server{Host: "a", Token: 1}, At: ms(999)},
			After:  lab.Answer{Server: lab.Server{Host: "b", Token: 2}, At: ms(4119)},
		},
		commands: []bmc.Command{{At: ms(4105)}, {On: true, At: ms(4150)}},
		holds:    []lab.Hold{{Host: &lab.Host{Name: "a"}, From: ms(500)}, {Host: &lab.Host{Name: "b"}, From: ms(4118)}},
		history: []cluster.Event{
			{Time: ms(400), Kind: "granted"}, {Time: ms(4100), Kind: "verdict"},
			{Time: ms(4110), Kind: "fenced"}, {Time: ms(4110), Kind: "granted"},
		},
	}
}

func TestTimelineMergesItsSourcesFromTheCutOn(t *testing.T) {
	var steps []string
	for _, en := range sample().timeline() {
		steps = append(steps, en.step)
	}
	const want = "cut, silence, verdict, power off, confirmed, token, address up, answered, power on, repair, standby"
	if got := strings.Join(steps, ", "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestReportClaimsSafetyOnlyWithEvidence(t *testing.T) {
	var out strings.Builder
	if err := sample().report(&out); err != nil || !strings.Contains(out.String(), "outage of 3.12 s") {
		t.Errorf("got %v:\n%s", err, &out)
	}
	unsafe := sample()
	unsafe.holds[1].From = time.UnixMilli(4104)
	if unsafe.report(&out) == nil {
		t.Error("an address that appeared before the power was off passed")
	}
}

func TestMissingDaemonIsNamed(t *testing.T) {
	if _, err := find("no-such-daemon", t.TempDir()); err == nil || !strings.Contains(err.Error(), "no-such-daemon") {
		t.Errorf("got %v", err)
	}
}
