package chaos

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/pgtest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/lab/sandbox"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
)

const nextRelease = "99.0.0"

// buildNextRelease compiles the daemons with the next wire and ledger versions,
// and returns their directory.
func buildNextRelease(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(sandbox.Scratch, "next")
	labtest.Must(t, err)
	replace := map[string]string{}
	for file, version := range map[string]int{"quorum/wire.go": quorum.WireVersion, "quorum/ledger/state.go": ledger.Version} {
		source, err := os.ReadFile(repo.Path(t, file))
		labtest.Must(t, err)
		declaration := regexp.MustCompile(`(?m)^(const (?:Wire)?Version = )\d+$`)
		if !declaration.Match(source) {
			t.Fatalf("%s no longer declares its version", file)
		}
		edited := filepath.Join(dir, filepath.Base(file))
		labtest.Must(t, os.WriteFile(edited, declaration.ReplaceAll(source, []byte("${1}"+strconv.Itoa(version+1))), 0o644))
		replace[repo.Path(t, file)] = edited
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	labtest.Must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o644)))
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-overlay", filepath.Join(dir, "overlay.json"),
		"-ldflags=-s -w -X github.com/picket-ha/picket/internal/version.release="+nextRelease,
		"-o", dir, "./cmd/"+cluster.Daemon, "./cmd/"+cluster.WitnessDaemon)
	build.Dir, build.Env, build.Stderr = repo.Path(t), append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	labtest.Must(t, build.Run())
	return dir
}

func TestAdjacentVersionsServeAndFailOverTogetherDuringARollingUpgrade(t *testing.T) {
	t.Parallel()
	const tolerance = 2 * time.Second
	next := buildNextRelease(t)
	c := pgtest.NewCluster(t, lab.Options{}, cluster.Options{Tolerance: tolerance})
	c.Create(t)
	a, b := c.Nodes[0], c.Nodes[1]
	primaries := pgtest.WatchPrimaries(t, a.Host, b.Host)
	var acks []pgtest.Ack

	postmasters := func() (started string) {
		for _, n := range c.Nodes {
			at, err := pgtest.SQL(labtest.Context(t), n, "SELECT pg_postmaster_start_time()")
			labtest.Must(t, err)
			started += at + " "
		}
		return started
	}
	// upgrade lasts until the host's next boot.
	upgrade := func(hosts ...*lab.Host) {
		writers := c.App().Write(t, 2, 15*time.Millisecond)
		writers.Await(t)
		before, began := postmasters(), time.Now()
		for _, h := range hosts {
			daemon := daemonOf(c.Cluster, h)
			_, err := h.Run(labtest.Context(t), "sh", "-c", `mount --bind "$1/$2" "$(command -v "$2")"`, "sh", next, daemon)
			labtest.Must(t, err)
			if h == c.Witness {
				labtest.Must(t, h.Restart(daemon))
			} else {
				h.Process(daemon).Signal(syscall.SIGHUP)
			}
			awaitNextRelease(t, c.Cluster, h)
			time.Sleep(tolerance * 3 / 2) // for any lease that is no longer renewed to run out
			c.AwaitRedundant(t)
		}
		writers.Await(t)
		writers.Stop()
		if after := postmasters(); after != before {
			t.Errorf("the servers ran since %s, and now since %s", before, after)
		}
		if failed := writers.Failures(); len(failed) > 0 {
			t.Errorf("sessions were dropped: %v", failed)
		}
		for _, n := range c.Nodes {
			if _, fenced := n.BMC.PoweredOff(began); fenced {
				t.Errorf("%s was fenced", n.Name)
			}
		}
		acks = append(acks, writers.Acks()...)
	}

	upgrade(c.Witness, a.Host)
	c.App().Outage(t, a.Crash)
	if primary := c.AwaitRedundant(t); primary != b {
		t.Fatalf("the primary is on %s", primary.Name)
	}
	upgrade(a.Host, b.Host)
	c.App().ExpectAll(t, acks)
	labtest.Must(t, errors.Join(primaries.OneAtATime(), c.Lab.OneHolder(c.Address.Addr())))
}

// awaitNextRelease waits until every node's status shows that h runs it.
func awaitNextRelease(t *testing.T, c *cluster.Cluster, h *lab.Host) {
	t.Helper()
	for _, n := range c.Nodes {
		if _, err := c.Await(labtest.Context(t), n, func(s cluster.Status) bool { return s.Members[h.Name].Version == nextRelease }); err != nil {
			t.Fatalf("the upgrade of %s does not show: %v", h.Name, err)
		}
	}
}
