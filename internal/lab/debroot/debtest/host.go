// Package debtest gives a test Debian hosts in a lab, and runs scripts on them:
// its own, and those of the manual.
package debtest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/debroot"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// Main is labtest.Main for a package that boots Debian. While there is still a
// route out, it fetches the root and calls download, if not nil, with its path.
func Main(m *testing.M, download func(root string) error) {
	lab.Init()
	if !sandbox.Inside() {
		root, err := debroot.Ensure(context.Background())
		if err == nil && download != nil {
			err = download(root)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	labtest.Main(m)
}

// Context bounds a boot or an installation, which take long on a busy machine.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Host is a Debian host whose failures are the test's.
type Host struct {
	*debroot.Host
	BMC *bmc.BMC // nil until AttachBMC

	t   testing.TB
	lab *lab.Lab
}

// Boot adds a clean host to the lab. If the test fails, its journal is printed.
func Boot(t testing.TB, l *lab.Lab, name string, binds ...string) *Host {
	t.Helper()
	host, err := debroot.AddHost(Context(t), l, name, binds...)
	labtest.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := host.Run(context.Background(), "journalctl", "--merge", "--lines=150", "--output=short-precise", "--unit=picket*", "--unit=app")
			t.Logf("the journal of %s:\n%s", name, journal)
		}
	})
	return &Host{Host: host, t: t, lab: l}
}

// AttachBMC gives the host OpenIPMI's simulator.
func (h *Host) AttachBMC() {
	h.t.Helper()
	var err error
	h.BMC, err = bmc.Attach(labtest.Context(h.t), h.lab, h.Hardware, bmc.Simulator)
	labtest.Must(h.t, err)
}

func (h *Host) try(script string) (string, error) {
	cmd := h.Command(Context(h.t), "bash", "-eo", "pipefail", "-c", "cd\n"+script)
	cmd.Stdin = strings.NewReader(bmc.Password + "\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("on %s: %s: %w\n%s", h.Hardware.Name, script, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

// Sh runs a script that must succeed, in bash, as root and at home, and returns
// all that it printed. Whatever asks for a password is given the BMCs'.
func (h *Host) Sh(script string) string {
	h.t.Helper()
	out, err := h.try(script)
	labtest.Must(h.t, err)
	return out
}

// Expect is Sh for a script that must print exactly want.
func (h *Host) Expect(script, want string) {
	h.t.Helper()
	if got := h.Sh(script); got != want {
		h.t.Errorf("on %s: %s printed %q, not %q", h.Hardware.Name, script, got, want)
	}
}

// Await repeats a script until it succeeds.
func (h *Host) Await(script string) {
	h.t.Helper()
	labtest.Must(h.t, h.lab.Wait(labtest.Context(h.t), func() error {
		_, err := h.try(script)
		return err
	}))
}

// AwaitHealthy waits until the host's daemon reports a healthy cluster.
func (h *Host) AwaitHealthy() {
	h.t.Helper()
	labtest.Must(h.t, h.lab.Wait(labtest.Context(h.t), func() error {
		var status cluster.Status
		out, _ := h.try("picket status --json 2>/dev/null") // its exit status reflects health too
		if json.Unmarshal([]byte(out), &status) != nil || !status.Healthy() {
			return fmt.Errorf("the status on %s is %s", h.Hardware.Name, out)
		}
		return nil
	}))
}
