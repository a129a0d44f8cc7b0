package formats

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

var recording = flag.Bool("record", false, "first write the test data of the current format")

// The files of a format's directory, beside one directory for each member.
const (
	accountFile = "account.json"
	configFile  = "picket.toml"
	keyFile     = "cluster.key"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func TestStateOfEveryFormatOpensWhole(t *testing.T) {
	if *recording && !t.Run("record", func(t *testing.T) { record(t, formatDir(store.Format)) }) {
		return
	}
	for format := 1; format <= store.Format; format++ {
		t.Run(strconv.Itoa(format), func(t *testing.T) {
			dir := formatDir(format)
			var said account
			labtest.Must(t, json.Unmarshal(read(t, dir, accountFile), &said))
			for name, path := range map[string]string{"a": "a", "b": "b", "w": "w/lab"} {
				t.Run(name, func(t *testing.T) {
					st, saved, err := store.Open(copyOf(t, filepath.Join(dir, path)), name)
					labtest.Must(t, err)
					defer st.Close()
					expectLedger(t, saved, said, string(read(t, dir, configFile)))
					expectNoFieldDropped(t, saved)
				})
			}
			t.Run("daemons", func(t *testing.T) { expectDaemonsGoOn(t, dir, said) })
		})
	}
}

func formatDir(format int) string { return filepath.Join("testdata", strconv.Itoa(format)) }

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	labtest.Must(t, err)
	return content
}

func copyOf(t *testing.T, from string) string {
	t.Helper()
	dir := t.TempDir()
	labtest.Must(t, os.CopyFS(dir, os.DirFS(from)))
	return dir
}

func newRig(t *testing.T) *clustertest.Rig {
	return clustertest.New(t, labtest.NewCluster(t, lab.Options{}, cluster.Options{Tolerance: time.Second}), lab.LAN.ServiceAddr(0))
}

func expectLedger(t *testing.T, saved store.Saved, said account, config string) {
	s, err := quorum.Inspect(saved)
	labtest.Must(t, err)

	var voters []string
	for _, m := range s.Members {
		voters = append(voters, m.Name)
	}
	if want := slices.Sorted(maps.Keys(said.Status.Members)); !slices.Equal(voters, want) || s.Member(saved.Name).ID != saved.ID {
		t.Errorf("the voters are %v, and were %v, with %s as %d", voters, want, saved.Name, saved.ID)
	}
	if s.Config.Revision != 2 || s.Config.Document != config {
		t.Errorf("the configuration is revision %d:\n%s", s.Config.Revision, s.Config.Document)
	}
	for name, was := range said.Status.Services {
		v := s.Service(name)
		if v == nil || v.Hold.Node != was.Node || v.Held() && uint64(v.Hold.Token) != was.Token || v.Stopped != (was.State == "stopped") {
			t.Errorf("%s is %+v, and was %+v", name, v, was)
		}
	}
	if uint64(s.LastToken) != said.lastToken() {
		t.Errorf("the last token is %d, and was %d", s.LastToken, said.lastToken())
	}
	var events []cluster.Event
	for _, e := range s.History {
		events = append(events, cluster.Event{Time: time.Unix(0, e.Time), Kind: string(e.Kind), Node: e.Node, Service: e.Service, Token: uint64(e.Token), Text: e.Text})
	}
	expectHistory(t, events, said)
}

func (a account) lastToken() (token uint64) {
	for _, e := range a.History {
		token = max(token, e.Token)
	}
	return token
}

// expectHistory leaves out the wording, which is up to the release that applies the log.
func expectHistory(t *testing.T, events []cluster.Event, said account) {
	t.Helper()
	if len(events) < len(said.History) {
		t.Fatalf("%d events are left of %d", len(events), len(said.History))
	}
	for i, was := range said.History {
		if e := events[i]; !e.Time.Equal(was.Time) || e.Kind != was.Kind || e.Node != was.Node || e.Service != was.Service || e.Token != was.Token || e.Text == "" {
			t.Fatalf("event %d is %+v, and was %+v", i, e, was)
		}
	}
}

// expectNoFieldDropped notices a renamed field, which decoding skips in silence.
func expectNoFieldDropped(t *testing.T, saved store.Saved) {
	s, err := ledger.Decode(saved.Snapshot.GetData())
	labtest.Must(t, err)
	expectKept(t, "the snapshot", saved.Snapshot.GetData(), s.Encode())
	config, err := cbor.Marshal(s.Config)
	labtest.Must(t, err)
	expectKept(t, "the configuration", s.Sealed.Body, config)
	commands := 0
	for _, e := range saved.Entries {
		if e.GetType() == pb.EntryNormal && len(e.GetData()) > 0 {
			c, err := ledger.DecodeCommand(e.GetData())
			labtest.Must(t, err)
			expectKept(t, fmt.Sprint("entry ", e.GetIndex()), e.GetData(), c.Encode())
			commands++
		}
	}
	if len(s.Holds("b")) == 0 || commands == 0 {
		t.Errorf("the test data shows too little: b holds %v in the snapshot, and %d commands follow", s.Holds("b"), commands)
	}
}

func expectKept(t *testing.T, what string, stored, rewritten []byte) {
	t.Helper()
	var before, after any
	labtest.Must(t, cbor.Unmarshal(stored, &before))
	labtest.Must(t, cbor.Unmarshal(rewritten, &after))
	if path := firstLoss(before, after); path != "" {
		t.Errorf("%s loses %s", what, path)
	}
}

// firstLoss returns the path of a value that after lacks. New fields are no loss.
func firstLoss(before, after any) string {
	switch before := before.(type) {
	case map[any]any:
		after, _ := after.(map[any]any)
		for key, value := range before {
			if path := firstLoss(value, after[key]); path != "" {
				return fmt.Sprintf(".%v%s", key, path)
			}
		}
	case []any:
		after, _ := after.([]any)
		if len(after) < len(before) {
			return fmt.Sprintf("[%d:]", len(after))
		}
		for i, value := range before {
			if path := firstLoss(value, after[i]); path != "" {
				return fmt.Sprintf("[%d]%s", i, path)
			}
		}
	default:
		if !reflect.DeepEqual(before, after) {
			return fmt.Sprintf(" = %v", before)
		}
	}
	return ""
}

// expectDaemonsGoOn boots this release on the old disks. Its configuration file
// has only the service "web", so the others can come only from the ledger.
func expectDaemonsGoOn(t *testing.T, dir string, said account) {
	r := newRig(t)
	r.Must(r.A.WriteFile(cluster.KeyFile, string(read(t, dir, keyFile)), 0o600))
	r.Must(r.Distribute(r.Ctx(), r.A))
	for _, h := range r.Members() {
		state := h.Path(cluster.StateDir)
		r.Must(os.CopyFS(state, os.DirFS(filepath.Join(dir, h.Name))))
		r.Must(exec.Command("chown", "-R", "--reference", state, state).Run())
	}
	r.Must(r.Enable())

	if answer := r.AwaitAnswer(); answer.Token <= said.lastToken() {
		t.Errorf("web has token %d, and %d was granted before", answer.Token, said.lastToken())
	}
	r.AwaitStatus(r.A, func(s cluster.Status) bool {
		return maps.Equal(s.Members, said.Status.Members) &&
			maps.EqualFunc(s.Services, said.Status.Services, func(is, was cluster.Service) bool { return is.State == was.State })
	})
	expectHistory(t, history(r), said)
}
