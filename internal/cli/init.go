package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
)

// draft is a first configuration, as the flags of init describe it.
type draft struct {
	dir, name, username        string
	nodes, witnesses, fences   []string
	service, address, postgres string
	unit                       string

	text    strings.Builder
	secrets map[string]string // what to write in each file
	kinds   map[string]string // of each member so far: node or witness
}

func (a *app) initialize() *cobra.Command {
	d := &draft{secrets: map[string]string{}, kinds: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a key and a first configuration",
		Long: `Writes picket.toml, with comments, and cluster.key, and says what to do next. It
checks the configuration first, keeps a key that is there already, and never
overwrites a file.

Each node needs a --fence, in one of these forms, and more than one make levels:
  NODE=ipmi:ADDRESS   NODE=redfish:ADDRESS   NODE=ec2:INSTANCE
  NODE=pdu:ADDRESS/OUTLET   NODE=watchdog`,
		Example: `  picket init --name billing --node a=192.0.2.1 --node b=192.0.2.2 --witness w=192.0.2.3 \
    --fence a=ipmi:198.51.100.1 --fence b=ipmi:198.51.100.2 \
    --service db --postgres /var/lib/postgresql/picket --address 192.0.2.100/24`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error { return a.writeDraft(d) },
	}
	f := cmd.Flags()
	f.StringVar(&d.dir, "dir", filepath.Dir(defaultConfig), "where to write the files")
	f.StringVar(&d.name, "name", "", "the cluster's name")
	f.StringArrayVar(&d.nodes, "node", nil, "a node, as `NAME=ADDRESS`, with commas between the addresses of several links")
	f.StringArrayVar(&d.witnesses, "witness", nil, "a witness, as `NAME=ADDRESS`")
	f.StringArrayVar(&d.fences, "fence", nil, "a node's fence device, as `NODE=AGENT:TARGET`")
	f.StringVar(&d.username, "username", "admin", "the user on the BMCs")
	f.StringVar(&d.service, "service", "main", "the name of the first service")
	f.StringVar(&d.postgres, "postgres", "", "give the service PostgreSQL, with this data `DIRECTORY`")
	f.StringVar(&d.unit, "unit", "", "give the service this systemd `UNIT`")
	f.StringVar(&d.address, "address", "", "give the service this virtual `IP/PREFIX`")
	return cmd
}

func (a *app) writeDraft(d *draft) (err error) {
	if d.name == "" || len(d.nodes) == 0 {
		return usagef("init needs --name, and a --node for each server")
	}
	if d.dir, err = filepath.Abs(d.dir); err != nil {
		return err
	}
	if err := d.compose(); err != nil {
		return err
	}
	c, err := d.parse()
	if err != nil {
		return err
	}
	path := filepath.Join(d.dir, filepath.Base(defaultConfig))
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; edit it, move it away, or choose another --dir", path)
	}
	if err := config.NewKeyFile(c.Cluster.KeyFile); errors.Is(err, fs.ErrExist) {
		a.say("Kept the key in %s.", c.Cluster.KeyFile)
	} else if err != nil {
		return err
	}
	if err := createFile(path, []byte(c.Text), 0o644); err != nil {
		return err
	}
	flag := either(path == defaultConfig, "", " --config "+path)
	var steps []string
	for _, file := range sortedKeys(d.secrets) {
		steps = append(steps, fmt.Sprintf("Put %s in %s, with mode 600.", d.secrets[file], file))
	}
	steps = append(steps, "Copy "+d.dir+" to every node, and start picketd"+flag+" on each.")
	for _, w := range c.Witness {
		steps = append(steps, fmt.Sprintf("Give %s the file from `picket witness-config %[1]s%s`, and start picket-witness there.", w.Name, flag))
	}
	a.list("Wrote "+path+". Next:", append(steps, "Run `picket doctor`, then try a real failover with `picket fence NODE`."))
	return nil
}

// parse checks the draft, and words its faults for someone who never saw its text.
func (d *draft) parse() (*config.Config, error) {
	for line := range strings.SplitSeq(d.text.String(), "\n") {
		if !utf8.ValidString(line) {
			return nil, usagef("a flag is not UTF-8 text: %q", line)
		}
	}
	c, err := config.Parse("", []byte(d.text.String()), catalog.Catalog{})
	if problems, ok := errors.AsType[config.Problems](err); ok {
		var faults []error
		for _, p := range problems {
			faults = append(faults, p.Problem)
		}
		return nil, fmt.Errorf("nothing was written, since the flags make no valid cluster:\n%w", errors.Join(faults...))
	}
	return c, err
}

