package wal

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Dir is a pg_wal directory, with the sizes that its control file states.
type Dir struct {
	Path                  string
	SegmentSize, PageSize LSN
}

// SegmentName is the name of the file that holds a position.
func (d Dir) SegmentName(p Position) string {
	return fmt.Sprintf("%08X%08X%08X", p.Timeline, uint32(p.LSN>>32), uint32(p.LSN)/uint32(d.SegmentSize))
}

// SegmentStart returns where a segment file begins, or false for another name.
func (d Dir) SegmentStart(name string) (Position, bool) {
	if len(name) != 24 {
		return Position{}, false
	}
	timeline, errTimeline := strconv.ParseUint(name[:8], 16, 32)
	number, errNumber := strconv.ParseUint(name[8:], 16, 64)
	return Position{uint32(timeline), LSN(number>>32<<32) + LSN(uint32(number))*d.SegmentSize}, errTimeline == nil && errNumber == nil
}

// Locate returns the file and offset of a byte, for a server with history h.
func (d Dir) Locate(h History, at LSN) (name string, offset int64) {
	// A timeline's first segment begins with a copy of its parent's.
	timeline := h[0].Timeline
	for _, begin := range h {
		if begin.LSN/d.SegmentSize <= at/d.SegmentSize {
			timeline = begin.Timeline
		}
	}
	return d.SegmentName(Position{timeline, at}), int64(at % d.SegmentSize)
}

// History reads the ancestry of a timeline.
func (d Dir) History(timeline uint32) (History, error) {
	if timeline == 1 {
		return ParseHistory(timeline, "")
	}
	content, err := os.ReadFile(filepath.Join(d.Path, HistoryName(timeline)))
	if err != nil {
		return nil, err
	}
	return ParseHistory(timeline, string(content))
}

// List returns the start of every segment and the timelines that have a history
// file, both in ascending order.
func (d Dir) List() (segments []Position, timelines []uint32, err error) {
	entries, err := os.ReadDir(d.Path)
	for _, entry := range entries {
		if start, ok := d.SegmentStart(entry.Name()); ok {
			segments = append(segments, start)
		} else if id, ok := strings.CutSuffix(entry.Name(), ".history"); ok {
			if timeline, err := strconv.ParseUint(id, 16, 32); err == nil {
				timelines = append(timelines, uint32(timeline))
			}
		}
	}
	return segments, timelines, err
}

// End returns the end of the last whole record on disk. The search starts at the
// latest checkpoint, or at replayed if a running server has come that far.
func (d Dir) End(ctx context.Context, checkpoint Position, replayed LSN) (Position, error) {
	segments, timelines, err := d.List()
	if err != nil {
		return Position{}, err
	}
	for _, timeline := range slices.Backward(timelines) {
		// A history file alone shows only that a standby has heard of the timeline.
		if timeline <= checkpoint.Timeline || !slices.ContainsFunc(segments, func(p Position) bool { return p.Timeline == timeline }) {
			continue
		}
		history, err := d.History(timeline)
		if err != nil {
			return Position{}, err
		}
		begin := history.Last().LSN
		end, err := d.scan(ctx, Position{timeline, max(begin, replayed)})
		if err != nil || end > begin {
			return Position{timeline, end}, err
		}
	}
	end, err := d.scan(ctx, Position{checkpoint.Timeline, max(checkpoint.LSN, replayed)})
	return Position{checkpoint.Timeline, end}, err
}
