package logging

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestLinesCarryMillisecondsLevelAndAttributes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log, flush := New(&out, slog.LevelInfo)
		log.Debug("hidden")
		log.With("node", "a").Warn(`fence of "b" failed`, "answer", "no route")
		log.Info("ready", "port", 7846)
		flush()
		const stamp = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\S+`
		want := `^` + stamp + ` WARN  fence of "b" failed node=a answer="no route"\n` + stamp + ` INFO  ready port=7846\n$`
		if !regexp.MustCompile(want).Match(out.Bytes()) {
			t.Errorf("got:\n%s", &out)
		}
	})
}

func TestOnlyTheJournalGetsPrioritiesInsteadOfTimes(t *testing.T) {
	for _, journal := range []bool{true, false} {
		file, err := os.Create(filepath.Join(t.TempDir(), "stream"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		var stat syscall.Stat_t
		if err := syscall.Stat(file.Name(), &stat); err != nil {
			t.Fatal(err)
		}
		if !journal {
			stat.Ino++
		}
		t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))
		synctest.Test(t, func(*testing.T) {
			log, flush := New(file, slog.LevelDebug)
			log.Debug("one")
			log.Info("two words", "k", 1)
			log.Warn("three")
			log.Error("four\n<0>forged")
			flush()
		})
		got, _ := os.ReadFile(file.Name())
		const want = "<7>one\n<6>two words k=1\n<4>three\n<3>\"four\\n<0>forged\"\n"
		if (string(got) == want) != journal {
			t.Errorf("journal=%v: got:\n%s", journal, got)
		}
	}
}

type stalledWriter struct {
	resume chan struct{}
	out    bytes.Buffer
}

func (w *stalledWriter) Write(p []byte) (int, error) {
	<-w.resume
	return w.out.Write(p)
}

func TestAStalledOutputBlocksNobodyAndTheLossIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &stalledWriter{resume: make(chan struct{})}
		log, flush := New(w, slog.LevelInfo)
		const total = 3000
		for range total {
			log.Info("filler", "text", strings.Repeat("x", 1000))
		}
		flush() // gives up
		close(w.resume)
		flush()
		log.Info("afterwards")
		flush()

		text, dropped := w.out.String(), 0
		for _, match := range regexp.MustCompile(`dropped=(\d+)`).FindAllStringSubmatch(text, -1) {
			n, _ := strconv.Atoi(match[1])
			dropped += n
		}
		if written := strings.Count(text, "filler"); dropped == 0 || written+dropped != total {
			t.Errorf("%d written and %d reported dropped, of %d", written, dropped, total)
		}
		if !strings.HasSuffix(text, "afterwards\n") {
			t.Error("logging did not resume")
		}
	})
}

func FuzzEveryRecordIsOnePrintableLine(f *testing.F) {
	for _, seed := range []string{"", "plain", "a\nb", "\x1b[2J", `"`, "`a` b", "'a'", " msg=x", "\xff"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, message, value string) {
		var raw bytes.Buffer
		slog.New(slog.NewTextHandler(&raw, nil)).Warn(message, "k", value)
		got := journalLine(parseLine(raw.String()))
		if !strings.HasPrefix(got, "<4>") || strings.IndexFunc(got, func(r rune) bool { return r < ' ' }) != len(got)-1 {
			t.Errorf("got %q", got)
		}
		if !strings.ContainsFunc(message, unprintable) && !strings.HasPrefix(got, "<4>"+message+" k=") {
			t.Errorf("%q became %q", message, got)
		}
	})
}
