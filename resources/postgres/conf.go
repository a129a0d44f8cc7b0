package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/picket-ha/picket/resources"
)

// The server reads confName, which includes the user's postgresql.conf between
// Picket's defaults and the settings that Picket manages.
const (
	confName     = "picket.conf"
	autoConfName = "postgresql.auto.conf"
	confHeader   = "# Picket rewrites this file. Edit postgresql.conf, or the resource's settings.\n"
	primaryMark  = "# This node is the primary, or is becoming it.\n"
)

// role is the part of the configuration that changes while the server runs.
type role struct {
	primary  bool
	waitFor  []string // a primary's synchronous standbys
	conninfo string   // a standby's upstream; empty to receive nothing
}

// layout says where the user's configuration is.
type layout struct{ dir, hba, ident string }

// standbyNames returns the value of synchronous_standby_names.
func (o options) standbyNames(r role) string {
	if o.mode == resources.Asynchronous || o.mode == resources.Synchronous && r.primary && len(r.waitFor) == 0 {
		return ""
	}
	if len(r.waitFor) == 0 {
		// A name that no standby has. Standbys carry it so that waiting is in force
		// before any promotion, however busy the checkpointer, which switches it on.
		return `FIRST 1 ("no standby yet")`
	}
	names := make([]string, len(r.waitFor))
	for i, node := range r.waitFor {
		names[i] = slotName(node)
	}
	slices.Sort(names)
	return fmt.Sprintf("FIRST %d (%s)", len(names), strings.Join(names, ", "))
}

// managed returns the settings that nothing may override.
func (o options) managed(r role, l layout, node string) map[string]string {
	m := map[string]string{
		"config_file":               o.path(confName),
		"data_directory":            o.dataDir,
		"hba_file":                  l.hba,
		"ident_file":                l.ident,
		"port":                      strconv.Itoa(o.port),
		"unix_socket_directories":   o.socketDir,
		"fsync":                     "on",
		"full_page_writes":          "on",
		"wal_log_hints":             "on",
		"hot_standby":               "on",
		"max_slot_wal_keep_size":    fmt.Sprintf("%dMB", o.slotRetention>>20),
		"synchronous_standby_names": o.standbyNames(r),
		"primary_conninfo":          r.conninfo,
		"primary_slot_name":         slotName(node),
		"recovery_min_apply_delay":  "0",
		"recovery_target_timeline":  "latest",
	}
	for _, target := range []string{"", "_lsn", "_name", "_time", "_xid"} {
		m["recovery_target"+target] = ""
	}
	if o.mode != resources.Asynchronous {
		m["synchronous_commit"] = cmp.Or(o.settings["synchronous_commit"], "on")
	}
	return m
}

func (o options) manages(name string) bool {
	_, ok := o.managed(role{}, layout{}, "")[name]
	return ok
}

func (d *driver) renderConf(r role, l layout) string {
	defaults := map[string]string{
		"wal_keep_size":                "512MB", // a rewind reads back to the checkpoint before the fork
		"wal_retrieve_retry_interval":  "1s",
		"wal_receiver_status_interval": "1s",
	}
	overrides := map[string]string{"listen_addresses": listenAddresses(d.addresses(d.host.Node))}
	if d.dataMajor() == 14 {
		overrides["stats_temp_directory"] = "pg_stat_tmp" // Debian's choice exists only if its own scripts ran
	}
	maps.Copy(overrides, d.settings)
	maps.Copy(overrides, d.managed(r, l, d.host.Node))
	header := confHeader
	if r.primary {
		header += primaryMark
		// Replay must not sleep out a retry during promotion.
		overrides["wal_retrieve_retry_interval"] = "2ms"
	}
	return header + renderSettings(defaults) + "include " + quote(filepath.Join(l.dir, "postgresql.conf")) + "\n" + renderSettings(overrides)
}

// listenAddresses is "*", which takes in a virtual IP whenever it arrives. Nodes
// on loopback addresses share one machine, so each takes only its own.
func listenAddresses(own []string) string {
	if len(own) == 0 || slices.ContainsFunc(own, func(host string) bool { return !isLoopback(host) }) {
		return "*"
	}
	return strings.Join(own, ",")
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

func renderSettings(settings map[string]string) string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		b.WriteString(name + " = " + quote(settings[name]) + "\n")
	}
	return b.String()
}

