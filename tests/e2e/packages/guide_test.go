//go:build interop

package packages

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/debroot/debtest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestInteropTheInstallGuideGivesAClusterThatLasts(t *testing.T) {
	s := newSite(t)
	a := s.machines["a"]
	a.Await(s.quote(guide, "picket status") + " && " + s.quote(guide, "picket doctor"))
	expectAll(t, a.Sh(s.quote(guide, "journalctl -u picketd")), "started node=a")
	expectAll(t, a.Sh(s.quote(guide, "picket init --help")), "redfish", "--postgres")
	for _, m := range s.machines {
		m.Expect("find /etc/picket /var/lib/picket* -type f -perm /077 ! -name picket.toml", "")
	}

	t.Log("a crash is a fenced failover")
	active, standby, before := s.roles()
	active.Hardware.Crash()
	s.expectMoved(standby, before)
	off, fenced := active.BMC.PoweredOff(before.At)
	if holds := s.lab.Holds(serviceAddress); !fenced || !holds[len(holds)-1].From.After(off) {
		t.Fatalf("the address was on %v, and the BMC recorded %+v", holds, active.BMC.Commands())
	}
	labtest.Must(t, active.AwaitBoot(debtest.Context(t)))
	s.awaitHealthy()

	// Unlike a unit, a process lives in the daemon's control group.
	a.Sh(`printf '[service.job]\nwith = ["web"]\n[[service.job.resource]]\nkind = "process"\ncommand = ["sleep", "infinity"]\n' >>/etc/picket/picket.toml
		picket apply --yes /etc/picket/picket.toml`)
	standby.Await("pgrep -fx 'sleep infinity'")
	s.awaitHealthy()

	t.Log("an upgrade moves nothing")
	s.expectNoGap(func(*debtest.Host) {
		pids := map[string]string{}
		for name, unit := range units {
			pids[name] = mainPID(s.machines[name], unit)
		}
		s.follow("Upgrade", "/srv/newer", func(m *debtest.Host) {
			awaitReplaced(t, m, units[m.Hardware.Name], pids[m.Hardware.Name])
			s.awaitHealthy()
		})
	})
	var status cluster.Status
	labtest.Must(t, json.Unmarshal([]byte(a.Sh(s.quote(guide, "picket status --json"))), &status))
	for name := range units {
		expectAll(t, status.Members[name].Version, newerVersion)
	}

	t.Log("the new programs feed systemd's watchdog")
	const fed = "systemctl show --value --property WatchdogTimestampMonotonic "
	last := map[string]string{}
	for name, unit := range units {
		last[name] = s.machines[name].Sh(fed + unit)
	}
	for name, unit := range units {
		s.machines[name].Await(fmt.Sprintf("(($(%s) > %s))", fed+unit, last[name]))
		s.machines[name].Expect("systemctl show --value --property NRestarts "+unit, "0")
	}

	t.Log("an edit of the unit and a kill move nothing")
	s.expectNoGap(func(active *debtest.Host) {
		active.Sh(`printf '[Service]\nWatchdogSec=2min\n' >override
			EDITOR='cp override' script -qec '` + s.quote(guide, "systemctl edit picketd") + `' /dev/null </dev/null`)
		active.Sh(s.quote(guide, "systemctl kill") + " " + s.quote(guide, "--kill-whom=main") + " --signal=KILL picketd")
		active.Await("systemctl show --value --property NRestarts picketd | grep -x 1")
		active.Await("systemctl show --value --property WatchdogUSec picketd | grep -x 2min")
	})

	t.Log("a reboot hands over")
	s.expectHandOver(func(active *debtest.Host) { labtest.Must(t, active.Reboot(debtest.Context(t))) })
	s.awaitHealthy()

	t.Log("a restart hands over")
	s.expectHandOver(func(active *debtest.Host) { active.Sh(s.quote(guide, "systemctl restart picketd")) })
	s.awaitHealthy()

	t.Log("a stop hands over")
	active, _, _ = s.roles()
	s.expectHandOver(func(*debtest.Host) { active.Sh(s.quote(guide, "systemctl stop picketd")) })
	active.Sh("systemctl start picketd")
	s.awaitHealthy()

	t.Log("a removal hands over, and the node can come back")
	if active, _, before := s.roles(); active != a {
		a.Sh("picket move --yes web a")
		s.expectMoved(a, before)
		s.awaitHealthy()
	}
	s.expectHandOver(func(*debtest.Host) { s.follow("Remove", "/", func(*debtest.Host) {}) })
	a.Sh("apt-get install /srv/newer/picket_*.deb; systemctl enable --now picketd")
	s.awaitHealthy()

	labtest.Must(t, s.lab.OneHolder(serviceAddress))
	for title := range s.unread {
		t.Errorf("the commands under %q in the guide were not run", title)
	}
}
