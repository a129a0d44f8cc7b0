package peers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

const patroniDir = "/var/lib/patroni"

// Patroni runs PostgreSQL with a synchronous standby, and one etcd member on
// the witness. A callback gives the primary the address. It does not fence.
// The user postgres may connect from the LAN without a password.
type Patroni struct{ Address netip.Prefix }

// PatroniLoop is the interval between Patroni's rounds. It and the other timers
// are the shortest that Patroni accepts.
const PatroniLoop = time.Second

var patroniConf = parse(`scope: lab
name: {{.Name}}
etcd3: {host: "{{.Etcd}}"}
watchdog: {mode: "off"}
restapi: {listen: "{{.Self}}:8008", connect_address: "{{.Self}}:8008"}
bootstrap:
  dcs: {ttl: 20, loop_wait: {{.Loop}}, retry_timeout: 3, synchronous_mode: true}
  initdb: [no-sync, no-locale]
postgresql:
  listen: "0.0.0.0:5432"
  connect_address: "{{.Self}}:5432"
  bin_dir: {{.Bin}}
  data_dir: ` + patroniDir + `/data
  pgpass: ` + patroniDir + `/pgpass
  parameters: {unix_socket_directories: ` + patroniDir + `}
  pg_hba:
    - host all all 127.0.0.1/32 trust
    - host replication all 127.0.0.1/32 trust
    - host all all {{.Address.Masked}} trust
    - host replication all {{.Address.Masked}} trust
  authentication:
    superuser: {username: postgres}
    replication: {username: replicator}
  callbacks:
    on_start: sh ` + patroniDir + `/callback
    on_role_change: sh ` + patroniDir + `/callback
`)

// Patroni passes the action, the role and the scope.
var patroniCallback = parse(`case $2 in
master | primary) ip address add {{.Address}} dev {{.LAN}} && arping -q -U -c 1 -I {{.LAN}} {{.Address.Addr}} ;;
*) ip address flush dev {{.LAN}} to {{.Address.Addr}} ;;
esac
`)

const patroniBoot = "cd " + patroniDir + " && chown postgres . && exec setpriv --reuid postgres --regid postgres --init-groups " +
	"--inh-caps +net_admin,+net_raw --ambient-caps +net_admin,+net_raw patroni patroni.yml"

// Start returns when the first node is the primary and has a synchronous standby.
func (p Patroni) Start(ctx context.Context, c *cluster.Cluster) error {
	err := installed{
		"/usr/bin/patroni": "patroni", "/usr/bin/etcd": "etcd-server", "/usr/bin/arping": "iputils-arping",
		"/usr/lib/python3/dist-packages/etcd": "python3-etcd",
	}.check()
	if err != nil {
		return err
	}
	initdb, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if len(initdb) == 0 {
		return errors.New("PostgreSQL is missing: install the Debian package postgresql")
	}
	etcd := netip.AddrPortFrom(c.Witness.Addr(lab.LAN), 2379).String()
	err = c.Witness.Enable(lab.Program{Argv: []string{
		"etcd", "--data-dir", cluster.StateDir, "--listen-client-urls", "http://" + etcd,
		"--advertise-client-urls", "http://" + etcd, "--listen-peer-urls", "http://127.0.0.1:2380",
	}})
	for _, n := range c.Nodes {
		data := map[string]any{
			"Name": n.Name, "Self": n.Addr(lab.LAN), "Etcd": etcd, "Address": p.Address, "LAN": lab.LAN,
			"Bin": filepath.Dir(initdb[0]), "Loop": PatroniLoop.Seconds(),
		}
		err = errors.Join(err,
			writeTemplate(n.Host, patroniDir+"/patroni.yml", patroniConf, data),
			writeTemplate(n.Host, patroniDir+"/callback", patroniCallback, data),
			enableWithEcho(n.Host, "sh", "-c", patroniBoot))
		if err != nil {
			return err
		}
		// The others start only once the first node leads.
		err = awaitLog(ctx, c.Lab, c.Nodes[0].Host, "the leader with the lock")
	}
	if err != nil {
		return err
	}
	return awaitLog(ctx, c.Lab, c.Nodes[0].Host, "Synchronous standby status assigned")
}

func awaitLog(ctx context.Context, l *lab.Lab, h *lab.Host, text string) error {
	return l.Wait(ctx, func() error {
		if !strings.Contains(h.Log(), text) {
			return fmt.Errorf("%s has not logged %q", h.Name, text)
		}
		return nil
	})
}