// createFile writes a file that does not exist yet.
func createFile(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func (d *draft) add(lines ...string) { d.text.WriteString(strings.Join(lines, "\n") + "\n") }

// setting writes a string or a list of strings in TOML.
func setting[V string | []string](key string, value V) string {
	line, _ := toml.Marshal(map[string]V{key: value}) // any string can be written
	return strings.TrimSpace(string(line))
}

func (d *draft) secret(key, file, what string) string {
	path := filepath.Join(d.dir, file)
	d.secrets[path] = what
	return setting(key, path)
}

func (d *draft) compose() error {
	d.add("# The same on every node. It founds the cluster; later edits take effect",
		"# through `picket apply FILE`. Try them first with `picket check FILE`.", "",
		"[cluster]", setting("name", d.name), setting("key_file", filepath.Join(d.dir, "cluster.key")),
		"# A pause or network gap shorter than this moves nothing.", `tolerance = "3s"`,
		"# A read-only status page, metrics and load-balancer checks.", `#http = ":7847"`)
	for _, flag := range d.nodes {
		name, err := d.member("node", flag, "# A node's name is its host name, unless picketd is given --node.")
		if err != nil {
			return err
		}
		for _, fence := range d.fences {
			if node, device, _ := strings.Cut(fence, "="); node == name {
				if err := d.fence(node, device); err != nil {
					return err
				}
			}
		}
	}
	for _, fence := range d.fences {
		if node, _, _ := strings.Cut(fence, "="); d.kinds[node] != "node" {
			return usagef("--fence %s is for no --node", fence)
		}
	}
	for _, flag := range d.witnesses {
		if _, err := d.member("witness", flag, "# A witness only votes, and can be any small host."); err != nil {
			return err
		}
	}
	for _, name := range sortedKeys(d.kinds) {
		if d.kinds[name] == "node" && !slices.ContainsFunc(d.fences, func(fence string) bool { return strings.HasPrefix(fence, name+"=") }) {
			return usagef("nothing could be taken over from %s without a way to cut its power; add --fence %[1]s=ipmi:ADDRESS, or another device", name)
		}
	}
	if len(d.nodes)+len(d.witnesses) < config.MinVoters {
		return usagef("a cluster needs three voters, so that a majority outlives a failure; add --witness NAME=ADDRESS, on any small third host")
	}
	d.resources()
	return nil
}

func (d *draft) member(kind, flag, comment string) (string, error) {
	name, addresses, ok := strings.Cut(flag, "=")
	if !ok {
		return "", usagef("--%s %s is not of the form NAME=ADDRESS", kind, flag)
	}
	if d.kinds[name] != "" {
		return "", usagef("%s is named twice; give each member once, with commas between the addresses of its links", name)
	}
	d.kinds[name] = kind
	d.add("", comment, "["+toml.Key{kind, name}.String()+"]", setting("addresses", strings.Split(addresses, ",")))
	return name, nil
}

func (d *draft) fence(node, device string) error {
	agent, target, _ := strings.Cut(device, ":")
	host, outlet, _ := strings.Cut(target, "/")
	d.add("", "# How the others make sure that this node is off. Entries are tried in order.",
		"[["+toml.Key{"node", node, "fence"}.String()+"]]", setting("agent", agent))
	switch {
	case (agent == "ipmi" || agent == "redfish") && target != "":
		d.add(setting("ip", target), setting("username", d.username), d.secret("password_file", "bmc.password", "the BMCs' password"))
		if agent == "redfish" {
			d.add("# The certificate is verified. Name its authority, if the system does not know it.", "#"+setting("ca_file", filepath.Join(d.dir, "bmc-ca.pem")))
		}
	case agent == "ec2" && target != "":
		d.add(setting("plug", target))
	case agent == "pdu" && outlet != "":
		d.add(setting("ip", host), setting("plug", outlet), d.secret("community_file", "pdu.community", "the PDUs' SNMP community"))
	case device != config.WatchdogAgent:
		return usagef("--fence %s=%s is not of a form that init knows; add other devices to the file afterwards", node, device)
	}
	return nil
}

func (d *draft) resources() {
	table := toml.Key{"service", d.service}.String()
	entry := "[[" + table + ".resource]]"
	d.add("", "# A service's resources run on one node, start in order and stop in reverse.")
	if d.postgres+d.unit+d.address == "" {
		d.add("#"+entry, `#kind = "process"`, `#command = ["/usr/local/bin/app"]`, "#"+entry, `#kind = "ip"`, `#address = "192.0.2.100/24"`)
		return
	}
	d.add("[" + table + "]")
	if d.postgres != "" {
		d.add("", entry, `kind = "postgres"`, setting("data_dir", d.postgres), d.secret("password_file", "postgres.password", "a new password for replication"),
			"# The networks whose clients may log in with a password.", `#clients = ["192.0.2.0/24"]`)
	}
	if d.unit != "" {
		d.add("", entry, `kind = "systemd"`, "# It must not be enabled: Picket starts it.", setting("unit", d.unit))
	}
	if d.address != "" {
		d.add("", entry, `kind = "ip"`, setting("address", d.address))
	}
}
