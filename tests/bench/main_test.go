//go:build bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/nstest"
)

var (
	runs    = flag.Int("runs", 3, "runs for each figure; cheap and noisy ones get more")
	limit   = flag.Duration("limit", 15*time.Minute, "give up what is not measured in this time")
	outDir  = flag.String("out", "out", "keep the figures in this `directory`")
	publish = flag.Bool("publish", false, "write the tables and the chart into docs")
)

// deadline leaves time to clear up and report within the limit.
var deadline time.Time

func TestMain(m *testing.M) {
	lab.Init()
	nstest.Enter()
	flag.Parse()
	deadline = time.Now().Add(*limit - 20*time.Second)
	exitOn(os.MkdirAll(*outDir, 0o755))
	if flag.Lookup("test.run").Value.String() != "" {
		exitOn(recall())
	}
	status := m.Run()
	exitOn(report(os.Stdout))
	os.Exit(status)
}

func exitOn(err error) {
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// patiently bounds a wait for something that may be very slow.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), min(3*time.Minute, time.Until(deadline)))
	t.Cleanup(cancel)
	return ctx
}

// needTime ends the test if the limit has been reached.
func needTime(t *testing.T) {
	if time.Now().After(deadline) {
		t.Fatalf("not measured within %v: run it alone with -run, or raise -limit", *limit)
	}
}
