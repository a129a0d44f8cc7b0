package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/internal/lab/nstest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

func TestMain(m *testing.M) { nstest.Main(m) }

const (
	testPassword = `marker:pa\ss 'word`
	patience     = 2 * time.Minute
)

var subnets atomic.Int32

// cluster plays Picket's part for a few nodes on loopback addresses.
type cluster struct {
	t         *testing.T
	ctx       context.Context
	dir       string
	peers     []resources.Peer
	lineage   string
	record    []string // the ledger's in-sync standbys
	tolerance atomic.Int64
}

type node struct {
	*driver
	c      *cluster
	name   string
	values param.Values

	mu    sync.Mutex
	notes []string
	onSay func(progress string)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		ok(t, err)
		return value
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

// newCluster makes three nodes. The others find the first link to each one down.
func newCluster(t *testing.T, keys map[string]any) (c *cluster, nodes [3]*node) {
	t.Parallel()
	repo.Program(t, "pg_createcluster", "postgresql")
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	c = &cluster{t: t, ctx: ctx, dir: must(os.MkdirTemp("/run", "pg"))(t)}
	t.Cleanup(func() { cancel(); _ = os.RemoveAll(c.dir) })
	c.tolerance.Store(int64(time.Minute))
	ok(t, os.Chmod(c.dir, 0o755))
	ok(t, os.WriteFile(c.dir+"/password", []byte(testPassword+"\r\n"), 0o600))
	subnet := subnets.Add(1)
	for i, name := range []string{"a", "b", "Node-C"} {
		c.peers = append(c.peers, resources.Peer{Name: name, Addresses: []string{fmt.Sprintf("127.0.%d.%d", subnet, i+1)}})
		raw := map[string]any{
			"data_dir": filepath.Join(c.dir, name, "data"), "socket_dir": filepath.Join(c.dir, name, "socket"),
			"password_file": c.dir + "/password", "settings": map[string]any{"shared_buffers": "8MB"},
		}
		maps.Copy(raw, keys)
		values, problems := param.Check(Kind.Params, raw)
		if _, more := Kind.Check(values); len(problems)+len(more) > 0 {
			t.Fatal(problems, more)
		}
		n := &node{c: c, name: name, values: values}
		n.restartDaemon()
		nodes[i] = n
		t.Cleanup(func() {
			if err := n.Stop(context.Background(), true); err != nil {
				t.Error(err)
			}
			log, _ := os.ReadFile(n.logPath())
			if strings.Contains(string(log)+n.history(), "marker:") {
				t.Error("the password was logged")
			}
			if t.Failed() {
				t.Logf("%s: %s\n%s", name, n.history(), log[max(0, len(log)-2500):])
			}
		})
	}
	return c, nodes
}

func (n *node) restartDaemon() {
	if n.driver != nil {
		n.local.close()
	}
	n.driver = Kind.New(resources.Host{
		Node: n.name, RunDir: filepath.Join(n.c.dir, "run-"+n.name), StateDir: filepath.Join(n.c.dir, "state-"+n.name),
		Log: slog.New(slog.NewTextHandler(n.c.t.Output(), nil)),
		Peers: func() []resources.Peer {
			peers := slices.Clone(n.c.peers)
			for i, peer := range peers {
				if peer.Name != n.name {
					peers[i].Addresses = append([]string{"127.255.0.1"}, peer.Addresses...)
				}
			}
			return peers
		},
		Tolerance: func() time.Duration { return time.Duration(n.c.tolerance.Load()) },
		Note: func(text string) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.notes = append(n.notes, text)
		},
		Progress: func(text string) {
			if n.onSay != nil {
				n.onSay(text)
			}
		},
	}, n.values).(*driver)
}

func (n *node) history() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(n.notes, "\n")
}

func (n *node) wantNote(text string) {
	n.c.t.Helper()
	if !strings.Contains(n.history(), text) {
		n.c.t.Fatalf("%s noted %q, want %q", n.name, n.history(), text)
	}
}

func (c *cluster) eventually(what string, done func() bool) {
	c.t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			c.t.Fatal("gave up waiting until", what)
		}
	}
}

func names(nodes []*node) (list []string) {
	for _, n := range nodes {
		list = append(list, n.name)
	}
	slices.Sort(list)
	return list
}

func (n *node) start(required ...*node) {
	n.c.t.Helper()
	n.c.record = names(required)
	ok(n.c.t, n.Start(n.c.ctx, resources.Grant{Lineage: n.c.lineage, Required: n.c.record}))
	n.c.lineage = must(n.Inspect(n.c.ctx))(n.c.t).Lineage
}

