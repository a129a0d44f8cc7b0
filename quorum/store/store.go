// Package store keeps a member's identity, marks and log in one bbolt file. Every
// record has a checksum, and a damaged or newer file is refused untouched.
package store

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/picket-ha/picket/quorum/ledger"
)

// Format numbers the layout of the file.
const Format = 1

// FileName is the file's name in a state directory.
const FileName = "ledger.db"

// ErrInUse means that a running daemon has the state directory open.
var ErrInUse = errors.New("another Picket process is using it")

// Store is an open state directory.
type Store struct {
	db *bolt.DB
}

// Random returns a number for an identity or a run: not zero, and clear of the
// values that Raft reserves.
func Random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.BigEndian.Uint64(b[:])>>2 + 1
}

// Open opens the named member's state, or creates it with a new identity.
func Open(dir, name string) (*Store, Saved, error) {
	path := filepath.Join(dir, FileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path, name); err != nil {
			return nil, Saved{}, fmt.Errorf("create the state in %s: %w", dir, err)
		}
	}
	saved, err := Read(dir)
	if err != nil {
		return nil, Saved{}, err
	}
	if saved.Name != name {
		return nil, Saved{}, fmt.Errorf("%s holds the state of %s, not of %s; each member needs a state directory of its own", dir, saved.Name, name)
	}
	db, err := open(path, false)
	if err != nil {
		return nil, Saved{}, fmt.Errorf("open %s: %w", path, err)
	}
	return &Store{db: db}, saved, nil
}

// Read returns the state in a directory that no daemon is using, and changes nothing.
func Read(dir string) (Saved, error) {
	path := filepath.Join(dir, FileName)
	saved, err := load(path)
	var newer newerFormat
	switch {
	case err == nil:
		return saved, nil
	case errors.As(err, &newer), errors.Is(err, ErrInUse), errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist):
		return Saved{}, fmt.Errorf("open %s: %w", path, err)
	}
	return Saved{}, fmt.Errorf("%s is damaged: %w\nThis member has no vote until that is mended. Move the file away, start the member again, "+
		"and run `picket admit` with its name on another node. Never restore it from a copy", path, err)
}

func open(path string, readOnly bool) (*bolt.DB, error) {
	// The wait covers a daemon that is just exiting.
	db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: readOnly, Timeout: time.Second, NoFreelistSync: true})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrInUse
	}
	return db, err
}

// create makes the file whole before it has its name, so that a crash leaves no
// half of one to be taken for damage.
func create(path, name string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft := fmt.Sprintf("%s.%x", path, Random())
	defer os.Remove(draft)
	db, err := open(draft, false)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error { return initialize(tx, name, ledger.ID(Random())) })
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Link(draft, path); err != nil {
		return err
	}
	return errors.Join(syncDir(dir), syncDir(filepath.Dir(dir)))
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil // somebody else made it, long enough ago
	} else if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Write makes the writes durable, all or none.
func (s *Store) Write(writes ...Write) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		for _, w := range writes {
			if err := apply(tx, w); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close releases the state directory.
func (s *Store) Close() error { return s.db.Close() }
