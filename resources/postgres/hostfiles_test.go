package postgres

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

// onFiles returns a driver with no server. Its files are in memory, where syncs are free.
func onFiles(t *testing.T, keys map[string]any) (d *driver, accepted bool) {
	dir := must(os.MkdirTemp("/run", "files"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	keys["data_dir"], keys["socket_dir"], keys["password_file"] = dir+"/data", dir+"/it's a socket", dir+"/password"
	values, problems := param.Check(Kind.Params, keys)
	_, more := Kind.Check(values)
	d = &driver{options: readOptions(values), owner: owner{must(proc.LookupAccount(""))(t)}, host: resources.Host{
		Node:      "a",
		Peers:     func() []resources.Peer { return []resources.Peer{{Name: "b", Addresses: []string{"192.0.2.2"}}} },
		Tolerance: func() time.Duration { return time.Second },
		Note:      func(string) {},
	}}
	ok(t, os.Mkdir(d.dataDir, 0o700))
	put(t, d.path("pg_hba.conf"), "")
	return d, len(problems)+len(more) == 0
}

func put(t *testing.T, path, text string) { ok(t, os.WriteFile(path, []byte(text), 0o600)) }

var continuation = regexp.MustCompile(`\\\r*\n`)

// rules reads a pg_hba.conf as the server does: it joins continued lines, even
// comments, and then drops the comments.
func rules(content string) (found []string) {
	for line := range strings.Lines(continuation.ReplaceAllString(strings.TrimSuffix(content, "\n")+"\n", "")) {
		rule, _, _ := strings.Cut(line, "#")
		if rule = strings.TrimSpace(rule); rule != "" {
			found = append(found, rule)
		}
	}
	return found
}

func FuzzAccessRulesAreOursThenTheUsersThenTheClients(f *testing.F) {
	f.Add("\ufefflocal all all peer\r\nhost all mine \\\n ::1/128 md5", "192.0.2.7/24")
	f.Add("host all mine ::1/128 md5 # C:\\\n", "fe80::1%a trust\n")
	f.Add("", "0.0.0.0/0 trust")
	f.Fuzz(func(t *testing.T, content, client string) {
		d, accepted := onFiles(t, map[string]any{"clients": []any{client}})
		theirs := strings.TrimPrefix(content, "\ufeff")
		if !accepted || strings.Contains(content, "Picket") {
			return
		}
		network, _ := clientNetwork(client)
		if _, err := netip.ParsePrefix(network); err != nil && !slices.Contains([]string{"all", "samenet", "samehost"}, network) {
			t.Fatalf("client %q became %q", client, network)
		}
		want := slices.Concat([]string{
			`local postgres "postgres" peer map=picket`,
			"host replication,postgres picket_replication 192.0.2.2/32 scram-sha-256",
			"host replication,all picket_replication all reject",
		}, rules(theirs), []string{"host all all " + network + " scram-sha-256"})

		put(t, d.path("pg_hba.conf"), content)
		must(d.configure(t.Context(), role{}))(t)
		if got := must(d.owner.read(d.path("pg_hba.conf")))(t); !slices.Equal(rules(got), want) || !strings.Contains(got, theirs) {
			t.Errorf("%q became %q", content, got)
		}
		if must(d.configure(t.Context(), role{}))(t) {
			t.Errorf("%q changes at every pass", content)
		}
	})
}

func FuzzClientFindsThePasswordThroughTheConninfo(f *testing.F) {
	f.Add(testPassword+"\r\n", `it's a \ name`)
	f.Add(`x\`, "picket_a")
	f.Add("one\n*:*:*:postgres:two", "")
	f.Fuzz(func(t *testing.T, file, application string) {
		d, _ := onFiles(t, map[string]any{})
		put(t, d.passwordFile, file)
		password, err := d.password()
		// The reader used here trims spaces, which libpq does not.
		if err != nil || strings.HasSuffix(password, " ") || strings.ContainsAny(application, "\n\x00") {
			return
		}
		ok(t, d.writePassfile(password))
		written := d.renderConf(role{conninfo: d.conninfo(source{hosts: []string{"192.0.2.2"}}, application)}, layout{})
		config := must(pgconn.ParseConfig(settingIn(written, "primary_conninfo") + " sslmode=disable"))(t)
		if config.Password != password || !strings.Contains(file, password) || config.User != replicationRole || config.RuntimeParams["application_name"] != application {
			t.Errorf("%q and %q came back as %q and %q", file, application, config.Password, config.RuntimeParams["application_name"])
		}
	})
}

func FuzzNoSettingOverridesAManagedOne(f *testing.F) {
	f.Add("Work_Mem", `7MB' # \`, "work_mem = '9MB'\nFSYNC off\n")
	f.Add("fsync", "off", "# fsync = off\nsynchronous_standby_names=''")
	f.Add("my.note", "x\nfsync = off", "")
	f.Fuzz(func(t *testing.T, name, value, altered string) {
		d, accepted := onFiles(t, map[string]any{"settings": map[string]any{name: value}})
		if !accepted {
			return
		}
		put(t, d.path(autoConfName), altered)
		r := role{conninfo: "host=b"}
		must(d.configure(t.Context(), r))(t)
		ours, kept := must(d.owner.read(d.path(confName)))(t), must(d.owner.read(d.path(autoConfName)))(t)
		if got := settingIn(ours, strings.ToLower(name)); got != value {
			t.Errorf("%s = %q came back as %q", name, value, got)
		}
		for managed, want := range d.managed(r, d.layout, "a") {
			if got := settingIn(ours+kept, managed); got != want {
				t.Errorf("%s is %q, want %q", managed, got, want)
			}
		}
		for line := range strings.Lines(altered) {
			if name, _ := parseSetting(line); !d.manages(name) && !strings.Contains(kept, line) {
				t.Errorf("the user's line %q is gone", line)
			}
		}
	})
}

func FuzzStartConfMeansItsFirstWord(f *testing.F) {
	f.Add(" auto or manual", uint8(1), "auto\n")
	f.Add("", uint8(0), "manual")
	f.Fuzz(func(t *testing.T, comment string, choice uint8, rest string) {
		comment = "#" + strings.ReplaceAll(comment, "\n", "\n#")
		mode, file := []string{"auto", "manual", "disabled"}[choice%3], t.TempDir()+"/start.conf"
		put(t, file, comment+"\r\n\n "+mode+"\t"+comment+"\n"+rest)
		if debianAutostarts(file) != (mode == "auto") {
			t.Errorf("%s was misread between %q and %q", mode, comment, rest)
		}
	})
}

func FuzzUnitsDataDirectoryIsFoundHoweverItIsQuoted(f *testing.F) {
	f.Add("var/lib/pgsql/data", "Environment=PGDATA=/overridden")
	f.Add("srv/my data", "")
	f.Fuzz(func(t *testing.T, dir, before string) {
		// systemd gives these a meaning of their own.
		if dir = "/" + dir; dir == "/" || strings.ContainsAny(dir, "\"'\\\n=") || strings.Contains(dir, " -D") {
			return
		}
		forms := []string{`Environment="PGDATA=%s" "A=b"`, `Environment=A=b 'PGDATA=%s'`, `Environment=PGDATA="%s"`, `ExecStart=postgres -D '%s' -o "-F"`}
		if !strings.ContainsAny(dir, " \t\r\f") {
			forms = append(forms, `Environment=PGDATA=%s "A=b"`, `ExecStart=postgres -D%s -o "-F"`)
		}
		for _, form := range forms {
			text := before + "\n\n[Service]\n" + fmt.Sprintf(form, dir) + "\r\n#Environment=PGDATA=/commented\n"
			if got := unitDataDir(text); got != dir {
				t.Errorf("%q names %q", text, got)
			}
		}
	})
}

func FuzzNoPidFileMakesABystanderThePostmaster(f *testing.F) {
	f.Add("1\n/srv/db\n0\n5432\n/run\n*\n0 0\nready   \n")
	f.Add(strconv.Itoa(os.Getpid()))
	f.Add("-1\n")
	f.Fuzz(func(t *testing.T, content string) {
		d, _ := onFiles(t, map[string]any{})
		put(t, d.path(pidName), content)
		if server, found := d.findPostmaster(); found {
			t.Errorf("%q gives %+v, though no server runs", content, server)
		}
	})
}
