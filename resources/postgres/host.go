package postgres

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
)

const oldestMajor = 14

var (
	programs       = []string{"postgres", "initdb", "pg_controldata", "pg_basebackup", "pg_rewind"}
	versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
	// Debian's directories, and those of the PostgreSQL project's RPMs.
	binPatterns = []string{"/usr/lib/postgresql/%d/bin", "/usr/pgsql-%d/bin"}
)

// dataMajor returns the major version of the data, or zero if there is none.
func (o options) dataMajor() int {
	text, _ := os.ReadFile(o.path("PG_VERSION"))
	major, _, _ := strings.Cut(strings.TrimSpace(string(text)), ".")
	n, _ := strconv.Atoi(major)
	return n
}

// findPrograms returns the directory of a major version's programs; zero asks
// for the newest.
func (o options) findPrograms(major int) (string, error) {
	if major != 0 && major < oldestMajor {
		return "", fmt.Errorf("the data is of PostgreSQL %d, and Picket needs %d or later", major, oldestMajor)
	}
	if o.binDir != "" {
		return o.binDir, nil
	}
	newest, oldest := 99, oldestMajor
	if major != 0 {
		newest, oldest = major, major
	}
	for version := newest; version >= oldest; version-- {
		for _, pattern := range binPatterns {
			if dir := fmt.Sprintf(pattern, version); exists(filepath.Join(dir, "postgres")) {
				return dir, nil
			}
		}
	}
	path, err := exec.LookPath("postgres")
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("no PostgreSQL server of version %d is installed", oldest)
	}
	return filepath.Dir(path), nil
}

// configDir returns the directory of postgresql.conf: that of the Debian cluster
// that uses the data directory, if there is one.
func (o options) configDir() string {
	files, _ := filepath.Glob("/etc/postgresql/*/*/postgresql.conf")
	for _, file := range files {
		content, _ := os.ReadFile(file)
		if dir := settingIn(string(content), "data_directory"); dir != "" && resolved(dir) == resolved(o.dataDir) {
			return filepath.Dir(file)
		}
	}
	return o.dataDir
}

// password reads the password file. Beyond ASCII, clients disagree on how a
// password is normalised.
func (o options) password() (string, error) {
	password, err := param.ReadSecret(o.passwordFile)
	if err == nil && (password == "" || strings.ContainsFunc(password, func(r rune) bool { return r < ' ' || r > '~' })) {
		return "", fmt.Errorf("%s must hold a password of printable ASCII characters", o.passwordFile)
	}
	return password, err
}

func checkHost(ctx context.Context, v param.Values) []param.Problem {
	o := readOptions(v)
	var problems []param.Problem
	add := func(key string, err error, remedy string) {
		if err != nil {
			problems = append(problems, param.Problem{Key: key, Cause: err.Error(), Remedy: remedy})
		}
	}
	_, err := proc.LookupAccount(o.user)
	add("user", err, "install PostgreSQL's server package, or name the user that owns the data")
	add("bin_dir", o.checkPrograms(ctx), "install PostgreSQL's server package, or set bin_dir")
	_, err = o.password()
	add("password_file", err, "put the same one-line password in this file on every node")

	const danger = "%s starts this data directory at boot, which could make a second primary"
	if file := filepath.Join(o.configDir(), "start.conf"); o.configDir() != o.dataDir && debianAutostarts(file) {
		add("data_dir", fmt.Errorf(danger, file), `replace "auto" with "manual" in that file`)
	}
	for _, unit := range o.enabledUnits() {
		add("data_dir", fmt.Errorf(danger, unit), "run systemctl disable "+unit)
	}
	return problems
}

func (o options) checkPrograms(ctx context.Context) error {
	dir, err := o.findPrograms(o.dataMajor())
	if err != nil {
		return err
	}
	for _, name := range programs {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("%s has no program %s", dir, name)
		}
	}
	result, err := proc.Run(ctx, proc.Cmd{Path: filepath.Join(dir, "postgres"), Args: []string{"--version"}})
	if err != nil {
		return err
	}
	match := versionPattern.FindSubmatch(result.Stdout)
	if match == nil {
		return fmt.Errorf("%s/postgres does not state its version", dir)
	}
	major, _ := strconv.Atoi(string(match[1]))
	if data := o.dataMajor(); data != 0 && data != major {
		return fmt.Errorf("%s holds PostgreSQL %d, but the data is of version %d", dir, major, data)
	}
	_, err = o.findPrograms(major)
	return err
}

// debianAutostarts reads a start.conf, whose absence means "auto".
func debianAutostarts(file string) bool {
	content, _ := os.ReadFile(file)
	for line := range strings.Lines(string(content)) {
		line, _, _ = strings.Cut(line, "#")
		if mode := strings.TrimSpace(line); mode != "" {
			return mode == "auto"
		}
	}
	return true
}

// enabledUnits returns the enabled systemd services that run a server on the
// data directory.
func (o options) enabledUnits() []string {
	var debianUnit string
	if dir := o.configDir(); dir != o.dataDir {
		debianUnit = "postgresql@" + filepath.Base(filepath.Dir(dir)) + "-" + filepath.Base(dir) + ".service"
	}
	var units []string
	links, _ := filepath.Glob("/etc/systemd/system/*.wants/*postgres*.service")
	for _, link := range links {
		unit := filepath.Base(link)
		overrides, _ := filepath.Glob("/etc/systemd/system/" + unit + ".d/*.conf")
		var text []byte
		for _, file := range append([]string{link}, overrides...) {
			content, _ := os.ReadFile(file)
			text = append(append(text, content...), '\n')
		}
		if dir := unitDataDir(string(text)); unit == debianUnit || dir != "" && resolved(dir) == resolved(o.dataDir) {
			units = append(units, unit)
		}
	}
	slices.Sort(units)
	return slices.Compact(units)
}

var unitDataPattern = regexp.MustCompile(`(?m)^\s*(?:` +
	`(?:Environment\s*=.*(?:["']PGDATA=|\bPGDATA=["'])|ExecStart\s*=.* -D ?["'])(/[^"'\n]+)|` + // in quotes
	`(?:Environment\s*=.*\bPGDATA=|ExecStart\s*=.* -D ?)(/[^\s"']+))`)

// unitDataDir returns the last data directory that a unit's files name.
func unitDataDir(text string) (dir string) {
	for _, match := range unitDataPattern.FindAllStringSubmatch(text, -1) {
		dir = match[1] + match[2]
	}
	return dir
}
