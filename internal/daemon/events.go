package daemon

import (
	"context"
	"log/slog"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
)

// EventLog writes the cluster's history to a member's log as it happens.
type EventLog struct {
	log      *slog.Logger
	member   *quorum.Member
	logged   ledger.Index
	majority bool
}

// NewEventLog starts after the events that the member already has.
func NewEventLog(log *slog.Logger, member *quorum.Member) EventLog {
	l := EventLog{log: log, member: member}
	if s := member.State(); s != nil {
		l.logged = s.Index
	}
	return l
}

// Follow logs what is new. It is for the member's goroutine.
func (l *EventLog) Follow(now clock.Instant) {
	s := l.member.State()
	if s == nil {
		return
	}
	if l.logged == 0 && s.Index > 1 {
		l.logged = s.Index // a newcomer is handed a past that it had no part in
	}
	if majority := l.member.HearsMajority(now); majority != l.majority {
		if l.majority = majority; majority {
			l.log.Info("a majority of the voters is heard")
		} else {
			l.log.Warn("no majority of the voters is heard")
		}
	}
	for _, e := range s.Since(l.logged) {
		var attrs []slog.Attr
		if e.Node != "" {
			attrs = append(attrs, slog.String("node", e.Node))
		}
		if e.Service != "" {
			attrs = append(attrs, slog.String("service", e.Service))
		}
		if e.Token != 0 {
			attrs = append(attrs, slog.Uint64("token", uint64(e.Token)))
		}
		l.log.LogAttrs(context.Background(), levelOf(e.Kind), string(e.Kind)+": "+e.Text, attrs...)
	}
	l.logged = s.Index
}

func levelOf(kind ledger.EventKind) slog.Level {
	switch kind {
	case ledger.FenceFailed, ledger.Failed, ledger.DeviceBad, ledger.LeftOff:
		return slog.LevelError
	case ledger.Accused, ledger.Expelled, ledger.Condemned, ledger.Fenced:
		return slog.LevelWarn
	}
	return slog.LevelInfo
}
