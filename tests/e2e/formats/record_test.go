package formats

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

// account is what a cluster said through the picket command before it lost power.
type account struct {
	Status  cluster.Status
	History []cluster.Event
}

const laterServices = `
[service.job]
prefer = ["b"]
[[service.job.resource]]
kind = "process"
command = ["sleep", "infinity"]

[service.idle]
[[service.idle.resource]]
kind = "process"
command = ["sleep", "infinity"]
`

// record runs a cluster through a short life, and saves its state in dir. Both
// the snapshot and the log after it get a failover.
func record(t *testing.T, dir string) {
	r := newRig(t)
	r.Must(r.Start(r.Ctx()))
	r.AwaitHealthy()
	failOver(r, r.A, r.B)

	r.Services += laterServices
	r.Must(r.WriteFile(cluster.ConfigFile, r.Config(), 0o644))
	r.Picket(r.A, "apply", "--yes", cluster.ConfigFile)
	r.AwaitStatus(r.A, func(s cluster.Status) bool { return len(s.Services) == 3 && s.Healthy() })
	forceSnapshot(r)

	failOver(r, r.B, r.A)
	r.Picket(r.A, "move", "job", "b")
	r.Picket(r.A, "stop", "idle")

	status, err := r.A.Status(r.Ctx())
	r.Must(err)
	said, err := json.Marshal(account{status, history(r)})
	r.Must(err)
	key, err := os.ReadFile(r.A.Path(cluster.KeyFile))
	r.Must(err)
	for _, h := range r.Members() {
		h.PowerOff()
	}
	r.Must(os.RemoveAll(dir))
	for _, h := range r.Members() {
		r.Must(os.CopyFS(filepath.Join(dir, h.Name), os.DirFS(h.Path(cluster.StateDir))))
	}
	for name, content := range map[string][]byte{accountFile: said, keyFile: key, configFile: []byte(r.Config())} {
		r.Must(os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
}

func failOver(r *clustertest.Rig, from, to *cluster.Node) {
	r.AwaitAnswer(from.Host)
	from.Crash()
	r.AwaitAnswer(to.Host)
	r.AwaitHealthy()
}

// forceSnapshot fills the log with orders that do nothing.
func forceSnapshot(r *clustertest.Rig) {
	client := api.NewClient(fmt.Sprintf("/proc/%d/root%s", r.A.Process(cluster.Daemon).PID(), api.DefaultSocket), catalog.Catalog{})
	view, err := client.View(r.Ctx())
	r.Must(err)
	for first := snapshotIndex(r); snapshotIndex(r) == first; view.State.Orders++ {
		r.Must(client.Order(r.Ctx(), view, ledger.Clear{}))
	}
}

// snapshotIndex reads a copy, since the daemon has the file locked.
func snapshotIndex(r *clustertest.Rig) uint64 {
	var saved store.Saved
	r.Wait(func() (err error) {
		dir := copyOf(r.T, r.A.Path(cluster.StateDir))
		defer os.RemoveAll(dir)
		saved, err = store.Read(dir)
		return err
	})
	return saved.Snapshot.GetMetadata().GetIndex()
}

func history(r *clustertest.Rig) []cluster.Event {
	events, err := r.A.History(r.Ctx())
	r.Must(err)
	return events
}
