package pgtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/internal/lab/labtest"
)

// Ack is a row whose commit a client saw succeed.
type Ack struct {
	ID          int64
	Transaction string
	Sent, At    time.Time
}

// lastID keeps apart the rows of all Writers.
var lastID atomic.Int64

// Writers insert numbered rows, each number once, and keep their own record.
type Writers struct {
	Stop func() // also called when the test ends

	mu       sync.Mutex
	acks     []Ack
	failures []error
}

// Write starts n sessions that each insert a row, pause, and go on.
func (c Client) Write(t testing.TB, n int, pause time.Duration) *Writers {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	w := &Writers{Stop: func() { cancel(); running.Wait() }}
	t.Cleanup(w.Stop)
	for range n {
		running.Go(func() {
			keep(ctx, pause, c.Connect, func(conn *pgconn.PgConn) error { return w.insert(ctx, conn) })
		})
	}
	return w
}

func (w *Writers) insert(ctx context.Context, conn *pgconn.PgConn) error {
	id, sent := lastID.Add(1), time.Now()
	transaction, err := Query(ctx, conn, fmt.Sprintf("INSERT INTO numbered VALUES (%d) RETURNING pg_current_xact_id()", id))
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.acks = append(w.acks, Ack{id, transaction[0], sent, time.Now()})
	} else if ctx.Err() == nil {
		w.failures = append(w.failures, err)
	}
	return err
}

// Acks returns the acknowledgements so far, oldest first.
func (w *Writers) Acks() []Ack {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.acks)
}

// Failures returns what has ended an open session so far.
func (w *Writers) Failures() []error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.failures)
}

// Await waits until a row that is sent after this call is acknowledged.
func (w *Writers) Await(t testing.TB) Ack {
	t.Helper()
	called, seen := time.Now(), len(w.Acks())
	for ctx := labtest.Context(t); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		fresh := w.Acks()[seen:]
		if i := slices.IndexFunc(fresh, func(a Ack) bool { return a.Sent.After(called) }); i >= 0 {
			return fresh[i]
		}
	}
	t.Fatalf("no write has been acknowledged since %s", called.Format(time.StampMilli))
	return Ack{}
}

// LongestPause returns the two acknowledgements in a row that are furthest apart.
func LongestPause(acks []Ack) (before, after Ack) {
	for i := 1; i < len(acks); i++ {
		if acks[i].At.Sub(acks[i-1].At) > after.At.Sub(before.At) {
			before, after = acks[i-1], acks[i]
		}
	}
	return before, after
}

// Outage measures any cluster that has the Schema: it writes, calls fault, and
// returns the last acknowledgement before the longest pause and the first after
// it. It fails the test if an acknowledged row is missing afterwards.
func (c Client) Outage(t testing.TB, fault func()) (before, after Ack) {
	t.Helper()
	old := c.Write(t, 1, time.Millisecond)
	old.Await(t)
	fault()
	// A new session, so that TCP's patience with the old one is not measured.
	fresh := c.Write(t, 1, time.Millisecond)
	fresh.Await(t)
	fresh.Stop()
	old.Stop()
	acks := slices.Concat(old.Acks(), fresh.Acks())
	slices.SortFunc(acks, func(a, b Ack) int { return a.At.Compare(b.At) })
	c.ExpectAll(t, acks)
	return LongestPause(acks)
}

// AwaitMissing is Missing for a test, which waits for a primary.
func (c Client) AwaitMissing(t testing.TB, acks []Ack) []Ack {
	t.Helper()
	for ctx := labtest.Context(t); ; time.Sleep(50 * time.Millisecond) {
		missing, err := c.Missing(ctx, acks)
		if err == nil {
			return missing
		}
		if ctx.Err() != nil {
			t.Fatalf("read the rows back: %v", err)
		}
	}
}

// ExpectAll fails the test if the primary lacks any of the rows.
func (c Client) ExpectAll(t testing.TB, acks []Ack) {
	t.Helper()
	if missing := c.AwaitMissing(t, acks); len(missing) > 0 {
		t.Errorf("%d of %d acknowledged rows are lost, the first of them %+v", len(missing), len(acks), missing[0])
	}
}
