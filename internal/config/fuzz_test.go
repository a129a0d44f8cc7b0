package config

import (
	"net"
	"testing"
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
