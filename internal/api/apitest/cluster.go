// Package apitest is a daemon for tests: the real ledger and planner, with nodes
// that do at once what the plan says.
package apitest

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Cluster is an api.Backend, on the last of its nodes.
type Cluster struct {
	Dir, Socket, ConfigFile, KeyFile string

	t       testing.TB
	mu      sync.Mutex
	changed chan struct{}
	self    string
	state   *ledger.State
	model   *plan.Model
	now     time.Time
	faults  Faults
}

// Faults are what goes wrong. The keys of the maps are members, unless said otherwise.
type Faults struct {
	Silent  map[string]bool
	Device  map[string]string // what its fence device answers instead of working
	Start   map[string]string // by service: why it cannot be started
	Empty   map[string]bool   // it runs with a new state directory
	OldKeys map[string]bool   // it has loaded only the key in force
	Frozen  bool              // no node acts
	Edit    func(*api.View)
	// Withhold keeps a member from proposing an op.
	Withhold func(member string, op ledger.Op) bool
	// Copy changes what a node says of its data.
	Copy func(node string, r *ledger.Replica)
}

var signer = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// New founds a cluster of the nodes and the witness w, and starts the services,
// which are in TOML.
func New(t testing.TB, nodes []string, services string) *Cluster {
	t.Helper()
	// The directories of the testing package are too long for a socket.
	dir, err := os.MkdirTemp("", "picket")
	c := &Cluster{
		Dir: dir, Socket: filepath.Join(dir, "sock"), ConfigFile: filepath.Join(dir, "picket.toml"), KeyFile: filepath.Join(dir, "key"),
		t: t, changed: make(chan struct{}), self: nodes[len(nodes)-1], now: time.Now(),
		faults: Faults{Silent: map[string]bool{}, Device: map[string]string{}, Start: map[string]string{}, Empty: map[string]bool{}, OldKeys: map[string]bool{}},
	}
	c.must(err)
	t.Cleanup(func() { c.must(os.RemoveAll(dir)) })
	text := fmt.Sprintf("[cluster]\nname = \"test\"\nkey_file = %q\ntolerance = \"200ms\"\n[witness.w]\naddresses = [\"192.0.2.99\"]\n", c.KeyFile)
	for i, name := range nodes {
		text += fmt.Sprintf("[node.%s]\naddresses = [\"192.0.2.%d\"]\n[[node.%[1]s.fence]]\nagent = \"ipmi\"\nip = \"198.51.100.%[2]d\"\n"+
			"username = \"admin\"\npassword_file = \"%s/password\"\n", name, i+1, dir)
	}
	c.must(os.WriteFile(filepath.Join(dir, "password"), []byte("secret\n"), 0o600))
	c.must(os.WriteFile(c.ConfigFile, []byte(text+strings.ReplaceAll(services, "$DIR", dir)), 0o644))
	c.must(config.NewKeyFile(c.KeyFile))
	parsed, err := config.Load(c.ConfigFile, c.Catalog())
	c.must(err)
	c.model = plan.NewModel(parsed)
	var seats []ledger.Seat
	for i, name := range append(slices.Clip(nodes), "w") {
		seats = append(seats, ledger.Seat{Name: name, ID: ledger.ID(i + 1), Version: ledger.Version})
	}
	c.state, err = ledger.Found(1, ledger.Seal(c.model.LedgerConfig(1, c.keyIDs()[0]), signer), seats, c.now.UnixNano())
	c.must(err)
	c.Change(func(*Faults) {})
	return c
}

// Process returns the TOML of a service of one process, with more keys.
func Process(name, settings string) string {
	return fmt.Sprintf("[service.%s]\n%s\n[[service.%[1]s.resource]]\nkind = \"process\"\ncommand = [\"/bin/true\"]\n", name, settings)
}

