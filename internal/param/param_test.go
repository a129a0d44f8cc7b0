package param

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

var specs = []Spec{
	{Name: "ip", Aliases: []string{"ipaddr"}, Required: true, Help: "The device's address"},
	{Name: "ipport", Type: Int, Default: "623"},
	{Name: "plug"},
	{Name: "method", Choices: []string{"onoff", "cycle"}},
	{Name: "lanplus", Type: Bool, Default: "true"},
	{Name: "power_timeout", Type: Duration, Default: "20"},
	{Name: "command", Type: List},
	{Name: "params", Type: Table},
	{Name: "password", Aliases: []string{"passwd"}, Secret: true},
}

var full = Values{
	"ip": "bmc", "ipport": int64(623), "plug": "3", "method": "cycle", "lanplus": false, "power_timeout": 1500 * time.Millisecond,
	"command": []string{"sleep", "1"}, "params": map[string]string{"n": "2", "on": "true"}, "password_file": "/etc/secret",
}

func TestTOMLAndTextGiveTheSameValues(t *testing.T) {
	got, problems := Check(specs, map[string]any{
		"ipaddr": "bmc", "plug": int64(3), "method": "cycle", "lanplus": false, "power_timeout": 1.5,
		"command": []any{"sleep", int64(1)}, "params": map[string]any{"n": int64(2), "on": true}, "passwd_file": "/etc/secret",
	})
	if problems != nil || !reflect.DeepEqual(got, full) {
		t.Errorf("Check = %v, %v", got, problems)
	}
	got, problems = CheckText(specs, map[string]string{
		"ip": "bmc", "ipaddr": "bmc", "plug": "3", "method": "CYCLE", "lanplus": "No", "power-timeout": "1500ms",
		"command": "sleep, 1", "params": "n=2,on=true", "password-file": "/etc/secret",
	})
	if problems != nil || !reflect.DeepEqual(got, full) {
		t.Errorf("CheckText = %v, %v", got, problems)
	}
}

func TestWrongValuesAreExplained(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  string
	}{
		{"ip", "", "ip: is empty"},
		{"ipaddr", "other", "ipaddr: means the same as ip"},
		{"ipport", "623", "must be a whole number, not text"},
		{"plug", "a\x00", "NUL"},
		{"method", "off", "use one of onoff, cycle"},
		{"lanplus", int64(1), "write true or false"},
		{"power_timeout", "-1s", "not below zero"},
		{"power_timeout", 1e30, "is not a duration"},
		{"power_timeout", "NaN", "is not a duration"},
		{"command", "sleep 1", "must be a list"},
		{"command", []any{true}, "item 1 must be text"},
		{"params", map[string]any{"version": 1.10}, "put its value in quotes"},
		{"passwd", "hunter2", "set password_file"},
		{"password_file", "secret", "not an absolute path"},
		{"pasword", "hunter2", `did you mean "password"?`},
		{"colour", "red", "use one of ip, ipport"},
	} {
		raw := map[string]any{"ip": "bmc"}
		raw[c.key] = c.value
		_, problems := Check(specs, raw)
		if len(problems) != 1 || !strings.Contains(problems[0].Error(), c.want) || strings.Contains(problems[0].Error(), "hunter2") {
			t.Errorf("%s = %v: got %v, want %q", c.key, c.value, problems, c.want)
		}
	}
}

func TestRequiredSecretIsGivenInlineOrByFile(t *testing.T) {
	required := []Spec{{Name: "password", Secret: true, Required: true}}
	for want, raw := range map[string]map[string]string{
		"password_file: is missing": {},
		"password is given too":     {"password": "x", "password_file": "y"},
	} {
		if _, problems := CheckText(required, raw); len(problems) != 1 || !strings.Contains(problems[0].Error(), want) {
			t.Errorf("got %v, want %q", problems, want)
		}
	}
	for _, raw := range []map[string]string{{"password": "s3cret"}, {"password_file": write(t, "s3cret\n")}} {
		v, problems := CheckText(required, raw)
		filled, err := WithSecrets(required, v)
		if problems != nil || err != nil || filled.String("password") != "s3cret" || len(v) != 1 {
			t.Errorf("%v: got %v from %v, %v, %v", raw, filled, v, problems, err)
		}
	}
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	for _, content := range []string{"pass word ", "pass word \n", "\ufeffpass word \r\n\r\n", "\npass word \r", "\t\npass word \n  \n"} {
		if got, err := ReadSecret(write(t, content)); got != "pass word " {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
	for content, want := range map[string]string{
		" \r\n": "is empty", "hunter2\nmore": "more than one line", "\xff\xfeh\x00": "UTF-16", "h\x00u\x00": "NUL",
		strings.Repeat("x", MaxSecretSize+1): "limit of 64 KiB",
	} {
		if _, err := ReadSecret(write(t, content)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.20q: got %v, want %q", content, err, want)
		}
	}
}

func roundTrip(t *testing.T, v Values) {
	t.Helper()
	var back Values
	data, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(data, &back)
	}
	if err != nil || !reflect.DeepEqual(back, v) {
		t.Errorf("%#v came back as %#v, %v", v, back, err)
	}
}

func TestValuesKeepTheirTypesThroughJSON(t *testing.T) {
	roundTrip(t, full)
	roundTrip(t, nil)
	roundTrip(t, Values{"s": "", "n": int64(1<<63 - 1), "d": time.Duration(0), "l": []string{}, "t": map[string]string{}})
	if err := json.Unmarshal([]byte(`{"x":{"complex":1}}`), new(Values)); err == nil {
		t.Error("an unknown type was accepted")
	}
}

func TestOnlyCloseWordsAreSuggested(t *testing.T) {
	for word, want := range map[string]string{"toleranse": "tolerance", "Name": "name", "naem": "name", "address": "addresses", "x": "", "colour": ""} {
		got := DidYouMean(word, []string{"a", "name", "tolerance", "addresses"})
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}

func FuzzCheckText(f *testing.F) {
	for _, s := range specs {
		f.Add(s.Name, "1")
		f.Add(s.Name, "a=b,,c=")
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		v, _ := CheckText(specs, map[string]string{key: value})
		if v.Duration("power_timeout") < 0 {
			t.Errorf("%q is a negative duration", value)
		}
		if utf8.ValidString(value) {
			roundTrip(t, v)
		}
	})
}
