package ocf

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/picket-ha/picket/resources"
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
