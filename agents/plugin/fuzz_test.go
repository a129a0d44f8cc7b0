package plugin

import (
	"strings"
	"testing"
	"unicode"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/proc"
)

func FuzzOutputBecomesOneLineWithoutTheSecret(f *testing.F) {
	const secret = "s3cret-Pw"
	f.Add("Status: ON\n", "2027-01-04 12:00:00,123 ERROR: Failed: login with ")
	f.Add("\x1b[2J\xff\r\n", "Please use '-h' for usage\n\nsame\nsame\n")
	f.Fuzz(func(t *testing.T, stdout, stderr string) {
		d := device{secrets: []string{secret}}
		said := agents.Explain(d.failure("off", proc.Result{Code: 1, Stdout: []byte(stdout), Stderr: []byte(stderr + secret + stdout)}))
		if strings.Contains(said, secret) || strings.ContainsFunc(said, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("the operator is told %q", said)
		}
	})
}
