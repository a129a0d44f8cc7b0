package config

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

// sampleKey is the text "0123456789abcdef" twice.
const sampleKey = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="

func loadKeys(t *testing.T, path string) []Key {
	t.Helper()
	keys, err := LoadKeys(path)
	must(t, err)
	return keys
}

func TestKeyFileThroughARotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "picket", "cluster.key")
	_, err := LoadKeys(path)
	wantError(t, err, "picket key new")
	must(t, NewKeyFile(path))
	first := loadKeys(t, path)[0]
	wantError(t, NewKeyFile(path), "already exists")

	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(path, link))
	second, err := AddKey(link)
	must(t, err)
	wantError(t, KeepOnlyKey(path, "absent"), "not key absent")
	if keys := loadKeys(t, path); first == second || !slices.Equal(keys, []Key{first, second}) {
		t.Errorf("got %v, want %v and %v", keys, first, second)
	}
	must(t, KeepOnlyKey(path, second.Transport().ID()))
	files, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	if keys := loadKeys(t, path); !slices.Equal(keys, []Key{second}) || len(files) != 1 {
		t.Errorf("got %v in %v", keys, files)
	}
}

func TestConcurrentAdditionsLoseNoKey(t *testing.T) {
	path := write(t, sampleKey)
	var adding sync.WaitGroup
	for range MaxKeys - 1 {
		adding.Go(func() {
			if _, err := AddKey(path); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	_, err := AddKey(path)
	wantError(t, err, "already holds 8 keys")
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	path := write(t, sampleKey)
	if keys := loadKeys(t, write(t, "\ufeff# note\r\n "+sampleKey+" \r\n\r\n")); !slices.Equal(keys, loadKeys(t, path)) {
		t.Errorf("got %v", keys)
	}
	for content, want := range map[string]string{"\n": "holds no key", "\n" + sampleKey[:40]: "line 2 is not a cluster key", transportPrefix + sampleKey: "line 1"} {
		_, err := LoadKeys(write(t, content))
		wantError(t, err, want)
	}
	for mode, exposed := range map[os.FileMode]bool{0o640: false, 0o604: true} {
		must(t, os.Chmod(path, mode))
		_, err := LoadKeys(path)
		if wantError(t, err, "chmod 600 "+path); Exposed(path) != exposed {
			t.Errorf("Exposed is %v for %v", !exposed, mode)
		}
	}
}

// The expected values come from `openssl kdf ... HKDF`. If they change, members
// of different versions cannot talk.
func TestDerivedKeysAreStable(t *testing.T) {
	key := loadKeys(t, write(t, sampleKey))[0]
	got := []string{hex.EncodeToString(key.Transport().Bytes()), hex.EncodeToString(key.Signer().Seed())}
	want := []string{
		"24f01c4a4a0ce24a62d15552162996997d628d37271d689453895c4dce07b5f0",
		"8411015ae6a12763ac08f52e2b3b30d71511da830398f2df16532a8f0466a6b0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestKeysNeverPrintThemselves(t *testing.T) {
	key := loadKeys(t, write(t, sampleKey))[0]
	holder := struct {
		Key, hidden Key
		transport   TransportKey
	}{key, key, key.Transport()}
	encoded, err := json.Marshal(holder)
	must(t, err)
	shown := string(encoded)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%q", "%d"} {
		shown += fmt.Sprintf(verb, holder) + fmt.Sprintf(verb, &holder) + fmt.Sprintf(verb, key.Transport())
	}
	for _, raw := range []string{key.secret.Value(), key.Transport().secret.Value()} {
		if strings.Contains(shown, raw) || strings.Contains(shown, hex.EncodeToString([]byte(raw))) {
			t.Errorf("a key shows in %s", shown)
		}
	}
}

func witnessText(t testing.TB, keys ...Key) string {
	t.Helper()
	text, err := WitnessFile(parsed(t, plus(`[witness."v.example"];addresses = ["2001:db8::1"];[service.payroll]`)), "w", keys)
	must(t, err)
	return string(text)
}

func TestWitnessFileHoldsOnlyWhatAWitnessNeeds(t *testing.T) {
	keys := []Key{newKey(), newKey()}
	text := witnessText(t, keys...)
	for _, private := range []string{"198.51.100", "ipmi", "payroll", encodeSecret(keys[0].secret)} {
		if strings.Contains(text, private) {
			t.Errorf("the file reveals %s", private)
		}
	}
	want := &WitnessConfig{
		Cluster: "billing", Name: "w", Listen: []string{"192.0.2.3:7846"}, Keys: []TransportKey{keys[0].Transport(), keys[1].Transport()},
		Members: map[string][]string{"a": {"192.0.2.1:7846"}, "b": {"192.0.2.2:7846"}, "w": {"192.0.2.3:7846"}, "v.example": {"[2001:db8::1]:7846"}},
	}
	path := write(t, text)
	must(t, os.Chmod(path, 0o644))
	if got, err := LoadWitness(path); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	want.Listen = []string{":7846"}
	if got, err := LoadWitness(write(t, strings.Replace(text, "# listen", "listen", 1))); !reflect.DeepEqual(got, want) {
		t.Errorf("with listen, got %+v, %v", got, err)
	}
	_, err := WitnessFile(parsed(t, base), "a", keys)
	wantError(t, err, "name one of w")
}

func TestWrongWitnessFilesAreExplained(t *testing.T) {
	text := witnessText(t, newKey())
	for content, want := range map[string]string{
		"":   "the file is empty",
		base: "a node's configuration",
		strings.Replace(text, transportPrefix, "", 1):    "not a transport key",
		strings.Replace(text, `"w"`, `"x"`, 1):           "does not list the witness",
		text[:strings.Index(text, "\nb = ")]:             "whole file",
		strings.Replace(text, "192.0.2.1:", "1.2.3:", 1): "members.a",
	} {
		_, err := LoadWitness(write(t, content))
		wantError(t, err, want)
	}
}

func FuzzKeyAndWitnessFiles(f *testing.F) {
	f.Add(sampleKey + "\n")
	f.Add(witnessText(f, newKey()))
	f.Fuzz(func(t *testing.T, text string) {
		if keys, err := parseKeys([]byte(text)); err == nil && len(keys[0].secret.Value()) != keySize {
			t.Errorf("accepted %q", text)
		}
		if w, err := parseWitness("fuzz", []byte(text)); err == nil && (len(w.Listen) == 0 || len(w.Keys[0].Bytes()) != keySize) {
			t.Errorf("accepted %+v", w)
		}
	})
}
