// Package wal reads PostgreSQL's write-ahead log and timeline histories from
// disk. The positions that a server reports fall short of what it holds after a
// restart, and a stopped server reports none.
package wal

import (
	"fmt"
	"strconv"
	"strings"
)

// LSN is a byte position in the log.
type LSN uint64

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint64(l>>32), uint32(l)) }

// ParseLSN reads PostgreSQL's form of a position, such as "16/B374D848".
func ParseLSN(text string) (LSN, error) {
	left, right, _ := strings.Cut(text, "/")
	high, errHigh := strconv.ParseUint(left, 16, 32)
	low, errLow := strconv.ParseUint(right, 16, 32)
	if errHigh != nil || errLow != nil {
		return 0, fmt.Errorf("%q is not a WAL position", text)
	}
	return LSN(high<<32 | low), nil
}

// Position is a place on a timeline.
type Position struct {
	Timeline uint32
	LSN      LSN
}

// History lists where each timeline of one line of descent begins, oldest first.
type History []Position

// HistoryName is the name of the file that holds a timeline's ancestry.
func HistoryName(timeline uint32) string { return fmt.Sprintf("%08X.history", timeline) }

// ParseHistory reads the history file of a timeline. The first timeline has no
// file, and takes empty content.
func ParseHistory(timeline uint32, content string) (History, error) {
	var history History
	var begin LSN
	add := func(id uint32) bool {
		ordered := len(history) == 0 || history[len(history)-1].Timeline < id
		history = append(history, Position{id, begin})
		return ordered
	}
	for line := range strings.Lines(content) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		id, err := strconv.ParseUint(fields[0], 10, 32)
		if err != nil || len(fields) < 2 || !add(uint32(id)) {
			return nil, fmt.Errorf("%s: bad line %q", HistoryName(timeline), line)
		}
		if begin, err = ParseLSN(fields[1]); err != nil {
			return nil, fmt.Errorf("%s: %w", HistoryName(timeline), err)
		}
	}
	if !add(timeline) {
		return nil, fmt.Errorf("%s names a later timeline as its ancestor", HistoryName(timeline))
	}
	return history, nil
}

// Last is where the newest timeline begins.
func (h History) Last() Position { return h[len(h)-1] }

// Fork returns the last position that two logs share according to their
// histories and ends, and where the timeline of that position begins.
func Fork(a History, aEnd LSN, b History, bEnd LSN) (fork, begin LSN) {
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	if shared == 0 {
		return 0, 0
	}
	if shared < len(a) {
		aEnd = a[shared].LSN
	}
	if shared < len(b) {
		bEnd = b[shared].LSN
	}
	return min(aEnd, bEnd), a[shared-1].LSN
}
