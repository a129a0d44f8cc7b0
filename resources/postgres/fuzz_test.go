package postgres

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/picket-ha/picket/resources"
)

func FuzzOnlyAListOfAllStandbysCountsAsWaiting(f *testing.F) {
	for _, form := range []string{"FIRST 2 (A, B)", "FIRST 1 (A, B)", "ANY 2 (A, B)", "FIRST 1 (A)", "*"} {
		f.Add(strings.NewReplacer("(A", "("+slotName("a"), "B", slotName("b")).Replace(form))
	}
	f.Fuzz(func(t *testing.T, setting string) {
		named := strings.Contains(setting, slotName("a")) && strings.Contains(setting, slotName("b"))
		if waitsForAll(setting, []string{"a", "b"}) && (!named || !strings.HasPrefix(setting, "FIRST ") || strings.HasPrefix(setting, "FIRST 1 ")) {
			t.Errorf("%q passes for waiting on both", setting)
		}
	})
}

func FuzzProgramOutputBecomesOneLine(f *testing.F) {
	f.Add([]byte(" 10/200 kB (5%), 0/1 tablespace\r200/200 kB (100%)\n"))
	f.Add([]byte("2027-01-04 [7] FATAL:  could not open file\nHINT:  look\npostgres: no\n"))
	progress := regexp.MustCompile(`^copy: \d+% of \d+ kB$`)
	d := &driver{host: resources.Host{StateDir: f.TempDir()}}
	f.Fuzz(func(t *testing.T, output []byte) {
		w := progressWriter{what: "copy", report: func(text string) {
			if !progress.MatchString(text) {
				t.Errorf("the progress is %q", text)
			}
		}}
		if n, err := w.Write(output); n != len(output) || err != nil {
			t.Errorf("it took %d bytes: %v", n, err)
		}
		if err := os.WriteFile(d.logPath(), output, 0o600); err != nil {
			t.Fatal(err)
		}
		if words := d.lastWords(); words == "" || strings.Contains(words, "\n") {
			t.Errorf("the last words are %q", words)
		}
	})
}
