package wal

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The layout of XLogPageHeaderData and XLogRecord, unchanged since PostgreSQL 9.5.
const (
	shortPageHeader, longPageHeader = 24, 40
	pageFlagsAt, pageAddressAt      = 2, 8
	pageRemainderAt                 = 16

	pageContinues  = 0x1 // the page begins with the rest of a record
	pageOverwrites = 0x8 // it replaces the rest of a record that a crash tore

	recordHeader                   = 24
	recordPreviousAt, recordInfoAt = 8, 16
	recordManagerAt, recordCRCAt   = 17, 20
	recordAlignment                = 8

	switchManager, switchInfo = 0, 0x40 // the record that closes a segment early
)

var (
	order      = binary.NativeEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errEnd         = errors.New("end of the log")
	errOverwritten = errors.New("a torn record was abandoned")
)

type record struct{ start, previous, end LSN }

// reader reads the records of one timeline.
type reader struct {
	Dir
	timeline uint32
	file     *os.File
	page     []byte
	address  LSN // of page
	at       LSN
}

// scan follows the records from a record boundary, and returns where they end.
func (d Dir) scan(ctx context.Context, from Position) (LSN, error) {
	r := &reader{Dir: d, timeline: from.Timeline}
	defer r.close()
	last := record{end: from.LSN}
	for next := last.end; ctx.Err() == nil; {
		rec, err := r.record(next)
		switch {
		case errors.Is(err, errOverwritten):
			next = r.address
			continue
		case errors.Is(err, errEnd), err == nil && !r.follows(rec, last):
			return last.end, nil
		case err != nil:
			return 0, err
		}
		last, next = rec, rec.end
	}
	return 0, ctx.Err()
}

// follows tells a record from one left over in a recycled segment, which is
// intact but points back at least a segment too far.
func (r *reader) follows(rec, last record) bool {
	if last.start != 0 {
		return rec.previous == last.start
	}
	if rec.start != last.end || rec.start-rec.previous < r.SegmentSize {
		return true // first on a page whose address was checked, or close enough
	}
	before, err := r.record(rec.previous)
	return err == nil && before.end == last.end
}

func (r *reader) record(at LSN) (record, error) {
	if err := r.load(at); err != nil {
		return record{}, err
	}
	if r.at = at; at == r.address {
		if r.flags()&pageContinues != 0 {
			return record{}, errEnd
		}
		r.skipPageHeader()
	}
	start := r.at
	if start%recordAlignment != 0 {
		return record{}, errEnd
	}
	length := LSN(order.Uint32(r.page[start-r.address:]))
	if length < recordHeader {
		return record{}, errEnd
	}
	header := make([]byte, 0, recordHeader)
	var sum uint32
	for left := length; left > 0; {
		part, err := r.take(left)
		if err != nil {
			return record{}, err
		}
		left -= LSN(len(part))
		n := min(len(part), recordHeader-len(header))
		header = append(header, part[:n]...)
		sum = crc32.Update(sum, castagnoli, part[n:])
	}
	if crc32.Update(sum, castagnoli, header[:recordCRCAt]) != order.Uint32(header[recordCRCAt:]) {
		return record{}, errEnd
	}
	unit := LSN(recordAlignment)
	if header[recordManagerAt] == switchManager && header[recordInfoAt]&0xF0 == switchInfo {
		unit = r.SegmentSize
	}
	return record{start, LSN(order.Uint64(header[recordPreviousAt:])), (r.at + unit - 1) / unit * unit}, nil
}

// take returns as many of a record's remaining bytes as one page holds.
func (r *reader) take(left LSN) ([]byte, error) {
	if r.at == r.address+r.PageSize {
		if err := r.load(r.at); err != nil {
			return nil, err
		}
		if r.flags()&pageOverwrites != 0 {
			return nil, errOverwritten
		}
		if r.flags()&pageContinues == 0 || LSN(order.Uint32(r.page[pageRemainderAt:])) != left {
			return nil, errEnd
		}
		r.skipPageHeader()
	}
	part := r.page[r.at-r.address:]
	part = part[:min(left, LSN(len(part)))]
	r.at += LSN(len(part))
	return part, nil
}

func (r *reader) flags() uint16 { return order.Uint16(r.page[pageFlagsAt:]) }

func (r *reader) skipPageHeader() {
	if r.at%r.SegmentSize == 0 {
		r.at += longPageHeader
	} else {
		r.at += shortPageHeader
	}
}

// load reads the page that holds a position.
func (r *reader) load(at LSN) (err error) {
	address := at - at%r.PageSize
	if r.file != nil && address == r.address {
		return nil
	}
	if r.file == nil || address/r.SegmentSize != r.address/r.SegmentSize {
		r.close()
		r.page = make([]byte, r.PageSize)
		r.file, err = os.Open(filepath.Join(r.Path, r.SegmentName(Position{r.timeline, at})))
	}
	if r.address = address; err == nil {
		_, err = r.file.ReadAt(r.page, int64(address%r.SegmentSize))
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || err == nil && LSN(order.Uint64(r.page[pageAddressAt:])) != address {
		r.close()
		return errEnd
	}
	return err
}

func (r *reader) close() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}
