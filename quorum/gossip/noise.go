package gossip

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

// noise logs, at debug level and a bounded rate, what strangers can provoke.
type noise struct {
	log   *slog.Logger
	limit *rate.Limiter
}

func newNoise(log *slog.Logger) *noise {
	return &noise{log: log, limit: rate.NewLimiter(rate.Every(time.Second), 50)}
}

func (n *noise) debug(message string, attributes ...any) {
	if n.log.Enabled(context.Background(), slog.LevelDebug) && n.limit.Allow() {
		n.log.Debug(message, attributes...)
	}
}

// Write takes one line of memberlist's log.
func (n *noise) Write(line []byte) (int, error) {
	n.debug(string(bytes.TrimSpace(line)))
	return len(line), nil
}
