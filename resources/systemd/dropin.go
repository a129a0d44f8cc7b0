package systemd

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const daemonUnit = "picketd.service"

// The token is in a file that systemd reads at each start, so only the first
// installation of the drop-in needs a reload.
const dropIn = `# Written by Picket, which starts, restarts and stops this unit.
[Unit]
Before=` + daemonUnit + `

[Service]
Restart=no
EnvironmentFile=-%s
`

func (d *driver) environmentFile() string { return filepath.Join(d.host.RunDir, "environment") }

// install makes a loaded service read the environment file.
func (d *driver) install(ctx context.Context, u unit) error {
	installed := func() bool { return slices.Contains(u.environmentFiles, d.environmentFile()) }
	if !isService(d.unit) || u.load != "loaded" || installed() {
		return nil
	}
	path := filepath.Join("/run/systemd/system", d.unit+".d", "picket.conf")
	if err := writeFile(path, fmt.Sprintf(dropIn, strings.ReplaceAll(d.environmentFile(), "%", "%%"))); err != nil {
		return err
	}
	// systemd forgets idle units, and loads the drop-in with them next time.
	u, err := inspect(ctx, d.unit)
	if err != nil || installed() {
		return err
	}
	if err := request(ctx, "Reload"); err != nil {
		return fmt.Errorf("reload systemd: %w", err)
	}
	if u, err = inspect(ctx, d.unit); err != nil || installed() {
		return err
	}
	return fmt.Errorf("%s would not get its token: another drop-in overrides %s; remove its empty EnvironmentFile= line", d.unit, path)
}

func (d *driver) writeEnvironment(token uint64) error {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	return writeFile(d.environmentFile(), fmt.Sprintf("PICKET_TOKEN=%d\nPICKET_SERVICE=\"%s\"\nPICKET_NODE=\"%s\"\n",
		token, quote(d.host.Service), quote(d.host.Node)))
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}
