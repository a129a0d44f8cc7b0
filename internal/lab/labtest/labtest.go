// Package labtest ties labs to tests: it builds the programs, turns errors into
// failures, cleans up, and prints every host's log when a test fails.
package labtest

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/nstest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// Main is the body of TestMain for a package that uses labs.
func Main(m *testing.M) {
	lab.Init()
	// Labs mostly wait, so more of them than cores can run at once. A -parallel
	// on the command line is parsed later, and wins.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	nstest.Main(m)
}

// Context bounds one wait. It is long enough that only a fault outlasts it.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// New returns a lab that ends with the test.
func New(t testing.TB, opts lab.Options) *lab.Lab {
	t.Helper()
	l, err := lab.New(opts)
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			l.DumpLogs(t.Output())
		}
		if err := l.Close(); err != nil {
			t.Errorf("the lab failed: %v", err)
		}
	})
	return l
}

// AddHost is Lab.AddHost for a test.
func AddHost(t testing.TB, l *lab.Lab, spec lab.HostSpec) *lab.Host {
	t.Helper()
	h, err := l.AddHost(spec)
	Must(t, err)
	return h
}

// NewCluster returns a cluster, not yet started, in a new lab that has
// Picket's programs as well as those in labOpts.
func NewCluster(t testing.TB, labOpts lab.Options, opts cluster.Options) *cluster.Cluster {
	t.Helper()
	labOpts.Programs = append(Build(t, cluster.Command, cluster.Daemon, cluster.WitnessDaemon), labOpts.Programs...)
	l := New(t, labOpts)
	c, err := cluster.New(Context(t), l, opts)
	Must(t, err)
	return c
}

var built = struct {
	sync.Mutex
	results map[string]error
}{results: map[string]error{}}

// Build compiles programs of the cmd directory, each once in a run and all into
// one directory, and returns their paths.
func Build(t testing.TB, names ...string) (paths []string) {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	for _, name := range names {
		path := filepath.Join(sandbox.Scratch, "bin", name)
		if _, done := built.results[name]; !done {
			cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/"+name)
			cmd.Dir, cmd.Env = repo.Path(t), append(os.Environ(), "CGO_ENABLED=0")
			cmd.Stderr = t.Output()
			built.results[name] = cmd.Run()
		}
		if err := built.results[name]; err != nil {
			t.Fatalf("build %s: %v", name, err)
		}
		paths = append(paths, path)
	}
	return paths
}
