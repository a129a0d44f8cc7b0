package config

import (
	"net"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

func FuzzAddressHasOneSpelling(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", " DB1.example.com:7846", "[2001:DB8::1]:1", "::ffff:192.0.2.1", "fe80::1%eth0", ":7847"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, _, err := splitAddress(text)
		if err != nil {
			return
		}
		if again, port, err := splitAddress(net.JoinHostPort(host, "1")); err != nil || again != host || port != 1 {
			t.Errorf("%q gives %q, and that gives %q, %d, %v", text, host, again, port, err)
		}
	})
}

// A bracket in a string or a comment that tooDeep counted, or a real one that it
// missed, would move the limit for the line after.
func FuzzNestingIsCountedAsTOMLReadsIt(f *testing.F) {
	for _, seed := range []string{base, `a = ["[", '\', "\"[", ""] # [`, "a = \"\"\"[\\\n\"\"\"\"\"\nb = '''{''''", "[[a.'['.b]]\nc = {d = [{}]}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if tooDeep(text) > 0 || toml.Unmarshal([]byte(text), new(map[string]any)) != nil {
			return
		}
		deepest := text + "\nx = " + strings.Repeat("[", maxDepth)
		if at, beyond := tooDeep(deepest), tooDeep(deepest+"["); at != 0 || beyond != strings.Count(deepest, "\n")+1 {
			t.Errorf("after %q: line %d at the limit, and %d beyond it", text, at, beyond)
		}
	})
}
