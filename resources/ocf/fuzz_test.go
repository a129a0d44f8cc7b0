package ocf

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/resources"
	dt "github.com/picket-ha/picket/resources/internal/drivertest"
)

func FuzzDamagedRecordCountsAsStarted(f *testing.F) {
	for _, seed := range []string{`{"Started":true,"Promoted":true,"Token":3,"Upstream":"a"}`, `{"Started":false`, ""} {
		f.Add([]byte(seed))
	}
	d := driver{host: resources.Host{RunDir: f.TempDir()}, promotable: true}
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(d.recordFile(), text, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := d.loadRecord(); err != nil || !json.Valid(text) && (!d.record.Started || !d.record.Promoted) {
			t.Errorf("%q was read as %+v, %v", text, d.record, err)
		}
	})
}

func FuzzMetadataIsReadAsTheAgentWroteIt(f *testing.F) {
	f.Add(`a "b" & <c>`, uint32(20), uint8(0))
	f.Add("", uint32(3_600_000), uint8(1))
	f.Fuzz(func(t *testing.T, text string, count uint32, choice uint8) {
		suffix := []string{"", "ms", " S", "min", "h"}[choice%5]
		unit := []time.Duration{time.Second, time.Millisecond, time.Second, time.Minute, time.Hour}[choice%5]
		if count == 0 || time.Duration(count) > 365*24*time.Hour/unit {
			return
		}
		var escaped strings.Builder
		dt.Must(t, xml.EscapeText(&escaped, []byte(text)))
		m, err := parseMetadata(fmt.Appendf(nil, `<resource-agent><parameters><parameter name="%s"><longdesc>this & that</longdesc></parameter></parameters>
			<actions><action name="stop" timeout="%d%s"/></actions></resource-agent>`, &escaped, count, suffix))
		dt.Must(t, err)
		// XML cannot hold every character.
		if len(m.Parameters) != 1 || m.Parameters[0].Name != text && !strings.Contains(escaped.String(), "\ufffd") {
			t.Errorf("%q came back as %+v", text, m.Parameters)
		}
		if got := m.timing(false).Stop; got != time.Duration(count)*unit {
			t.Errorf("%d%s came back as %v", count, suffix, got)
		}
	})
}

func FuzzNoPartOfASecretIsLeftInAMessage(f *testing.F) {
	f.Add("hunter", "hunter2")
	f.Add("hunter2", "2")
	f.Fuzz(func(t *testing.T, a, b string) {
		if a == "" || b == "" || strings.Contains(a+b, "\n") {
			return // no secret file holds that
		}
		if got := redact(a+"\n"+b, map[string]string{"a": a, "b": b}); got != "[secret]\n[secret]" {
			t.Errorf("%q and %q became %q", a, b, got)
		}
	})
}

func FuzzStandInReadsBackWhatItWasGiven(f *testing.F) {
	for spelling, value := range []string{"--delete", `$(x) * \c`, "a=b"} {
		f.Add("-lsn *", value, uint8(spelling))
	}
	f.Add("../x", "1", uint8(0))
	d := driver{host: resources.Host{StateDir: f.TempDir()}}
	if err := d.installTools(); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, name, value string, spelling uint8) {
		if name == "" || len(name) > 255 || value == "" || len(value) > 4096 || strings.HasSuffix(value, "\n") || strings.Contains(name+value, "\x00") {
			return
		}
		dir := t.TempDir()
		run := func(args ...string) (string, error) {
			cmd := exec.Command(filepath.Join(d.toolDir(), "crm_attribute"), append([]string{"-l", "reboot"}, args...)...)
			cmd.Env = append(cmd.Environ(), "PICKET_ATTRIBUTES_REBOOT="+attributeDir(dir), "OCF_RESOURCE_INSTANCE=web.db")
			out, err := cmd.Output()
			return string(out), err
		}
		_, err := run([][]string{{"-n", name, "-v", value}, {"-n" + name, "-v" + value}, {"--name=" + name, "--update=" + value}}[spelling%3]...)
		if name[0] == '.' || strings.Contains(name, "/") {
			if written, _ := os.ReadDir(dir); err == nil || len(written) > 0 {
				t.Errorf("the name %q was not refused", name)
			}
			return
		}
		dt.Must(t, err)
		if got, err := run("-Gq", "-n", name); got != value+"\n" || err != nil {
			t.Errorf("%q = %q came back as %q, %v", name, value, got, err)
		}
	})
}
