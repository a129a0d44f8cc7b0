package param

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

// MaxSecretSize is the largest secret file, in bytes.
const MaxSecretSize = 64 << 10

// FileSuffix turns a secret's name into the name of the parameter that says
// which file holds it.
const FileSuffix = "_file"

// HasSecret reports whether a secret was given, either itself or by its file.
func (v Values) HasSecret(name string) bool { return v.Has(name) || v.Has(name+FileSuffix) }

// InlineSecret is the problem with a secret that is written in the configuration.
func InlineSecret(name string) Problem {
	return Problem{Key: name, Cause: "a secret may not be written in the configuration, which every member stores",
		Remedy: "put it in a file on each node and set " + name + FileSuffix + " to that file's path"}
}

// WithSecrets returns a copy of v in which each secret given as NAME_file has
// been read into NAME.
func WithSecrets(specs []Spec, v Values) (Values, error) {
	filled := make(Values, len(v))
	maps.Copy(filled, v)
	for _, s := range specs {
		key := s.Name + FileSuffix
		if !s.Secret || !v.Has(key) {
			continue
		}
		secret, err := ReadSecret(v.String(key))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		filled[s.Name] = secret
	}
	return filled, nil
}

// ReadSecret returns the one line that a file holds, without a byte-order mark,
// line ends or blank lines. Spaces are kept, since a password may contain them.
func ReadSecret(path string) (string, error) {
	content, err := ReadFile(path, MaxSecretSize)
	if err != nil {
		return "", err
	}
	text, err := CleanText(content)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	switch {
	case len(lines) == 0:
		return "", fmt.Errorf("%s is empty; write the secret in it, on one line", path)
	case len(lines) > 1:
		return "", fmt.Errorf("%s has more than one line; leave only the secret in it", path)
	}
	return lines[0], nil
}

// ReadFile reads a file, and refuses one of more than limit bytes without
// reading the rest.
func ReadFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(content) > limit {
		size := fmt.Sprintf("%d KiB", limit>>10)
		if limit >= 1<<20 {
			size = fmt.Sprintf("%d MiB", limit>>20)
		}
		return nil, fmt.Errorf("%s is larger than the limit of %s; check that it is the right file", path, size)
	}
	return content, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// CleanText undoes what editors add to a text file: it drops a byte-order mark
// and makes every line end "\n". It refuses UTF-16 and binary files.
func CleanText(content []byte) (string, error) {
	switch {
	case bytes.HasPrefix(content, []byte{0xff, 0xfe}), bytes.HasPrefix(content, []byte{0xfe, 0xff}):
		return "", errors.New("the file is encoded as UTF-16; save it as UTF-8")
	case bytes.IndexByte(content, 0) >= 0:
		return "", errors.New("the file contains NUL bytes, so it is binary or UTF-16; save it as UTF-8 text")
	}
	return lineEnds.Replace(strings.TrimPrefix(string(content), "\ufeff")), nil
}
