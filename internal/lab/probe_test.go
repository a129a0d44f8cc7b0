package lab_test

import (
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
)

func TestAnswersAreSummarisedDespiteReorderingAndDuplicates(t *testing.T) {
	a, b := lab.Server{Host: "a", Token: 1}, lab.Server{Host: "b", Token: 2}
	answers := lab.Answers{
		{Server: a, Seq: 3, At: time.UnixMilli(10)},
		{Server: a, Seq: 2, At: time.UnixMilli(11)},
		{Server: b, Seq: 7, At: time.UnixMilli(50)},
		{Server: a, Seq: 7, At: time.UnixMilli(51)},
	}
	if lost := answers.Lost(); lost != 3 {
		t.Errorf("lost %d, want 3", lost)
	}
	if gap := answers.LongestGap(); gap.Duration() != 39*time.Millisecond || gap.After.Server != b {
		t.Errorf("longest gap: %+v", gap)
	}
	if servers := answers.Servers(); !slices.Equal(servers, []lab.Server{a, b, a}) {
		t.Errorf("servers: %v", servers)
	}
}
