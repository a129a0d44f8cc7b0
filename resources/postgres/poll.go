package postgres

import (
	"context"
	"time"
)

// poll calls done until it says so or fails: often at first, then less so.
func poll(ctx context.Context, done func() (bool, error)) error {
	for began := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(time.Millisecond+time.Since(began)/50, 100*time.Millisecond)):
		}
	}
}

// pollFor is poll for a wait that may run out without harm.
func pollFor(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	end := time.Now().Add(limit)
	return poll(ctx, func() (bool, error) {
		ok, err := done()
		return ok || time.Now().After(end), err
	})
}
