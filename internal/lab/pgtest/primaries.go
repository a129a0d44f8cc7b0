package pgtest

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/internal/lab"
)

// reign is when one run of a server is known to have taken writes: from the end
// of its first to the start of its last. A run that is a primary stays one.
type reign struct {
	host, started string
	from, until   time.Time
}

func (r reign) String() string {
	return fmt.Sprintf("%s from %s to %s", r.host, r.from.Format(time.StampMilli), r.until.Format(time.StampMilli))
}

// Primaries is a record of which servers took writes, and when.
type Primaries struct {
	mu     sync.Mutex
	reigns []reign
}

// WatchPrimaries tries to write on every host until the test ends. It does so
// from inside the host and waits for no standby, so no partition hides a primary.
func WatchPrimaries(t testing.TB, hosts ...*lab.Host) *Primaries {
	const write = "SELECT pg_postmaster_start_time(), pg_logical_emit_message(true, 'test', '') WHERE NOT pg_is_in_recovery()"
	p, ctx := &Primaries{}, t.Context()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, h := range hosts {
		connect := func(ctx context.Context) (*pgconn.PgConn, error) {
			return Client{From: h}.connect(ctx, netip.MustParseAddr("127.0.0.1"), "synchronous_commit=local")
		}
		running.Go(func() {
			keep(ctx, 25*time.Millisecond, connect, func(conn *pgconn.PgConn) error {
				sent := time.Now()
				started, err := Query(ctx, conn, write)
				if err == nil && len(started) > 0 {
					p.add(reign{h.Name, started[0], time.Now(), sent})
				}
				return err
			})
		})
	}
	return p
}

func (p *Primaries) add(write reign) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, r := range p.reigns {
		if r.host == write.host && r.started == write.started {
			p.reigns[i].until = write.until
			return
		}
	}
	p.reigns = append(p.reigns, write)
}

// Count is how many runs of a server have taken writes.
func (p *Primaries) Count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.reigns)
}

// OneAtATime returns an error if two hosts were ever writable together.
func (p *Primaries) OneAtATime() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, a := range p.reigns {
		for _, b := range p.reigns[:i] {
			if a.host != b.host && a.from.Before(b.until) && b.from.Before(a.until) {
				return fmt.Errorf("two writable primaries: %v, and %v", b, a)
			}
		}
	}
	return nil
}
