package gossip

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

// scriptedCaller is a connection that says its text, whatever it is told.
type scriptedCaller struct {
	net.Conn
	text io.Reader
}

func (c scriptedCaller) Read(p []byte) (int, error) { return c.text.Read(p) }
func (scriptedCaller) Write(p []byte) (int, error)  { return len(p), nil }
func (scriptedCaller) SetDeadline(time.Time) error  { return nil }

func FuzzNoScriptedCallerPassesTheHandshake(f *testing.F) {
	b := start(f, "b", pair(f, 1))
	proof := strings.Repeat("x", proofSize)
	for _, seed := range []string{"", "\xf4", "\xf4\xff", "\xf4\x04test", "\xf4\x04test" + proof, "\xf4\x05other" + proof} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := b.network.challenge(scriptedCaller{text: strings.NewReader(text)}); err == nil {
			t.Errorf("%q was admitted", text)
		}
	})
}
