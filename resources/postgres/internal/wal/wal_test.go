package wal

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
)

func TestForkIsWhereHistoriesPart(t *testing.T) {
	first, second, other := History{{1, 0}}, History{{1, 0}, {2, 100}}, History{{1, 0}, {3, 80}}
	for _, c := range []struct {
		a    History
		aEnd LSN
		b    History
		want LSN
	}{
		{first, 90, first, 90},
		{first, 90, second, 90},
		{first, 150, second, 100},
		{second, 150, second, 150},
		{second, 600, second, 500},
		{second, 150, first, 100},
		{second, 150, other, 80},
	} {
		if fork, _ := Fork(c.a, c.aEnd, c.b, 500); fork != c.want {
			t.Errorf("%v ending at %d, and %v: got %d, want %d", c.a, c.aEnd, c.b, fork, c.want)
		}
	}
}

// small has a segment of two pages. Real logs are read in the driver's tests.
func small(t testing.TB, segment []byte) Dir {
	d := Dir{Path: t.TempDir(), SegmentSize: 2048, PageSize: 1024}
	if err := os.WriteFile(filepath.Join(d.Path, d.SegmentName(Position{1, 4096})), segment, 0o600); err != nil {
		t.Fatal(err)
	}
	return d
}

// sample holds records at 4136 and 4168, and room for more at 4200.
func sample() []byte {
	segment := make([]byte, 2048)
	order.PutUint64(segment[pageAddressAt:], 4096)
	order.PutUint64(segment[1024+pageAddressAt:], 5120)
	putRecord(segment[40:], 4000)
	putRecord(segment[72:], 4136)
	return segment
}

func putRecord(at []byte, previous uint64) {
	order.PutUint32(at, 30)
	order.PutUint64(at[recordPreviousAt:], previous)
	sum := crc32.Update(crc32.Checksum(at[recordHeader:30], castagnoli), castagnoli, at[:recordCRCAt])
	order.PutUint32(at[recordCRCAt:], sum)
}

func TestEndIsTheLastWholeRecord(t *testing.T) {
	for name, c := range map[string]struct {
		change         func(segment []byte)
		replayed, want LSN
	}{
		"intact":                    {func([]byte) {}, 0, 4200},
		"bad checksum":              {func(s []byte) { s[72+25]++ }, 0, 4168},
		"recycled page":             {func(s []byte) { order.PutUint64(s[pageAddressAt:], 2048) }, 0, 4136},
		"left-over record":          {func(s []byte) { putRecord(s[104:], 2120) }, 0, 4200},
		"left-over record at first": {func(s []byte) { putRecord(s[104:], 2120) }, 4200, 4200},
		"torn record":               {func(s []byte) { order.PutUint32(s[104:], 1500) }, 0, 4200},
		"torn record, overwritten": {func(s []byte) {
			order.PutUint32(s[104:], 1500)
			order.PutUint16(s[1024+pageFlagsAt:], pageOverwrites)
			putRecord(s[1024+shortPageHeader:], 4168)
		}, 0, 5176},
	} {
		segment := sample()
		c.change(segment)
		if end, err := small(t, segment).End(t.Context(), Position{1, 4136}, c.replayed); err != nil || end != (Position{1, c.want}) {
			t.Errorf("%s: got %v, %v; want %v", name, end, err, c.want)
		}
	}
}

func FuzzEndStaysWithinTheLog(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, segment []byte) {
		if end, err := small(t, segment).End(t.Context(), Position{1, 4136}, 0); err != nil || end.LSN < 4136 || end.LSN > 6144 {
			t.Errorf("got %v, %v", end, err)
		}
	})
}

func FuzzHistoryEndsWithItsTimeline(f *testing.F) {
	f.Add("1\t0/3000148\tno recovery target specified\n\n# note\n2\t1/A0\treason\n")
	f.Fuzz(func(t *testing.T, content string) {
		if h, err := ParseHistory(3, content); err == nil && (h.Last().Timeline != 3 || h[0].LSN != 0) {
			t.Errorf("got %v", h)
		}
	})
}

func FuzzPositionAndSegmentNameAreReadBack(f *testing.F) {
	f.Add(uint32(6), uint64(0x16B374D848), uint8(4))
	f.Fuzz(func(t *testing.T, timeline uint32, at uint64, scale uint8) {
		lsn, d := LSN(at), Dir{SegmentSize: 1 << (20 + scale%11)} // 1 MB to 1 GB, as initdb allows
		if got, err := ParseLSN(lsn.String()); got != lsn || err != nil {
			t.Errorf("%v came back as %v, %v", lsn, got, err)
		}
		name := d.SegmentName(Position{timeline, lsn})
		if got, ok := d.SegmentStart(name); !ok || got != (Position{timeline, lsn - lsn%d.SegmentSize}) {
			t.Errorf("%v is in %s, which begins at %v", lsn, name, got)
		}
	})
}
