//go:build interop

package packages

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/debroot"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// machine is a clean Debian host. The two releases are in /srv/older and /srv/newer.
type machine struct {
	*debroot.Host
	t   *testing.T
	lab *lab.Lab
	bmc *bmc.BMC
}

func boot(t *testing.T, l *lab.Lab, name string) *machine {
	t.Helper()
	r := build(t)
	host, err := debroot.AddHost(patient(t), l, name, r.older+":/srv/older", r.newer+":/srv/newer", lab.EchoProgram+":/usr/local/bin/lab-echo")
	labtest.Must(t, err)
	m := &machine{Host: host, t: t, lab: l}
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := m.Run(context.Background(), "journalctl", "--merge", "--lines=150", "--output=short-precise", "--unit=picket*", "--unit=app")
			t.Logf("the journal of %s:\n%s", name, journal)
		}
	})
	return m
}

// try runs a script as root. Whatever asks for a password is given the BMCs'.
func (m *machine) try(script string) (string, error) {
	cmd := m.Command(patient(m.t), "bash", "-eo", "pipefail", "-c", script)
	cmd.Stdin = strings.NewReader(bmc.Password + "\n")
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (m *machine) sh(script string) string {
	m.t.Helper()
	out, err := m.try(script)
	if err != nil {
		m.t.Fatalf("on %s: %s: %v\n%s", m.Hardware.Name, script, err, out)
	}
	return out
}

func (m *machine) expect(script, want string) {
	m.t.Helper()
	if got := m.sh(script); got != want {
		m.t.Errorf("on %s: %s printed %q, not %q", m.Hardware.Name, script, got, want)
	}
}

// await repeats a script until it succeeds.
func (m *machine) await(script string) {
	m.t.Helper()
	var out string
	err := m.lab.Wait(labtest.Context(m.t), func() (err error) {
		out, err = m.try(script)
		return err
	})
	if err != nil {
		m.t.Fatalf("on %s: %s: %v\n%s", m.Hardware.Name, script, err, out)
	}
}

func (m *machine) mainPID(unit string) string {
	m.t.Helper()
	return m.sh("systemctl show --value --property MainPID " + unit)
}

// awaitReplaced waits until the unit's process runs the newer release, and is ready.
func (m *machine) awaitReplaced(unit, pid string) {
	m.t.Helper()
	m.await("/proc/" + pid + "/exe --version | grep -F " + newerVersion + "; systemctl is-active " + unit + " | grep -x active")
	if now := m.mainPID(unit); now != pid {
		m.t.Errorf("%s on %s was process %s, and is now %s", unit, m.Hardware.Name, pid, now)
	}
}

// patient bounds a boot or an installation, which take long on a busy machine.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	return ctx
}