// found starts a new database on n, with a table, and brings the standbys into sync.
func (n *node) found(standbys ...*node) {
	n.c.t.Helper()
	n.start()
	n.sql("SET synchronous_commit = local; CREATE TABLE t (n int)")
	for _, standby := range standbys {
		standby.join(n, true)
	}
	n.settle(standbys...)
}

func (n *node) followOnce(primary *node, mayRebuild bool) (resources.Replica, error) {
	up := resources.Upstream{Lineage: n.c.lineage, MayRebuild: mayRebuild}
	if primary != nil {
		up.Node = primary.name
	}
	return n.Follow(n.c.ctx, up)
}

// join follows until n streams, while the primary is looked after.
func (n *node) join(primary *node, mayRebuild bool) {
	n.c.t.Helper()
	n.c.eventually(n.name+" follows "+primary.name, func() bool {
		primary.nextUpkeep = 0
		must(primary.Synchronize(n.c.ctx, n.c.record, n.c.record))(n.c.t)
		return must(n.followOnce(primary, mayRebuild))(n.c.t).Following
	})
}

// synchronize is one round between the primary and the ledger.
func (n *node) synchronize(wanted ...*node) []string {
	n.c.t.Helper()
	holders := must(n.Synchronize(n.c.ctx, n.c.record, names(wanted)))(n.c.t)
	if n.mode != resources.Strict || len(holders) > 0 {
		n.c.record = holders
	}
	return holders
}

// settle synchronizes until exactly these standbys are on record and waited for.
func (n *node) settle(standbys ...*node) {
	n.c.t.Helper()
	n.c.eventually(fmt.Sprint(names(standbys), " are in sync"), func() bool { return slices.Equal(n.synchronize(standbys...), names(standbys)) })
	n.synchronize(standbys...)
}

// trySQL runs statements as a client would, and returns the last one's first value.
func (n *node) trySQL(statements string) (string, error) {
	conn, err := pgconn.Connect(n.c.ctx, "user=postgres dbname=postgres port=5432 host="+n.socketDir)
	if err != nil {
		return "", err
	}
	defer conn.Close(n.c.ctx)
	results, err := conn.Exec(n.c.ctx, statements).ReadAll()
	if err != nil || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func (n *node) sql(statements string) string {
	n.c.t.Helper()
	return must(n.trySQL(statements))(n.c.t)
}

func (n *node) wantRows(count int) {
	n.c.t.Helper()
	n.c.eventually(fmt.Sprint(n.name, " has ", count, " rows"), func() bool {
		got, _ := n.trySQL("SELECT count(*) FROM t")
		return got == fmt.Sprint(count)
	})
}

// blockedInsert begins an insert, and returns once its commit waits for a standby.
func (n *node) blockedInsert() <-chan error {
	n.c.t.Helper()
	done := make(chan error, 1)
	go func() { _, err := n.trySQL("INSERT INTO t VALUES (0)"); done <- err }()
	n.c.eventually("a commit waits", func() bool {
		if len(done) > 0 {
			n.c.t.Fatal("the commit did not wait:", <-done)
		}
		return n.commitWaits()
	})
	return done
}

func (n *node) commitWaits() bool {
	return n.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") != "0"
}

func (n *node) postmaster() proc.ID {
	n.c.t.Helper()
	server, running := n.findPostmaster()
	if !running {
		n.c.t.Fatal(n.name, "has no postmaster")
	}
	return server.ID
}

func (n *node) signal(sig syscall.Signal) {
	signalAll(must(n.serverProcesses())(n.c.t), sig)
}

// crash is a power cut, as far as processes go.
func (n *node) crash() {
	n.signal(syscall.SIGSTOP)
	must(proc.KillAll(n.c.ctx, n.pickServer))(n.c.t)
	n.restartDaemon()
	ok(n.c.t, n.Stop(n.c.ctx, true))
}

func (n *node) wantState(want resources.State) {
	n.c.t.Helper()
	if got := must(n.Probe(n.c.ctx))(n.c.t); got != want {
		n.c.t.Fatalf("%s is in state %d, want %d", n.name, got, want)
	}
}

func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
	return string(output)
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	ok(t, os.WriteFile(path, append(must(os.ReadFile(path))(t), text...), 0))
}

func mountTmpfs(t *testing.T, dir, options string) {
	t.Helper()
	ok(t, os.MkdirAll(dir, 0o755))
	ok(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, options))
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
}
