//go:build interop

package packages

import (
	"strconv"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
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
			m := boot(t, labtest.New(t, lab.Options{}), "a")
			expectAll(t, m.sh("cd /srv/older; "+format.first), "picket init", "systemctl enable --now picketd")
			expectDemo(t, m.sh("cd /; picket demo"))
			expectAll(t, m.sh("cd /srv/older; "+format.rest), "picket witness-config", "systemctl enable --now picket-witness")
			m.expect("picket version; fence_picket_ipmi --version", "picket "+olderVersion+"\n"+olderVersion)
			m.expect("systemd-analyze verify --man=no picketd.service picket-witness.service", "")

			const both = " picketd picket-witness"
			m.expect("systemctl is-enabled"+both+" || true", "disabled\ndisabled")
			m.expect("systemctl start"+both+"; systemctl is-active"+both+" || true", "inactive\ninactive")

			// Two members of a cluster that never forms, which is enough to run.
			m.sh(`picket init --name one --node a=127.0.0.1 --node b=127.0.0.2 --witness w=127.0.0.3 --fence a=ipmi:127.0.0.4 --fence b=ipmi:127.0.0.5
				picket witness-config w | install -o picket-witness -m 400 /dev/stdin /etc/picket/witness/one.toml
				systemctl enable --now` + both)
			daemon, witness := m.mainPID("picketd"), m.mainPID("picket-witness")
			m.expectSandboxed(witness)

			if out := m.sh("cd /srv/newer; " + format.upgrade); strings.Contains(out, "Next:") {
				t.Errorf("an upgrade gave advice for a first installation:\n%s", out)
			}
			m.awaitReplaced("picketd", daemon)
			m.awaitReplaced("picket-witness", witness)
			m.expect("systemctl is-enabled"+both, "enabled\nenabled")

			const kept = "stat -c '%U %a %n' /etc/picket/{picket.toml,cluster.key,witness/one.toml} /var/lib/{picket,picket-witness/one}/ledger.db"
			before := m.sh(kept)
			m.sh(format.erase + " picket picket-witness picket-fence-agents")
			m.expect(kept, before)
			m.expect("pgrep -l picket || true; find /usr /etc/systemd -name '*picket*'", "")
		})
	}
}

func (m *machine) expectSandboxed(pid string) {
	m.t.Helper()
	m.expect("ps -o user:32= "+pid, "picket-witness")
	expectAll(m.t, m.sh("cat /proc/"+pid+"/status"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	// systemd's own rating, from 0 to 100.
	const exposure = 20
	m.sh("systemd-analyze security --threshold=" + strconv.Itoa(exposure) + " picket-witness.service")
}
