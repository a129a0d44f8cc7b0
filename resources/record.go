package resources

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const (
	recordVersion = 1
	recordSuffix  = ".json"
)

// record tells a later daemon what may be running, and under which definition.
type record struct {
	Version    int
	Service    string
	Definition *Definition // nil if nothing may be running
	Active     bool        // otherwise only a standby may be
}

// records is the directory that holds them. It dies with the boot, as the
// resources do, so nothing in it is synced.
type records string

func openRecords(runDir string) (records, map[string]record, error) {
	dir := filepath.Join(runDir, "services")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", nil, err
	}
	found := map[string]record{}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), recordSuffix) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		data, err := os.ReadFile(path)
		if err != nil {
			return "", nil, err
		}
		var rec record
		if err := json.Unmarshal(data, &rec); err != nil || rec.Version != recordVersion || rec.Definition == nil {
			return "", nil, fmt.Errorf("%s is damaged or from a newer version; "+
				"run that version, or stop the service by hand and remove the file", path)
		}
		found[rec.Service] = rec
	}
	return records(dir), found, nil
}

func (dir records) write(rec record) error {
	path := filepath.Join(string(dir), url.PathEscape(rec.Service)+recordSuffix)
	if rec.Definition == nil {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	data, err := json.Marshal(rec)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// resourceDir is a resource's own directory under the run or state directory.
func resourceDir(base, service, resource string) string {
	return filepath.Join(base, "resources", url.PathEscape(service), url.PathEscape(resource))
}
