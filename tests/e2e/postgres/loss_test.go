package postgres

import (
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/picket-ha/picket/internal/lab/cluster"
)

var (
	discarded = regexp.MustCompile(`discarding WAL from (\S+) to (\S+) \((\d+) bytes\) on timeline (\d+), .* kept in (\S+)`)
	committed = regexp.MustCompile(`tx: +(\d+), .* desc: COMMIT`)
)

// expectReportedLoss checks that rows are lost, and that pg_waldump finds the
// commit of each in the range that the history says the old primary set aside.
func (r *rig) expectReportedLoss(old *cluster.Node) {
	r.Helper()
	r.awaitWrite()
	primary := r.db.AwaitRedundant(r.T)
	r.Must(r.primaries.OneAtATime())
	lost := r.db.App().AwaitMissing(r.T, r.writers.Acks())
	if len(lost) == 0 {
		r.Fatal("the checker saw no loss")
	}
	r.awaitSays(primary, "history", "discarding WAL")
	events, err := primary.History(r.Ctx())
	r.Must(err)
	commits := map[string]bool{}
	for _, e := range events {
		report := discarded.FindStringSubmatch(e.Text)
		if report == nil || e.Node != old.Name {
			continue
		}
		from, to, size, timeline, dir := report[1], report[2], report[3], report[4], report[5]
		if span := r.sql(primary, "SELECT pg_wal_lsn_diff('"+to+"', '"+from+"')"); span != size {
			r.Errorf("%q: the range has %s bytes", e.Text, span)
		}
		major, _ := strconv.Atoi(r.sql(primary, "SELECT current_setting('server_version_num')::int / 10000"))
		waldump := filepath.Join("/usr/lib/postgresql", strconv.Itoa(major), "bin", "pg_waldump")
		dump := r.text(old.Run(r.Ctx(), waldump, "-p", dir, "-t", timeline, "-s", from, "-e", to, "-r", "Transaction"))
		for _, commit := range committed.FindAllStringSubmatch(dump, -1) {
			commits[commit[1]] = true
		}
	}
	for _, row := range lost {
		if !commits[row.Transaction] {
			r.Fatalf("the lost row %+v is not among the %d commits that were set aside", row, len(commits))
		}
	}
	r.Logf("%d rows lost, %d commits set aside", len(lost), len(commits))
}

func TestAsynchronousLossIsSeenAndReported(t *testing.T) {
	r := newRig(t, 2)
	r.db.Resource = `replication = "asynchronous"`
	r.start().awaitTrue(r.B, "SELECT count(*) > 0 FROM numbered")
	r.throttle(r.A, r.B)
	r.writeWAL(r.A, 12) // within max_lag
	for range 20 {
		r.awaitWrite()
	}
	r.A.Crash()
	r.expectReportedLoss(r.A)
}
