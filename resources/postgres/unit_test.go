package postgres

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

func TestTrackerProvesAStandbyBeforeCountingOnIt(t *testing.T) {
	type round struct {
		primary, standby wal.LSN
		sync, busy       bool
		required         []string
		want             string // who is waited for, and who holds everything
	}
	b := []string{"b"}
	for name, rounds := range map[string][]round{
		"it must flush what was committed without it": {
			{100, 50, false, false, nil, "[] []"},
			{200, 100, false, false, nil, "[b] []"},
			{300, 200, false, false, nil, "[b] []"},
			{400, 300, true, false, nil, "[b] []"},
			{500, 399, true, false, nil, "[b] []"},
			{600, 400, true, false, nil, "[b] [b]"},
		},
		"a busy checkpointer may not have switched waiting on": {
			{100, 100, false, false, nil, "[b] []"},
			{100, 100, true, true, nil, "[b] []"},
			{100, 100, true, false, nil, "[b] [b]"},
		},
		"one that stalls while entering is let go": {
			{100, 100, false, false, nil, "[b] []"},
			{200, 100, true, false, nil, "[b] []"},
			{200, 100, true, false, nil, "[b] []"},
			{200, 100, true, false, nil, "[] []"},
			{200, 100, false, false, nil, "[] []"},
		},
		"a slow one stays": {
			{900, 100, true, false, b, "[b] [b]"},
			{900, 101, true, false, b, "[b] [b]"},
			{900, 102, true, false, b, "[b] [b]"},
			{900, 103, true, false, b, "[b] [b]"},
		},
		"one that was lost is waited for while on record, and proves itself again": {
			{100, 0, false, false, b, "[b] []"},
			{200, 150, true, false, b, "[b] []"},
			{200, 200, true, false, b, "[b] [b]"},
		},
	} {
		var tr tracker
		for i, r := range rounds {
			o := observation{now: clock.Instant(0).Add(time.Duration(i+1) * time.Second), settled: !r.busy, flushed: r.primary}
			if r.standby != 0 {
				o.senders = map[string]sender{"b": {pid: 1, streaming: true, sync: r.sync, flushed: r.standby}}
			}
			if d := tr.step(o, r.required, b, 1500*time.Millisecond); fmt.Sprint(d.waitFor, d.holders) != r.want {
				t.Errorf("%s, round %d: got %v %v, want %s", name, i, d.waitFor, d.holders, r.want)
			}
		}
	}
}

func TestOnlyWaitingForAllCounts(t *testing.T) {
	for setting, want := range map[string]bool{
		"FIRST 2 (picket_a, picket_b)": true, "FIRST 3 (picket_a, picket_b, picket_c)": true,
		"FIRST 1 (picket_a, picket_b)": false, "ANY 1 (picket_a, picket_b)": false, "FIRST 1 (picket_a)": false, "": false,
	} {
		if waitsForAll(setting, []string{"a", "b"}) != want {
			t.Errorf("%q: want %v", setting, want)
		}
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	checked := func(extra map[string]any) (resources.Traits, []param.Problem) {
		raw := map[string]any{"data_dir": "/srv/db", "password_file": "/etc/picket/postgres.password"}
		maps.Copy(raw, extra)
		values, problems := param.Check(Kind.Params, raw)
		traits, more := Kind.Check(values)
		return traits, append(problems, more...)
	}
	if traits, problems := checked(nil); len(problems) > 0 || traits.Replication != resources.Synchronous || !traits.NeedsFence {
		t.Errorf("the defaults give %+v, %v", traits, problems)
	}
	for key, values := range map[string][]any{
		"data_dir": {"db", "/"}, "aside_dir": {"/srv/db/old"}, "socket_dir": {"/a,b", "/" + strings.Repeat("x", 100)},
		"port": {0, 70000}, "user": {"root", `a"b`}, "max_lag": {"16", "-1MB"}, "slot_retention": {"1kB", "lots"},
		"replication": {"sync"}, "clients": {[]any{"0.0.0.0/0 trust"}},
		"settings": {
			map[string]any{"FSYNC": false}, map[string]any{"synchronous_commit": "local"},
			map[string]any{"include": "/x"}, map[string]any{"work_mem": "1MB\nfsync = off"},
		},
	} {
		for _, value := range values {
			if _, problems := checked(map[string]any{key: value}); len(problems) == 0 || problems[0].Key != key {
				t.Errorf("%s = %v gives %v", key, value, problems)
			}
		}
	}
}

func FuzzQuotedSettingIsReadBack(f *testing.F) {
	f.Add(`it's a \ "path" # here`)
	f.Fuzz(func(t *testing.T, value string) {
		if got := settingIn("# x = 1\r\nx 2\n"+renderSettings(map[string]string{"x": value}), "x"); got != value {
			t.Errorf("%q came back as %q", value, got)
		}
	})
}

func FuzzSurroundKeepsTheUsersLines(f *testing.F) {
	f.Add("host all all ::1/128 md5\r\nlocal all all peer")
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, strings.TrimSpace(ownMark)) || strings.Contains(content, "\ufeff") {
			return
		}
		got := surround(surround(content, []string{"old"}, []string{"old"}), nil, nil)
		if strings.TrimSuffix(got, "\n") != strings.TrimSuffix(content, "\n") {
			t.Errorf("%q became %q", content, got)
		}
	})
}

func FuzzSlotNamesAreValidAndDistinct(f *testing.F) {
	f.Add("db-1", "db_1")
	f.Add("DB", strings.Repeat("db", 50))
	valid := regexp.MustCompile(`^[a-z0-9_]{1,63}$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if !valid.MatchString(slotName(a)) || !valid.MatchString(slotName(b)) || a != b && slotName(a) == slotName(b) {
			t.Errorf("%q and %q give %q and %q", a, b, slotName(a), slotName(b))
		}
	})
}

func FuzzControlHasUsableSizes(f *testing.F) {
	f.Add("Database system identifier: 7\nLatest checkpoint's TimeLineID: 1\nLatest checkpoint location: 0/28\n" +
		"Min recovery ending loc's timeline: 0\nMinimum recovery ending location: 0/0\nBytes per WAL segment: 16777216\nWAL block size: 8192\n")
	f.Add("WARNING: Calculated CRC checksum does not match value stored in file.\n")
	f.Fuzz(func(t *testing.T, output string) {
		if c, err := parseControl(output); err == nil && (c.lineage == "" || c.wal.PageSize == 0 || c.wal.SegmentSize == 0) {
			t.Errorf("accepted %+v", c)
		}
	})
}

func FuzzSizeIsReadBack(f *testing.F) {
	f.Add("16MB")
	f.Add("100 kB")
	f.Fuzz(func(t *testing.T, text string) {
		if size, valid := parseSize(text); valid && size < 1e7 {
			if again, _ := parseSize(fmt.Sprint(size, "B")); again != size {
				t.Errorf("%q is %d, then %d", text, size, again)
			}
		}
	})
}
