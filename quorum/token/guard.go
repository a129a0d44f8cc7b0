//go:build unix

package token

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Guard admits the writes of one service's newest holder. It is safe for
// concurrent use.
type Guard struct {
	path string

	mu        sync.Mutex
	highest   uint64          // the largest token presented
	tenure    context.Context // ends when highest grows
	supersede context.CancelCauseFunc

	// Writes share gate, and recording a larger token takes it alone, so writes
	// under different tokens never overlap.
	gate     sync.RWMutex
	recorded uint64   // the mark on disk
	lock     *os.File // nil once closed
}

// Open returns a guard that keeps its high-water mark in the file at path, which
// belongs on the same storage as the data. Only one guard may have it open.
func Open(path string) (*Guard, error) {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open token guard: %w", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("lock %s: %w; only one guard may use it at a time", path, err)
	}
	mark, err := readMark(path)
	if err != nil {
		return nil, errors.Join(err, unlock(lock))
	}
	g := &Guard{path: path, lock: lock, highest: mark, recorded: mark}
	g.tenure, g.supersede = context.WithCancelCause(context.Background())
	return g, nil
}

// Do runs write unless a larger token has been seen, in which case it returns
// [ErrStale]. The token is on disk before write begins.
//
// Writes with the same token run side by side. A larger token cancels their
// contexts and waits for them to return. A write must not call Do.
func (g *Guard) Do(ctx context.Context, token uint64, write func(context.Context) error) error {
	tenure, err := g.present(token)
	if err != nil {
		return err
	}
	g.gate.RLock()
	if g.recorded < token {
		g.gate.RUnlock()
		if err := g.record(token); err != nil {
			return err
		}
		g.gate.RLock()
	}
	defer g.gate.RUnlock()
	if g.lock == nil {
		return fs.ErrClosed
	}
	if err := errors.Join(context.Cause(tenure), ctx.Err()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(tenure, func() { cancel(context.Cause(tenure)) })()
	return write(ctx)
}

// Highest returns the largest token seen, or 0 if there has been none.
func (g *Guard) Highest() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.highest
}

// Close waits for the writes in flight and releases the file.
func (g *Guard) Close() error {
	g.gate.Lock()
	defer g.gate.Unlock()
	if g.lock == nil {
		return fs.ErrClosed
	}
	lock := g.lock
	g.lock = nil
	return unlock(lock)
}

// unlock does not rely on the close, since a child between fork and exec has the file open too.
func unlock(lock *os.File) error {
	return errors.Join(syscall.Flock(int(lock.Fd()), syscall.LOCK_UN), lock.Close())
}

// present returns a context that lasts while token is the highest.
func (g *Guard) present(token uint64) (context.Context, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case token == 0:
		return nil, errZero
	case token < g.highest:
		return nil, stale(token, g.highest)
	case token > g.highest:
		g.supersede(stale(g.highest, token))
		g.highest = token
		g.tenure, g.supersede = context.WithCancelCause(context.Background())
	}
	return g.tenure, nil
}

func (g *Guard) record(token uint64) error {
	g.gate.Lock()
	defer g.gate.Unlock()
	if g.lock == nil {
		return fs.ErrClosed
	}
	if token <= g.recorded {
		return nil
	}
	if err := writeMark(g.path, token); err != nil {
		return fmt.Errorf("record token %d: %w", token, err)
	}
	g.recorded = token
	return nil
}

func readMark(path string) (uint64, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("read high-water mark: %w", err)
	}
	mark, err := Parse(string(text))
	if err != nil {
		return 0, fmt.Errorf("%s is damaged: %w; write the service's token from `picket status` into it", path, err)
	}
	return mark, nil
}

func writeMark(path string, token uint64) error {
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, token)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
