package ocf

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// standIn takes the place of Pacemaker's tools, whichever name it is run under.
//
//go:embed standin.sh
var standIn []byte

var toolNames = []string{"attrd_updater", "cibadmin", "crm_attribute", "crm_failcount", "crm_master", "crm_mon", "crm_node", "crm_resource"}

// toolDir is not under RunDir, since /run is usually mounted noexec.
func (d *driver) toolDir() string { return filepath.Join(d.host.StateDir, "tools") }

func attributeDir(parent string) string { return filepath.Join(parent, "attributes") }

func (d *driver) installTools() error {
	if d.toolsReady {
		return nil
	}
	const script = "standin"
	if err := replaceFile(filepath.Join(d.toolDir(), script), standIn, 0o755); err != nil {
		return err
	}
	for _, name := range toolNames {
		if err := os.Symlink(script, filepath.Join(d.toolDir(), name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	d.toolsReady = true
	return nil
}

func (d *driver) scoreName() string { return "master-" + d.instance() }

// score reads the promotion score. One that lasts until a reboot comes first.
func (d *driver) score() (int, error) {
	for _, parent := range []string{d.host.RunDir, d.host.StateDir} {
		text, err := os.ReadFile(filepath.Join(attributeDir(parent), d.scoreName()))
		if err == nil {
			return parseScore(string(text))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	return 0, errors.New("it has no promotion score")
}

// infinity is the largest score; larger numbers mean the same.
const infinity = 1_000_000

func parseScore(text string) (int, error) {
	text = strings.TrimSpace(text)
	score, err := strconv.Atoi(strings.Replace(strings.ToUpper(text), "INFINITY", strconv.Itoa(infinity), 1))
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("its promotion score %.40q is not a number", text)
	}
	return max(-infinity, min(score, infinity)), nil
}
