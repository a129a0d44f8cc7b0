// Package postgres keeps one PostgreSQL primary and its streaming standbys: it
// creates or adopts the primary, clones, promotes and rewinds the standbys, and
// tells which of them hold every acknowledged commit.
package postgres

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// Kind is the "postgres" resource.
var Kind = resources.Kind{
	Name: "postgres",
	Params: []param.Spec{
		{Name: "data_dir", Required: true, Help: "The data directory, the same on every node."},
		{Name: "password", Required: true, Secret: true, Help: "The password that nodes use for replication and rewind."},
		{Name: "port", Type: param.Int, Default: "5432", Help: "The port to listen on."},
		{Name: "user", Default: "postgres", Help: "The system user that runs the server, and the superuser of the same name."},
		{Name: "bin_dir", Help: "The directory of PostgreSQL's programs; by default the distribution's, for the data's version."},
		{Name: "socket_dir", Default: "/var/run/postgresql", Help: "The directory of the Unix socket."},
		{Name: "replication", Default: "synchronous", Choices: slices.Sorted(maps.Keys(modes)), Help: "What a commit waits for."},
		{Name: "max_lag", Default: "16MB", Help: "How far an asynchronous standby may be behind and still be promoted."},
		{Name: "slot_retention", Default: "8GB", Help: "The most WAL that is kept for an absent standby."},
		{Name: "aside_dir", Help: "Where diverged WAL and replaced data go; by default data_dir with \".aside\" added."},
		{Name: "clients", Type: param.List, Help: "Networks whose clients may log in with a password."},
		{Name: "settings", Type: param.Table, Help: "Server settings for every node."},
	},
	// Starting includes crash recovery and replay, which a new attempt would only repeat.
	Timing:    resources.Timing{Start: time.Hour, Stop: 2 * time.Minute, Probe: 10 * time.Second, Interval: 500 * time.Millisecond},
	Check:     check,
	CheckHost: checkHost,
	New: func(h resources.Host, v param.Values) resources.Driver {
		return &driver{host: h, options: readOptions(v)}
	},
}

var modes = map[string]resources.Replication{
	"synchronous":  resources.Synchronous,
	"strict":       resources.Strict,
	"asynchronous": resources.Asynchronous,
}

// options are one resource's parameters.
type options struct {
	dataDir, binDir, socketDir, asideDir string
	user, passwordFile                   string
	port                                 int
	mode                                 resources.Replication
	maxLag, slotRetention                uint64
	clients                              []string // nil if not given
	settings                             map[string]string
}

func readOptions(v param.Values) options {
	o := options{
		dataDir:      filepath.Clean(v.String("data_dir")),
		binDir:       v.String("bin_dir"),
		socketDir:    filepath.Clean(v.String("socket_dir")),
		user:         v.String("user"),
		passwordFile: v.String("password_file"),
		port:         v.Int("port"),
		mode:         modes[v.String("replication")],
		settings:     map[string]string{},
	}
	o.asideDir = filepath.Clean(cmp.Or(v.String("aside_dir"), o.dataDir+".aside"))
	o.maxLag, _ = parseSize(v.String("max_lag"))
	o.slotRetention, _ = parseSize(v.String("slot_retention"))
	if v.Has("clients") {
		o.clients = append([]string{}, v.List("clients")...)
	}
	for name, value := range v.Table("settings") {
		o.settings[strings.ToLower(name)] = value
	}
	return o
}

// path names a file in the data directory.
func (o options) path(elem ...string) string {
	return filepath.Join(append([]string{o.dataDir}, elem...)...)
}

func (o options) socketPath() string {
	return filepath.Join(o.socketDir, ".s.PGSQL."+strconv.Itoa(o.port))
}

var (
	sizePattern    = regexp.MustCompile(`(?i)^(\d{1,7}) ?([kMGT]?)B$`)
	settingPattern = regexp.MustCompile(`^[a-z_][a-z0-9_]*(\.[a-z_][a-z0-9_]*)?$`)
	userPattern    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
)

// parseSize reads a size in PostgreSQL's units, which are powers of 1024.
func parseSize(text string) (bytes uint64, ok bool) {
	match := sizePattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	n, _ := strconv.ParseUint(match[1], 10, 64)
	return n << map[string]int{"k": 10, "m": 20, "g": 30, "t": 40}[strings.ToLower(match[2])], true
}

func check(v param.Values) (resources.Traits, []param.Problem) {
	o := readOptions(v)
	var problems []param.Problem
	bad := func(key, cause, remedy string) {
		if v.Has(key) {
			problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
		}
	}
	for _, key := range []string{"data_dir", "bin_dir", "socket_dir", "aside_dir"} {
		if path := v.String(key); !filepath.IsAbs(path) || filepath.Clean(path) == "/" || strings.ContainsFunc(path, unicode.IsControl) {
			bad(key, fmt.Sprintf("%q is not the full path of a directory", path), "give a path that starts with /")
		}
	}
	for _, key := range []string{"socket_dir", "aside_dir"} {
		if strings.HasPrefix(filepath.Clean(v.String(key))+"/", o.dataDir+"/") {
			bad(key, "is inside data_dir, which a rewind or a clone replaces", "choose a directory outside it")
		}
	}
	const longestSocketPath = 107
	if len(o.socketPath()) > longestSocketPath || strings.ContainsAny(o.socketDir, `,"`) {
		bad("socket_dir", "is too long for a Unix socket, or holds a comma or a quote", "choose a short, plain path")
	}
	if o.port < 1 || o.port > 65535 {
		bad("port", "is not a TCP port", "use a number from 1 to 65535")
	}
	if o.user == "root" || !userPattern.MatchString(o.user) {
		bad("user", fmt.Sprintf("PostgreSQL cannot run as %q", o.user), "name an ordinary system user")
	}
	if _, ok := parseSize(v.String("max_lag")); !ok {
		bad("max_lag", "is not a size", `write a number and a unit, such as "16MB"`)
	}
	if o.slotRetention < 1<<20 || o.slotRetention >= 1<<50 {
		bad("slot_retention", "is not a size between 1MB and 1023TB", `write a number and a unit, such as "8GB"`)
	}
	for _, client := range o.clients {
		if _, ok := clientNetwork(client); !ok {
			bad("clients", fmt.Sprintf("%q is not a network", client), `write an address, a network such as "192.0.2.0/24", "samenet" or "all"`)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.settings)) {
		switch value := o.settings[name]; {
		case !settingPattern.MatchString(name) || strings.HasPrefix(name, "include") || strings.ContainsFunc(value, unicode.IsControl):
			bad("settings", fmt.Sprintf("%q is not a setting with a one-line value", name), "use a name from postgresql.conf")
		case name == "synchronous_commit" && value == "remote_apply":
		case o.manages(name):
			bad("settings", "Picket manages "+name, "remove it")
		}
	}
	return resources.Traits{Replication: o.mode, NeedsFence: true, Exclusive: "PostgreSQL port " + strconv.Itoa(o.port)}, problems
}

// clientNetwork returns an entry of clients as pg_hba.conf writes it.
func clientNetwork(text string) (string, bool) {
	if text == "all" || text == "samenet" || text == "samehost" {
		return text, true
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()).String(), true
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked().String(), err == nil
}
