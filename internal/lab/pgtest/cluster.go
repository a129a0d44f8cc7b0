package pgtest

import (
	"context"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// Where things are on every node of a Cluster.
const (
	Disk         = "/var/lib/postgresql"
	DataDir      = Disk + "/picket"
	passwordFile = cluster.ConfigDir + "/postgres.password"
)

// Cluster is Picket with PostgreSQL as its service "db", which prefers the first
// node. Change its fields between NewCluster and Launch.
type Cluster struct {
	*cluster.Cluster
	Address  netip.Prefix // the virtual IP; the zero value for none
	DataDir  string
	Service  string // more keys for [service.db]
	Resource string // more keys for the postgres resource
}

// NewCluster returns a cluster that runs nothing yet. If the test fails, the
// servers' logs are printed.
func NewCluster(t testing.TB, labOpts lab.Options, opts cluster.Options) *Cluster {
	t.Helper()
	repo.Program(t, "psql", "postgresql")
	opts.Disks = append(opts.Disks, Disk)
	c := &Cluster{Cluster: labtest.NewCluster(t, labOpts, opts), Address: lab.LAN.ServiceAddr(0), DataDir: DataDir}
	t.Cleanup(func() {
		for _, n := range c.Nodes {
			if log := ServerLog(n); t.Failed() {
				const tail = 12 << 10
				fmt.Fprintf(t.Output(), "----- PostgreSQL on %s -----\n%s", n.Name, log[max(0, len(log)-tail):])
			}
		}
	})
	return c
}

// ServerLog returns what the node's PostgreSQL has logged.
func ServerLog(n *cluster.Node) string {
	var log []byte
	_ = filepath.WalkDir(n.Path(cluster.StateDir), func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "postgres.log" {
			log, _ = os.ReadFile(path) // a server that never ran has none
		}
		return nil
	})
	return string(log)
}

// Launch configures the service and starts the daemons.
func (c *Cluster) Launch(t testing.TB) {
	t.Helper()
	c.Services = fmt.Sprintf(`[service.db]
prefer = [%q]
%s
[[service.db.resource]]
kind = "postgres"
data_dir = %q
password_file = %q
%s
`, c.Nodes[0].Name, c.Service, c.DataDir, passwordFile, c.Resource)
	if c.Address.IsValid() {
		c.Services += fmt.Sprintf("[[service.db.resource]]\nkind = \"ip\"\naddress = %q\n", c.Address)
	}
	labtest.Must(t, c.WriteFile(passwordFile, "lab-replication-secret\n", 0o600))
	labtest.Must(t, c.Start(labtest.Context(t)))
}

// Create is Launch for a new database. It returns once every node has the Schema.
func (c *Cluster) Create(t testing.TB) {
	t.Helper()
	c.Launch(t)
	_, err := SQL(labtest.Context(t), c.AwaitRedundant(t), Schema)
	labtest.Must(t, err)
}

// App returns a client of the virtual IP, or with none, of every node.
func (c *Cluster) App() Client {
	if c.Address.IsValid() {
		return Client{c.Client, []netip.Addr{c.Address.Addr()}}
	}
	app := Client{From: c.Client}
	for _, n := range c.Nodes {
		app.To = append(app.To, n.Addr(lab.LAN))
	}
	return app
}

// AwaitRedundant waits until every node says that a failure would be survived and
// that all standbys are in sync, and the primary itself that it streams to them.
// It returns the primary.
func (c *Cluster) AwaitRedundant(t testing.TB) (primary *cluster.Node) {
	t.Helper()
	ctx := labtest.Context(t)
	labtest.Must(t, c.Lab.Wait(ctx, func() error {
		for _, n := range c.Nodes {
			s, err := c.Await(ctx, n, redundant)
			if err != nil {
				return fmt.Errorf("the cluster is not redundant: %w", err)
			}
			if primary = c.Node(s.Services["db"].Node); primary == nil {
				return fmt.Errorf("no primary in %+v", s)
			}
		}
		count, err := SQL(ctx, primary, `SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming' AND starts_with(application_name, 'picket_')
			AND (sync_state = 'sync' OR current_setting('synchronous_standby_names') = '')`)
		if err == nil && count != fmt.Sprint(len(c.Nodes)-1) {
			err = fmt.Errorf("%s streams to %s standbys", primary.Name, count)
		}
		return err
	}))
	return primary
}

// redundant asks more than health, for which one standby is enough. The ledger
// counts another only after PostgreSQL does.
func redundant(s cluster.Status) bool {
	return s.Healthy() && !slices.ContainsFunc(s.Services["db"].Standbys, func(s cluster.Standby) bool { return !s.InSync })
}

// SQL runs statements on a node as the superuser, with psql.
func SQL(ctx context.Context, n *cluster.Node, sql string) (string, error) {
	out, err := n.Output(ctx, lab.Program{User: "postgres", Argv: []string{"psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-p", "5432", "-c", sql}})
	return strings.TrimSpace(out), err
}
