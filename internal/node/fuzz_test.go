package node

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/picket-ha/picket/internal/node/control"
)

func FuzzDamagedMemoryRestoresNoLease(f *testing.F) {
	const lease = "\x00\x00\x00\x00\x00\x00\x01\x00"
	f.Add(`{"Format":1,"Member":7,"Boot":3,"GivenUp":{"web":2}}`, lease)
	f.Add(`{"Format":1,"Member":8,"Boot":3}`, lease)
	f.Add(`{"Format":1,"Member":7,"Boot":3`, lease)
	f.Add(`{"Format":1,"Member":7}`, lease[:7])
	b, err := openBootDir(filepath.Join(f.TempDir(), "boot"), 7)
	if err != nil {
		f.Fatal(err)
	}
	defer b.lease.Close()
	f.Fuzz(func(t *testing.T, memory, lease string) {
		write := func(name, text string) error { return os.WriteFile(filepath.Join(b.path, name), []byte(text), 0o600) }
		if err := errors.Join(write("memory", memory), write("lease", lease)); err != nil {
			t.Fatal(err)
		}
		var header struct{ Member uint64 }
		own := json.Unmarshal([]byte(memory), &header) == nil && header.Member == uint64(b.member)
		recalled, until := b.recall()
		if !own && !reflect.DeepEqual(recalled, control.Memory{}) || until != 0 && (!own || len(lease) < 8) {
			t.Errorf("it recalls %+v, and a lease until %v", recalled, until)
		}
	})
}
