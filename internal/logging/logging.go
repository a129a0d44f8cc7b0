// Package logging writes structured lines that read well in a terminal and in
// journald. Logging never waits for the output, so a stalled journal or a full
// disk cannot hold up a heartbeat.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unicode"
)

// New returns a logger that writes to w in the background. flush waits, for two
// seconds at most, until all that was logged is written: call it before exiting.
func New(w io.Writer, level slog.Leveler) (log *slog.Logger, flush func()) {
	style := terminalLine
	if isJournal(w) {
		style = journalLine
	}
	q := &queue{out: w, style: style}
	return slog.New(slog.NewTextHandler(q, &slog.HandlerOptions{Level: level})), q.flush
}

// isJournal compares w with the stream that systemd names. The variable alone
// proves nothing, since it is inherited across redirections.
func isJournal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// line is a record in slog's text format, with its built-in fields taken out.
type line struct {
	time    string
	level   slog.Level
	message string
	attrs   string // with the space before them, and the line's end
}

func parseLine(text string) line {
	var l line
	if rest, stamped := strings.CutPrefix(text, slog.TimeKey+"="); stamped {
		l.time, text, _ = strings.Cut(rest, " ")
	}
	level, text, _ := strings.Cut(strings.TrimPrefix(text, slog.LevelKey+"="), " "+slog.MessageKey+"=")
	_ = l.level.UnmarshalText([]byte(level)) // slog wrote it
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil || text[0] != '"' {
		l.message = text // one word, which the attributes follow
		return l
	}
	l.message, l.attrs = quoted, text[len(quoted):]
	// A message keeps its quotes only if it could pass for a second line, or
	// steer a terminal.
	if plain, _ := strconv.Unquote(quoted); !strings.ContainsFunc(plain, unprintable) {
		l.message = plain
	}
	return l
}

func unprintable(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) }

func terminalLine(l line) string {
	return fmt.Sprintf("%s %-5s %s%s", l.time, l.level, l.message, l.attrs)
}

// journalLine leaves the time to the journal, and gives the level as a syslog priority.
func journalLine(l line) string {
	priority := "<7>"
	switch {
	case l.level >= slog.LevelError:
		priority = "<3>"
	case l.level >= slog.LevelWarn:
		priority = "<4>"
	case l.level >= slog.LevelInfo:
		priority = "<6>"
	}
	return priority + l.message + l.attrs
}
