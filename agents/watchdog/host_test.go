package watchdog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/param"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsNoDeviceIsRefusedAndLeftAlone(t *testing.T) {
	file := filepath.Join(t.TempDir(), "watchdog")
	write(t, file, "data")
	for path, want := range map[string]string{file: "not a character device", file + ".absent": "no such file"} {
		problems := CheckHost(param.Values{"device": path, "timeout": time.Millisecond})
		if len(problems) != 2 || problems[0].Key != "timeout" || !strings.Contains(problems[1].Cause, want) {
			t.Errorf("CheckHost(%s) = %v, want a short timeout and %q", path, problems, want)
		}
		if _, err := Arm(path, time.Second); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Arm(%s) = %v, want %q", path, err, want)
		}
	}
	if text, _ := os.ReadFile(file); string(text) != "data" {
		t.Errorf("the file now holds %q", text)
	}
}

func TestDevicesAreJudgedBySysfs(t *testing.T) {
	sys := t.TempDir()
	if _, err := inspectNumber(sys, 1, 3); err == nil {
		t.Error("a device outside the watchdog class was accepted")
	}
	for action, usable := range map[string]bool{"reset\n": true, "none\n": false} {
		write(t, filepath.Join(sys, "module/ipmi_watchdog/parameters/action"), action)
		if _, err := inspectNumber(sys, 10, 130); (err == nil) != usable {
			t.Errorf("ipmi_watchdog with action %q: %v", action, err)
		}
	}
}

func TestDriversThatWouldSpareTheHostAreRefused(t *testing.T) {
	for _, c := range []struct {
		identity string
		options  uint32
		usable   bool
	}{
		{"iTCO_wdt", unix.WDIOF_MAGICCLOSE, true},
		{ipmiIdentity, 0, true},
		{"stops on close", unix.WDIOF_SETTIMEOUT, false},
		{"alarm", unix.WDIOF_MAGICCLOSE | unix.WDIOF_ALARMONLY, false},
	} {
		if err := checkOptions(c.identity, c.options); (err == nil) != c.usable {
			t.Errorf("%s: %v", c.identity, err)
		}
	}
}

func FuzzOnlySoftdogsLatestGreetingCounts(f *testing.F) {
	const greeting = "<6>[ 1.0] softdog: initialized. soft_noboot="
	f.Add("")
	f.Add(greeting)
	f.Add(greeting + "0 soft_margin=60 sec\n")
	f.Add(greeting + "1 soft_margin=60 sec\n")
	f.Fuzz(func(t *testing.T, earlier string) {
		if softdogSpares(earlier+greeting+"0 soft_margin=60") || !softdogSpares(earlier+greeting+"1 soft_margin=60") {
			t.Error("an earlier line decided")
		}
	})
}
