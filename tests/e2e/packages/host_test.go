//go:build interop

package packages

import (
	"strconv"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/debroot/debtest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// Debian's rpm has an empty database, in which no dependency is met.
const rpm = "rpm --nodeps "

func TestInteropPackagesInstallUpgradeAndEraseTogether(t *testing.T) {
	for _, format := range []struct{ name, first, rest, upgrade, erase string }{
		{"deb", "dpkg -i picket_*.deb", "dpkg -i picket-[fw]*.deb", "dpkg -i ./*.deb", "dpkg --purge"},
		{"rpm", rpm + "-i picket-[0-9]*.rpm", rpm + "-i picket-[fw]*.rpm", rpm + "-U ./*.rpm", rpm + "-e"},
	} {
		t.Run(format.name, func(t *testing.T) {
			m := debtest.Boot(t, labtest.New(t, lab.Options{}), "a", build(t).binds()...)
			expectAll(t, m.Sh("cd /srv/older; "+format.first), "picket init", "systemctl enable --now picketd")
			expectDemo(t, m.Sh("cd /; picket demo"))
			expectAll(t, m.Sh("cd /srv/older; "+format.rest), "picket witness-config", "systemctl enable --now picket-witness")
			m.Expect("picket version; fence_picket_ipmi --version", "picket "+olderVersion+"\n"+olderVersion)
			m.Expect("systemd-analyze verify --man=no picketd.service picket-witness.service", "")

			const both = " picketd picket-witness"
			m.Expect("systemctl is-enabled"+both+" || true", "disabled\ndisabled")
			m.Expect("systemctl start"+both+"; systemctl is-active"+both+" || true", "inactive\ninactive")

			// Two members of a cluster that never forms, which is enough to run.
			m.Sh(`picket init --name one --node a=127.0.0.1 --node b=127.0.0.2 --witness w=127.0.0.3 --fence a=ipmi:127.0.0.4 --fence b=ipmi:127.0.0.5
				picket witness-config w | install -o picket-witness -m 400 /dev/stdin /etc/picket/witness/one.toml
				systemctl enable --now` + both)
			daemon, witness := mainPID(m, "picketd"), mainPID(m, "picket-witness")
			expectSandboxed(t, m, witness)

			if out := m.Sh("cd /srv/newer; " + format.upgrade); strings.Contains(out, "Next:") {
				t.Errorf("an upgrade gave advice for a first installation:\n%s", out)
			}
			awaitReplaced(t, m, "picketd", daemon)
			awaitReplaced(t, m, "picket-witness", witness)
			m.Expect("systemctl is-enabled"+both, "enabled\nenabled")

			const kept = "stat -c '%U %a %n' /etc/picket/{picket.toml,cluster.key,witness/one.toml} /var/lib/{picket,picket-witness/one}/ledger.db"
			before := m.Sh(kept)
			m.Sh(format.erase + " picket picket-witness picket-fence-agents")
			m.Expect(kept, before)
			m.Expect("pgrep -l picket || true; find /usr /etc/systemd -name '*picket*'", "")
		})
	}
}

func expectSandboxed(t *testing.T, m *debtest.Host, pid string) {
	t.Helper()
	m.Expect("ps -o user:32= "+pid, "picket-witness")
	expectAll(t, m.Sh("cat /proc/"+pid+"/status"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	// systemd's own rating, from 0 to 100.
	const exposure = 20
	m.Sh("systemd-analyze security --threshold=" + strconv.Itoa(exposure) + " picket-witness.service")
}

func mainPID(m *debtest.Host, unit string) string {
	return m.Sh("systemctl show --value --property MainPID " + unit)
}

// awaitReplaced waits until the unit's process runs the newer release, and is ready.
func awaitReplaced(t *testing.T, m *debtest.Host, unit, pid string) {
	t.Helper()
	m.Await("/proc/" + pid + "/exe --version | grep -F " + newerVersion + "; systemctl is-active " + unit + " | grep -x active")
	if now := mainPID(m, unit); now != pid {
		t.Errorf("%s on %s was process %s, and is now %s", unit, m.Hardware.Name, pid, now)
	}
}
