//go:build interop

package debroot_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/debroot"
)

func TestInteropMachinesShareOnlyTheirBinds(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	shared := t.TempDir()
	boot := func(options debroot.Options) *debroot.Machine {
		m, err := debroot.Boot(ctx, options)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := m.Close(); err != nil {
				t.Error(err)
			}
		})
		return m
	}
	expect := func(m *debroot.Machine, script, want string) {
		t.Helper()
		if got, err := m.Run(ctx, "sh", "-ec", script); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", script, got, err, want)
		}
	}
	a := boot(debroot.Options{Hostname: "a", Binds: []string{shared + ":/shared"}})
	expect(a, "uname -n | tee /etc/mine /shared/name; systemd-run -q --unit=nap sleep 600; ip address add 192.0.2.1/32 dev lo", "a")
	b := boot(debroot.Options{Hostname: "b", NetNS: filepath.Join(filepath.Dir(a.Path("/")), "ns", "net")})
	expect(b, "test ! -e /etc/mine; test ! -e /sys/fs/cgroup/system.slice/nap.service; uname -n", "b")
	expect(b, "ip address | grep -c 192.0.2.1", "1")
	for _, path := range []string{a.Path("/etc/mine"), filepath.Join(shared, "name")} {
		if text, err := os.ReadFile(path); string(text) != "a\n" {
			t.Errorf("%s: %q, %v", path, text, err)
		}
	}
	if err := b.Close(); err != nil {
		t.Error(err)
	}
	expect(a, "systemctl is-active nap", "active")
}
