package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/picket-ha/picket/quorum/store"
)

const (
	diskRetry = 200 * time.Millisecond
	diskStall = 2 * time.Second // a write that takes longer is reported
)

// disk makes a member's writes durable, in order, so that the loop need not wait.
type disk struct {
	store *store.Store
	log   *slog.Logger
	work  chan struct{}
	done  func(writes int)

	mu      sync.Mutex
	queue   []store.Write
	began   time.Time // of the write under way; zero if none is
	longest time.Duration
	err     error
}

func (d *disk) add(writes []store.Write) {
	if len(writes) > 0 {
		d.mu.Lock()
		d.queue = append(d.queue, writes...)
		d.mu.Unlock()
		nudge(d.work)
	}
}

func (d *disk) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.work:
		}
		d.mu.Lock()
		batch := d.queue
		d.queue = nil
		d.mu.Unlock()

		// A full disk is a stalled one: nothing is acknowledged until there is room.
		count := len(batch)
		for batch = slices.DeleteFunc(batch, store.Write.Empty); len(batch) > 0 && d.write(batch) != nil; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(diskRetry):
			}
		}
		d.done(count)
	}
}

func (d *disk) write(batch []store.Write) error {
	d.mu.Lock()
	d.began = time.Now()
	d.mu.Unlock()
	err := d.store.Write(batch...)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil && d.err == nil {
		d.log.Error("cannot write to the state directory; this member records nothing until it can", "error", err)
	}
	d.longest, d.began, d.err = max(d.longest, time.Since(d.began)), time.Time{}, err
	return err
}

func (d *disk) health() (longest time.Duration, trouble string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.err != nil:
		trouble = fmt.Sprintf("its state directory cannot be written: %v; free some space or repair the disk", d.err)
	case !d.began.IsZero() && time.Since(d.began) > diskStall:
		trouble = "a write to its state directory does not finish; look at the disk"
	}
	return d.longest, trouble
}
