// Package token lets storage refuse a service that has been replaced.
//
// Picket gives each grant of a service a number larger than every earlier one.
// A holder that was paused past its lease cannot know that it has a successor,
// but storage that remembers the highest token it has seen does. The check and
// the write must be one step, which [Guard] provides for a Go program that is
// the storage, and [Row] for PostgreSQL.
//
// The package uses only the standard library.
package token

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Env is the environment variable in which a resource receives its token.
const Env = "PICKET_TOKEN"

// ErrStale is matched by [errors.Is] when a larger token has been seen. The
// caller has been replaced and must stop: trying again cannot succeed.
var ErrStale = errors.New("stale token")

var errZero = errors.New("token 0 was never granted; pass the value of " + Env)

func stale(token, highest uint64) error {
	return fmt.Errorf("%w: %d has been superseded by %d", ErrStale, token, highest)
}

// Parse reads a token in decimal, ignoring space around it. Tokens start at 1.
func Parse(text string) (uint64, error) {
	token, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil || token == 0 {
		return 0, fmt.Errorf("%.40q is not a token, which is a whole number from 1 up", text)
	}
	return token, nil
}

// FromEnv returns the token that Picket gave this process.
func FromEnv() (uint64, error) {
	text, ok := os.LookupEnv(Env)
	if !ok {
		return 0, errors.New(Env + " is not set; run this program as a resource of a Picket service")
	}
	token, err := Parse(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", Env, err)
	}
	return token, nil
}
