package param

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzSecretIsOneLineOfItsFile(f *testing.F) {
	for _, seed := range []string{"secret\n", "\ufeff two words \r\n", "a\rb", "\xff\xfes\x00", " \n"} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "secret")
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		secret, err := ReadSecret(path)
		if err == nil && (secret == "" || strings.ContainsAny(secret, "\r\n\x00") || !strings.Contains(content, secret)) {
			t.Errorf("%q was read as %q", content, secret)
		}
	})
}

func FuzzSavedValuesAreReadBackOrRefused(f *testing.F) {
	f.Add(`{"a":{"string":"x"},"b":{"int":1},"c":{"bool":true},"d":{"nanoseconds":5},"e":{"list":[]},"f":{"table":{"k":"v"}}}`)
	f.Add(`{"a":{"list":null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var v Values
		if json.Unmarshal([]byte(text), &v) == nil {
			roundTrip(t, v)
		}
	})
}
