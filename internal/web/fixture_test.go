package web

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// Every private setting below contains this word.
const private = "confidential"

const members = `# confidential
[cluster]
name = "billing"
key_file = "/confidential.key"
[witness.w]
addresses = ["192.0.2.3"]
[node.a]
addresses = ["192.0.2.1"]
fence = [{ agent = "ipmi", ip = "198.51.100.1", username = "confidential", password_file = "/confidential" }]
[node.b]
addresses = ["192.0.2.2"]
fence = [{ agent = "ipmi", ip = "198.51.100.2", username = "confidential", password_file = "/confidential" }]
`

const database = `[service.db]
prefer = ["a"]
resource = [{ kind = "postgres", data_dir = "/confidential", password_file = "/confidential" }]
`

func process(name, rules string) string {
	return fmt.Sprintf("[service.%s]\n%s\nresource = [{ kind = 'process', command = ['/confidential/%[1]s'] }]\n", name, rules)
}

// daemon is node b of a cluster with a real ledger and planner, behind a real listener.
type daemon struct {
	api.Backend // the listener must call nothing else
	t           *testing.T
	url         string
	views       atomic.Int64
	stall       sync.Mutex // held, it keeps View from returning

	model *plan.Model
	state *ledger.State

	mu      sync.Mutex
	view    api.View
	changed chan struct{}
	serving map[string]api.Serving
}

func start(t *testing.T, services string) *daemon {
	c, err := config.Parse("test", []byte(members+services), catalog.Catalog{})
	labtest.Must(t, err)
	d := &daemon{t: t, model: plan.NewModel(c), changed: make(chan struct{}), serving: map[string]api.Serving{}}
	sealed := ledger.Seal(d.model.LedgerConfig(1, "key"), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	seats := []ledger.Seat{{Name: "a", ID: 1, Version: 1}, {Name: "b", ID: 2, Version: 1}, {Name: "w", ID: 3, Version: 1}}
	d.state, err = ledger.Found(1, sealed, seats, time.Now().UnixNano())
	labtest.Must(t, err)
	d.view = api.View{Node: "b", Version: "1.0.0", ConfigFile: "/" + private, Started: time.Now(), Quorate: true, Lease: 3 * time.Second}
	d.hear("a", "w")
	for _, node := range []string{"a", "b"} {
		d.apply(node, ledger.Join{Probed: 1})
		if db := d.state.Service("db"); db != nil {
			d.apply(node, ledger.Copied{Service: "db", Incarnation: d.state.Index, Digest: db.Digest, Replica: ledger.Replica{Empty: true}})
		}
	}
	d.check("a", "b", "")
	d.check("b", "a", "")
	d.settle()
	if db := d.state.Service("db"); db != nil {
		d.apply("a", ledger.Sync{Service: "db", Token: db.Token, Version: db.SyncVersion, Standbys: []string{"b"}})
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	labtest.Must(t, err)
	d.url = "http://" + listener.Addr().String()
	ended := make(chan error)
	go func() { ended <- serve(t.Context(), listener, d, slog.New(slog.NewTextHandler(t.Output(), nil))) }()
	t.Cleanup(func() { labtest.Must(t, <-ended) })
	return d
}

func (d *daemon) View() *api.View {
	d.views.Add(1)
	d.stall.Lock()
	defer d.stall.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	return new(d.view)
}

func (d *daemon) Changed() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.changed
}

func (d *daemon) Serving(service string) api.Serving {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.serving[service]
}

func (d *daemon) change(edit func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit()
	close(d.changed)
	d.changed = make(chan struct{})
}

// hear makes the named peers the reachable ones.
func (d *daemon) hear(names ...string) {
	peers := map[string]api.Peer{}
	for _, m := range d.state.Members {
		peers[m.Name] = api.Peer{Silent: 9 * time.Second, Links: []api.Link{{Address: m.Addresses[0], Silent: 9 * time.Second}}}
	}
	for _, name := range names {
		peers[name] = api.Peer{Reachable: true, RTT: time.Millisecond, Links: []api.Link{{Address: peers[name].Links[0].Address}}}
	}
	delete(peers, "b")
	d.change(func() { d.view.Peers = peers })
}

func (d *daemon) apply(by string, ops ...ledger.Op) {
	d.t.Helper()
	d.state = d.state.Clone()
	labtest.Must(d.t, d.state.Apply(d.state.Index+1, ledger.Command{By: d.state.Member(by).ID, Time: time.Now().UnixNano(), Ops: ops}))
	d.change(func() { d.view.State, d.view.Model, d.view.Plan = d.state, d.model, plan.Next(d.model, d.state) })
}

func (d *daemon) check(by, target, problem string) {
	device := d.model.Config.Node(target).Levels[0][0]
	d.apply(by, ledger.Checked{Target: target, Checks: []ledger.Check{{Device: device.Digest, Label: "ipmi", Problem: problem}}})
}

// settle grants and starts what the plan allows.
func (d *daemon) settle() {
	if claim, some := d.view.Plan.Claim(d.state); some {
		d.apply("b", claim)
	}
	starts := map[string][]ledger.Op{}
	for _, step := range d.view.Plan {
		if step.Action == plan.Start {
			starts[step.Node] = append(starts[step.Node], ledger.Started{Service: step.Service, Token: d.state.Service(step.Service).Token})
		}
	}
	for node, ops := range starts {
		d.apply(node, ops...)
	}
}

func (d *daemon) loseA() {
	d.hear("w")
	for _, voter := range []string{"b", "w"} {
		d.apply(voter, ledger.Accuse{Target: "a", Incarnation: d.state.Member("a").Incarnation, Number: 1, Silence: 3 * time.Second})
	}
}

func (d *daemon) fenceA(evidence string) {
	d.apply("b", ledger.Confirm{Target: "a", Verdict: d.state.Member("a").Verdict.Number, Evidence: evidence})
	d.settle()
}

// reply is a response that has been read.
type reply struct {
	code   int
	header http.Header
	body   string
}

func (d *daemon) request(method, path string) reply {
	d.t.Helper()
	request, err := http.NewRequestWithContext(labtest.Context(d.t), method, d.url+path, nil)
	labtest.Must(d.t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	labtest.Must(d.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	labtest.Must(d.t, err)
	return reply{response.StatusCode, response.Header, string(body)}
}

func (d *daemon) get(path string) reply { return d.request(http.MethodGet, path) }

// eventually polls until a condition holds.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ctx := labtest.Context(t); !holds(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("never: %s", what)
		}
	}
}
