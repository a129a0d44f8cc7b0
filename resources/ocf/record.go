package ocf

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// record is what this boot has asked of the agent, kept for the next daemon.
type record struct {
	// Started is set from before a start until a verified stop. While it is, an
	// agent that cannot run is no evidence that the resource does not.
	Started  bool
	Promoted bool   // likewise from before a promote until a demote
	Token    uint64 // the grant it runs under
	Upstream string // the active node, as the agent was last told
}

func (d *driver) recordFile() string { return filepath.Join(d.host.RunDir, "record.json") }

func (d *driver) loadRecord() error {
	text, err := os.ReadFile(d.recordFile())
	d.record = record{}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if json.Unmarshal(text, &d.record) != nil {
		// Assume the most, so that a stop does everything.
		d.record = record{Started: true, Promoted: d.promotable}
	}
	return nil
}

// remember changes the record, and saves it if that made a difference.
func (d *driver) remember(change func(*record)) error {
	next := d.record
	if change(&next); next == d.record {
		return nil
	}
	text, err := json.Marshal(next)
	if err == nil {
		err = replaceFile(d.recordFile(), text, 0o600)
	}
	if err != nil {
		return fmt.Errorf("record the state of %s: %w", d.agent, err)
	}
	d.record = next
	return nil
}

// forget clears the record and the promotion score of a resource that has stopped.
func (d *driver) forget() error {
	d.record, d.running = record{}, false
	return errors.Join(os.RemoveAll(d.recordFile()), os.RemoveAll(filepath.Join(attributeDir(d.host.RunDir), d.scoreName())))
}

// replaceFile writes a file that readers see whole or not at all.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", content, mode); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
