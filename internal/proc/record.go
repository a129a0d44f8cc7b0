package proc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrStuck says that a process outlived SIGKILL, as one does that waits for a
// dead disk. It stays on record.
var ErrStuck = errors.New("a killed process has not ended")

// A record is an empty file named for the process, so it is never half written.
const recordSuffix = ".running"

func record(dir string, id ID) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, id.String()+recordSuffix), nil, 0o600)
}

func forget(dir string, id ID) {
	if dir != "" {
		_ = os.Remove(filepath.Join(dir, id.String()+recordSuffix)) // a stale record is harmless
	}
}

// KillRecorded kills every run on record in dir, whichever daemon began it, and
// returns nil once all of them are gone. What a finished run left in the
// background is not touched.
func KillRecorded(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if id, bad := ParseID(name); isRecord && bad == nil {
			err = errors.Join(err, killAndForget(ctx, dir, id))
		}
	}
	return err
}

// killAndForget ends a process and the session that it leads, if it still runs.
func killAndForget(ctx context.Context, dir string, id ID) error {
	info, err := Stat(id.PID)
	if err != nil && !errors.Is(err, ErrGone) {
		return err
	}
	if info.ID == id && !info.Zombie {
		if info.Session == id.PID {
			_ = unix.Kill(-id.PID, unix.SIGKILL) // most of it at once; the rest is found below
		}
		left, err := KillAll(ctx, func(all []Info) []Info {
			return slices.DeleteFunc(all, func(p Info) bool { return p.ID != id && p.Session != id.PID })
		})
		for _, p := range left {
			err = errors.Join(err, record(dir, p.ID))
		}
		if err != nil {
			return err
		}
	}
	forget(dir, id)
	return nil
}

// KillAll kills the processes that pick chooses from List, again and again until
// it chooses none. If ctx ends first it returns the last choice, and ErrStuck.
func KillAll(ctx context.Context, pick func(all []Info) []Info) ([]Info, error) {
	for {
		all, err := List()
		if err != nil {
			return nil, err
		}
		chosen := pick(all)
		if len(chosen) == 0 {
			return nil, nil
		}
		for _, p := range chosen {
			err = errors.Join(err, p.Signal(unix.SIGKILL))
		}
		if err != nil {
			return chosen, fmt.Errorf("%w: %w", ErrStuck, err)
		}
		for _, p := range chosen {
			if p.Wait(ctx) != nil {
				return chosen, fmt.Errorf("%w: pid %d", ErrStuck, p.PID)
			}
		}
	}
}