// Database returns the TOML of a replicated service.
func Database(name string) string {
	return fmt.Sprintf("[[service.%s.resource]]\nkind = \"postgres\"\ndata_dir = \"$DIR/%[1]s\"\npassword_file = \"$DIR/password\"\n", name)
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Serve answers on Socket until the test ends or stop is called.
func (c *Cluster) Serve() (stop func()) {
	c.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- api.Serve(ctx, c.Socket, c, slog.New(slog.DiscardHandler)) }()
	stop = sync.OnceFunc(func() {
		cancel()
		c.must(<-ended)
	})
	c.t.Cleanup(stop)
	first, giveUp := context.WithTimeout(ctx, time.Minute)
	defer giveUp()
	c.must(api.NewClient(c.Socket, c.Catalog()).WatchView(first, api.Watcher[*api.View]{Next: func(*api.View) (bool, error) { return true, nil }}))
	return stop
}

// Change edits the faults, and returns once the cluster has done all it can.
func (c *Cluster) Change(edit func(*Faults)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(&c.faults)
	c.settle()
}

// Propose has a member say something that the plan does not ask of it.
func (c *Cluster) Propose(member string, op ledger.Op) {
	c.t.Helper()
	c.Change(func(*Faults) { c.must(c.commit(c.state.Member(member), 0, op)) })
}

// Recover does what `picket recover` does on this node.
func (c *Cluster) Recover() {
	c.t.Helper()
	c.Change(func(*Faults) {
		recovered, err := c.state.Recovered(c.state.Cluster+1, c.self, c.now.UnixNano())
		c.must(err)
		c.state = recovered
	})
}

// View implements api.Backend.
func (c *Cluster) View() *api.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := &api.View{
		Node: c.self, Version: "test", ConfigFile: c.ConfigFile, Started: c.now, KeyIDs: c.keyIDs(), Peers: map[string]api.Peer{},
		State: c.state.Clone(), Model: c.model, Plan: plan.Next(c.model, c.state), Quorate: c.quorate(),
	}
	if v.Quorate {
		v.Lease = time.Second
	}
	for _, m := range c.state.Members {
		peer := api.Peer{Reachable: true, Applied: c.state.Index, KeyIDs: v.KeyIDs, Version: v.Version}
		if !c.heard(m) {
			peer = api.Peer{Silent: time.Minute}
		}
		if c.faults.OldKeys[m.Name] {
			peer.KeyIDs = []string{c.state.Config.KeyID}
		}
		if c.faults.Empty[m.Name] {
			v.Applicants = append(v.Applicants, m.Name)
		}
		if m.Name != c.self {
			peer.Links = []api.Link{{Address: m.Addresses[0], Silent: peer.Silent}}
			v.Peers[m.Name] = peer
		}
	}
	if c.faults.Edit != nil {
		c.faults.Edit(v)
	}
	return v
}

func (c *Cluster) keyIDs() (ids []string) {
	keys, _ := config.LoadKeys(c.KeyFile) // a test may spoil the file
	for _, k := range keys {
		ids = append(ids, k.Transport().ID())
	}
	return ids
}

// Changed implements api.Backend.
func (c *Cluster) Changed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// Serving implements api.Backend, for a node that serves nothing.
func (*Cluster) Serving(string) api.Serving { return api.Serving{} }

// Catalog implements api.Backend.
func (*Cluster) Catalog() config.Catalog { return catalog.Catalog{} }

// Order implements api.Backend.
func (c *Cluster) Order(_ context.Context, op ledger.Order, seen uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.commit(c.state.Member(c.self), seen+1, op); err != nil {
		return err
	}
	if text := c.state.Config.Document; text != c.model.Config.Text {
		parsed, err := config.Parse("the ledger", []byte(text), c.Catalog())
		if err != nil {
			return err
		}
		c.model = plan.NewModel(parsed)
	}
	c.settle()
	return nil
}

// Configure implements api.Backend.
func (*Cluster) Configure(v *api.View, m *plan.Model, keyID, summary string) (ledger.Configure, error) {
	sealed := ledger.Seal(m.LedgerConfig(v.State.Config.Revision+1, cmp.Or(keyID, v.State.Config.KeyID)), signer)
	return ledger.Configure{Sealed: sealed, Consent: sealed.Signature, Summary: summary}, nil
}
