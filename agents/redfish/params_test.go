package redfish

import (
	"maps"
	"strings"
	"testing"

	"github.com/picket-ha/picket/agents/internal/expect"
	"github.com/picket-ha/picket/internal/param"
)

func TestAddressForms(t *testing.T) {
	for ip, want := range map[string]string{
		"bmc.example":        "https://bmc.example:443",
		"192.0.2.1:8443":     "https://192.0.2.1:8443",
		"2001:db8::1":        "https://[2001:db8::1]:443",
		"[2001:db8::1]":      "https://[2001:db8::1]:443",
		"[fe80::1%eth0]:444": "https://[fe80::1%25eth0]:444",
	} {
		if got, err := origin(param.Values{"ip": ip, "ssl": true}); err != nil || got.String() != want {
			t.Errorf("%s gives %v, %v; want %s", ip, got, err, want)
		}
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		key   string
		extra map[string]string
	}{
		{"ip", map[string]string{"ip": "https://bmc.example"}},
		{"ipport", map[string]string{"ipport": "70000"}},
		{"systems_uri", map[string]string{"systems_uri": "Systems/1"}},
		{"fingerprint", map[string]string{"fingerprint": "AB:CD"}},
		{"ssl_insecure", map[string]string{"ssl_insecure": "1", "ca_file": "/ca.pem"}},
		{"ssl_insecure", map[string]string{"ssl_insecure": "1", "ssl_secure": "1"}},
		{"ssl", map[string]string{"ssl": "0", "ca_file": "/ca.pem"}},
	} {
		raw := map[string]string{"ip": "bmc.example", "username": "u", "password": "p"}
		maps.Copy(raw, c.extra)
		expect.Refused(t, Agent, raw, c.key)
	}
}

func FuzzAddressAndFingerprint(f *testing.F) {
	for _, seed := range []string{"bmc", "[::1]:1", "a:b:c", "u@h", "h/p", strings.Repeat("AB:", 32)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := origin(param.Values{"ip": text, "ssl": true}); err == nil && (u.Port() == "" || u.Hostname() == "") {
			t.Errorf("%q gives %s", text, u)
		}
		if _, err := parseFingerprint(text); err == nil && len(text) < 64 {
			t.Errorf("%q passes for a fingerprint", text)
		}
	})
}