// quote writes a value for a configuration file or a connection string.
func quote(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`).Replace(value) + "'"
}

var (
	settingLine = regexp.MustCompile(`^\s*([A-Za-z_][\w.]*)\s*=?\s*(?:'((?:[^'\\]|''|\\.)*)'|([^\s#']*))`)
	unquoter    = strings.NewReplacer(`''`, `'`, `\'`, `'`, `\\`, `\`, `\n`, "\n")
)

// parseSetting reads one line of a configuration file. A comment has no name.
func parseSetting(line string) (name, value string) {
	match := settingLine.FindStringSubmatch(line)
	if match == nil {
		return "", ""
	}
	return strings.ToLower(match[1]), unquoter.Replace(match[2]) + match[3]
}

// settingIn returns the last value that a configuration file gives a setting.
func settingIn(content, wanted string) (last string) {
	for line := range strings.Lines(content) {
		if name, value := parseSetting(line); name == wanted {
			last = value
		}
	}
	return last
}

func (d *driver) findLayout() layout {
	dir := d.configDir()
	content, _ := d.owner.read(filepath.Join(dir, "postgresql.conf"))
	locate := func(setting, name string) string {
		if path := settingIn(content, setting); filepath.IsAbs(path) && exists(path) {
			return path
		}
		return filepath.Join(dir, name)
	}
	return layout{dir, locate("hba_file", "pg_hba.conf"), locate("ident_file", "pg_ident.conf")}
}

// configure writes the configuration for a role, and says whether it changed.
func (d *driver) configure(ctx context.Context, r role) (changed bool, err error) {
	if d.layout == (layout{}) {
		d.layout = d.findLayout()
	}
	if err := d.removeOverrides(); err != nil {
		return false, err
	}
	access, err := d.writeAccess(ctx)
	if err != nil {
		return false, err
	}
	changed, err = d.owner.update(d.path(confName), d.renderConf(r, d.layout), volatile)
	return changed || access, err
}

// removeOverrides undoes ALTER SYSTEM for the settings that Picket manages.
func (d *driver) removeOverrides() error {
	content, err := d.owner.read(d.path(autoConfName))
	if err != nil {
		return ignoreMissing(err)
	}
	var kept strings.Builder
	var removed []string
	for line := range strings.Lines(content) {
		if name, _ := parseSetting(line); name != "" && d.manages(name) {
			removed = append(removed, name)
		} else {
			kept.WriteString(line)
		}
	}
	if len(removed) == 0 {
		return nil
	}
	if slices.ContainsFunc(removed, func(name string) bool { return strings.HasPrefix(name, "synchronous_") }) {
		d.standbys.distrust()
	}
	if _, err := d.owner.update(d.path(autoConfName), kept.String(), durable); err != nil {
		return err
	}
	d.reloadDue = true
	d.host.Note(fmt.Sprintf("undid ALTER SYSTEM for %s, which Picket manages", strings.Join(removed, ", ")))
	return nil
}

// meantAsPrimary says whether the configuration was last written for a primary.
func (d *driver) meantAsPrimary() bool {
	content, _ := d.owner.read(d.path(confName))
	return strings.HasPrefix(content, confHeader+primaryMark)
}

// mirrorConfig copies a Debian cluster's configuration into the data directory,
// where a clone finds it.
func (d *driver) mirrorConfig(ctx context.Context) error {
	if d.layout.dir == d.dataDir {
		return nil
	}
	rows, err := d.query(ctx, `SELECT lower(name), setting FROM pg_file_settings
		WHERE name IS NOT NULL AND sourcefile NOT IN ($1, $2) ORDER BY seqno`, d.path(confName), d.path(autoConfName))
	if err != nil {
		return err
	}
	settings := map[string]string{}
	for _, row := range rows {
		if name := row[0]; !d.manages(name) && name != "external_pid_file" {
			settings[name] = row[1]
		}
	}
	header := "# Copied from " + d.layout.dir + " for standbys. A node that has that directory ignores this file.\n"
	if _, err := d.owner.update(d.path("postgresql.conf"), header+renderSettings(settings), durable); err != nil {
		return err
	}
	for name, source := range map[string]string{"pg_hba.conf": d.layout.hba, "pg_ident.conf": d.layout.ident} {
		content, err := d.owner.read(source)
		if err == nil {
			_, err = d.owner.update(d.path(name), content, durable)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
