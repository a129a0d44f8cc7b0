package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/pgtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

const tolerance = time.Second

func TestMain(m *testing.M) { labtest.Main(m) }

// rig is a cluster whose database starts on a, under its clients' eyes.
type rig struct {
	*clustertest.Rig
	db        *pgtest.Cluster
	writers   *pgtest.Writers
	primaries *pgtest.Primaries
}

// newRig makes the test parallel, and returns a cluster that runs nothing yet.
// Two nodes have a witness, and three have none.
func newRig(t *testing.T, nodes int, disks ...string) *rig {
	t.Helper()
	t.Parallel()
	c := pgtest.NewCluster(t, lab.Options{}, cluster.Options{
		Nodes: []string{"a", "b", "c"}[:nodes], NoWitness: nodes > 2, Tolerance: tolerance, Disks: disks,
	})
	return &rig{Rig: clustertest.New(t, c.Cluster, c.Address), db: c}
}

// start creates the database, and the clients that write to it.
func (r *rig) start() *rig {
	r.Helper()
	r.db.Create(r.T)
	r.watch()
	return r
}

func (r *rig) watch() {
	r.Helper()
	var hosts []*lab.Host
	for _, n := range r.Nodes {
		hosts = append(hosts, n.Host)
	}
	r.primaries = pgtest.WatchPrimaries(r.T, hosts...)
	r.writers = r.db.App().Write(r.T, 3, 15*time.Millisecond)
	r.awaitWrite()
}

// expectIntact checks the promises: redundancy returns, one primary and one
// holder of the address at a time, and no acknowledged row lost.
func (r *rig) expectIntact() (primary *cluster.Node) {
	r.Helper()
	r.awaitWrite()
	primary = r.db.AwaitRedundant(r.T)
	r.db.App().ExpectAll(r.T, r.writers.Acks())
	r.Must(errors.Join(r.primaries.OneAtATime(), r.Lab.OneHolder(r.VIP)))
	return primary
}

func (r *rig) expectIntactOn(want *cluster.Node) {
	r.Helper()
	if primary := r.expectIntact(); primary != want {
		r.Fatalf("the primary is on %s, not on %s", primary.Name, want.Name)
	}
}

func (r *rig) text(out string, err error) string {
	r.Helper()
	r.Must(err)
	return out
}

func (r *rig) sql(n *cluster.Node, sql string) string {
	r.Helper()
	return r.text(pgtest.SQL(r.Ctx(), n, sql))
}

func (r *rig) awaitWrite() {
	r.Helper()
	r.writers.Await(r.T)
}

// awaitText waits until what get returns holds all of want, and returns it.
func (r *rig) awaitText(get func(context.Context) (string, error), want ...string) (out string) {
	r.Helper()
	ctx := r.Ctx()
	var last error
	r.Must(r.Lab.Wait(ctx, func() (err error) {
		if out, err = get(ctx); !slices.ContainsFunc(want, func(s string) bool { return !strings.Contains(out, s) }) {
			return nil
		}
		if ctx.Err() == nil {
			last = errors.Join(err, fmt.Errorf("want %q in:\n%s", want, out))
		}
		return errors.Join(last, ctx.Err())
	}))
	return out
}

// awaitSays waits until a picket command prints all of want.
func (r *rig) awaitSays(n *cluster.Node, command string, want ...string) string {
	r.Helper()
	return r.awaitText(func(ctx context.Context) (string, error) { return n.Picket(ctx, strings.Fields(command)...) }, want...)
}

// awaitTrue waits until a query on the node says so.
func (r *rig) awaitTrue(n *cluster.Node, condition string) {
	r.Helper()
	r.awaitText(func(ctx context.Context) (string, error) {
		return pgtest.SQL(ctx, n, "SELECT ("+condition+")::text")
	}, "true")
}

// awaitAlone waits until the primary commits without any standby.
func (r *rig) awaitAlone(primary *cluster.Node) {
	r.Helper()
	r.awaitTrue(primary, "current_setting('synchronous_standby_names') = ''")
	r.awaitWrite()
}

// session opens a client's connection to the primary.
func (r *rig) session() (conn *pgconn.PgConn) {
	r.Helper()
	ctx := r.Ctx()
	r.Must(r.Lab.Wait(ctx, func() (err error) {
		conn, err = r.db.App().Connect(ctx)
		return err
	}))
	r.Cleanup(func() { _ = conn.Conn().Close() })
	return conn
}

// postmaster returns the number of the node's postmaster, or "" if it has none.
func (r *rig) postmaster(n *cluster.Node) string {
	content, _ := os.ReadFile(n.Path(r.db.DataDir + "/postmaster.pid"))
	pid, _, _ := strings.Cut(string(content), "\n")
	return pid
}

// signal sends a signal, such as "KILL", to one process of the node.
func (r *rig) signal(n *cluster.Node, name, pid string) error {
	_, err := n.Run(r.Ctx(), "sh", "-c", `kill -s "$1" "$2"`, "sh", name, pid)
	return err
}

// throttle slows what from's PostgreSQL sends to another node to a trickle, and
// leaves all other traffic alone.
func (r *rig) throttle(from, to *cluster.Node) (release func()) {
	r.Helper()
	repo.Program(r.T, "tc", "iproute2")
	tc := func(format string, args ...any) {
		r.Helper()
		r.text(from.Run(r.Ctx(), strings.Fields("tc "+fmt.Sprintf(format, args...))...))
	}
	tc("qdisc add dev %s root handle 1: htb", lab.LAN)
	tc("class add dev %s parent 1: classid 1:1 htb rate 2mbit", lab.LAN)
	tc("filter add dev %s parent 1: protocol ip u32 match ip dst %s match ip sport 5432 0xffff flowid 1:1", lab.LAN, to.Addr(lab.LAN))
	return func() { tc("qdisc del dev %s root", lab.LAN) }
}

// writeWAL has the primary write megabytes of WAL, without waiting for a standby.
func (r *rig) writeWAL(primary *cluster.Node, megabytes int) {
	r.Helper()
	r.sql(primary, fmt.Sprintf("SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'test', repeat('x', %d))", megabytes<<20))
}
