package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/picket-ha/picket/internal/param"
)

// MaxKeys is the most keys that a file may hold.
const MaxKeys = 8

// NewKeyFile writes a file with one new key, which only its owner can read. It
// never overwrites a file.
func NewKeyFile(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	err := writeKeys(path, []Key{newKey()}, os.Link)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s: %w; a cluster may depend on that key, so choose another path or remove the file yourself", path, fs.ErrExist)
	}
	return err
}

// AddKey puts a new key at the end of a key file.
func AddKey(path string) (Key, error) {
	key := newKey()
	return key, editKeys(path, func(keys []Key) ([]Key, error) {
		if len(keys) == MaxKeys {
			return nil, fmt.Errorf("%s already holds %d keys, the limit; finish the rotation under way first", path, MaxKeys)
		}
		return append(keys, key), nil
	})
}

// KeepOnlyKey removes from a key file every key but the one whose transport key
// has this ID.
func KeepOnlyKey(path, id string) error {
	return editKeys(path, func(keys []Key) ([]Key, error) {
		i := slices.IndexFunc(keys, func(k Key) bool { return k.Transport().ID() == id })
		if i < 0 {
			return nil, fmt.Errorf("%s holds %v but not key %s; copy the file from a node that has it", path, keys, id)
		}
		return keys[i : i+1], nil
	})
}

// LoadKeys returns the keys of a key file, in order. There is at least one.
func LoadKeys(path string) ([]Key, error) {
	content, err := param.ReadFile(path, param.MaxSecretSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; copy the key from another node, or for a new cluster run: picket key new %s", err, path)
	} else if err != nil {
		return nil, err
	}
	if allows(path, 0o066) {
		return nil, fmt.Errorf("other users can read or change the cluster key in %s; run: chmod 600 %[1]s", path)
	}
	keys, err := parseKeys(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

// Exposed reports whether every user of this host may read or change a file.
func Exposed(path string) bool { return allows(path, 0o006) }

func allows(path string, permissions fs.FileMode) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&permissions != 0
}

func parseKeys(content []byte) ([]Key, error) {
	const remedy = "copy the file again from another node, or make one with `picket key new`"
	text, err := param.CleanText(content)
	if err != nil {
		return nil, err
	}
	var keys []Key
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		s, ok := decodeSecret(line)
		if !ok {
			return nil, fmt.Errorf("line %d is not a cluster key, which is 44 characters of base64; %s", i+1, remedy)
		}
		if !slices.Contains(keys, Key{s}) {
			keys = append(keys, Key{s})
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the file holds no key; " + remedy)
	}
	if len(keys) > MaxKeys {
		return nil, fmt.Errorf("the file holds %d keys, more than the limit of %d; remove those no longer in use", len(keys), MaxKeys)
	}
	return keys, nil
}

// editKeys changes a key file atomically, through any symbolic link.
func editKeys(path string, edit func([]Key) ([]Key, error)) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	// The lock is on the directory, since the file is replaced.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir.Name(), err)
	}
	keys, err := LoadKeys(path)
	if err != nil {
		return err
	}
	if keys, err = edit(keys); err != nil {
		return err
	}
	return writeKeys(path, keys, os.Rename)
}

// writeKeys writes a complete file beside path, and has install give it that name.
func writeKeys(path string, keys []Key, install func(from, to string) error) error {
	var text strings.Builder
	for _, k := range keys {
		text.WriteString(encodeSecret(k.secret) + "\n")
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text.String())
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := install(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
