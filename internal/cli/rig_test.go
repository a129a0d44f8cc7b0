package cli_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/cli"
)

type faults = apitest.Faults

// rig runs commands against the daemon of node b, beside node a and witness w.
type rig struct {
	*testing.T
	*apitest.Cluster
	stop  func()
	stdin io.Reader // for the next command
}

var web = apitest.Process("web", `prefer = ["a"]`)

func start(t *testing.T, services string) *rig {
	t.Parallel()
	r := &rig{T: t, Cluster: apitest.New(t, []string{"a", "b"}, services)}
	r.stop = r.Serve()
	return r
}

// run runs a command line, in which $DIR is the cluster's directory.
func (r *rig) run(line string) (code int, output string) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	in := r.stdin
	if r.stdin = nil; in == nil {
		in = strings.NewReader("")
	}
	code = cli.Run(ctx, strings.Fields("--socket "+r.Socket+" "+strings.ReplaceAll(line, "$DIR", r.Dir)), in, &out, &out)
	r.Logf("$ picket %s\n%s", line, &out)
	return code, out.String()
}

// picket is run with a check of the exit code, and that the output has each of the texts.
func (r *rig) picket(line string, code int, texts ...string) string {
	r.Helper()
	got, out := r.run(line)
	if got != code {
		r.Fatalf("picket %s: exit code %d, want %d", line, got, code)
	}
	for _, text := range texts {
		if !strings.Contains(out, text) {
			r.Errorf("picket %s: the output lacks %q", line, text)
		}
	}
	return out
}

// refused is picket for a command that must fail and order nothing.
func (r *rig) refused(line string, texts ...string) {
	r.Helper()
	before := r.View().State.Orders
	if r.picket(line, 1, texts...); r.View().State.Orders != before {
		r.Errorf("picket %s gave an order", line)
	}
}

func (r *rig) expectOn(service, node string) {
	r.Helper()
	if hold := r.View().State.Service(service).Hold; hold.Node != node || hold.Running != (node != "") {
		r.Errorf("%s is held as %+v, want on %q", service, hold, node)
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// edit saves the configuration in force as $DIR/next, with a replacement and an addition.
func (r *rig) edit(from, to, more string) {
	r.must(os.WriteFile(r.Dir+"/next", []byte(strings.ReplaceAll(r.View().State.Config.Document, from, to)+more), 0o644))
}

// onRead answers yes to a question, after something else has happened.
type onRead func()

func (f onRead) Read(p []byte) (int, error) {
	f()
	return copy(p, "yes\n"), nil
}
