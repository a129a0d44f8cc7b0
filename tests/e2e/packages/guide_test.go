//go:build interop

package packages

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

var serviceAddress = netip.MustParseAddr("192.0.2.100")

var units = map[string]string{"a": "picketd", "b": "picketd", "w": "picket-witness"}

// site is the three hosts that the guide describes, and a client.
type site struct {
	*testing.T
	lab      *lab.Lab
	machines map[string]*machine
	probe    *lab.Probe
	unread   map[string]string // the guide's sections that have not been followed
}

// prerequisites is what the guide takes for granted. The network goes down at
// shutdown, as ifupdown's does. The roots share a host key, so it can be known.
const prerequisites = `
cat >/etc/systemd/system/lan.service <<END
[Unit]
Before=network.target
Wants=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip address add 192.0.2.%d/24 dev lan0
ExecStop=ip link set lan0 down
[Install]
WantedBy=multi-user.target
END
printf '[Service]\nExecStart=/usr/local/bin/lab-echo\n' >/etc/systemd/system/app.service
systemctl enable --now lan.service
mkdir -p /root/.ssh
cp /etc/ssh/ssh_host_ed25519_key /root/.ssh/id_ed25519
cp /etc/ssh/ssh_host_ed25519_key.pub /root/.ssh/authorized_keys
echo "192.0.2.* $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/root/.ssh/known_hosts`

func newSite(t *testing.T) *site {
	s := &site{T: t, lab: labtest.New(t, lab.Options{}), machines: map[string]*machine{}, unread: map[string]string{}}
	guide, err := os.ReadFile(repo.Path(t, "docs/install.md"))
	labtest.Must(t, err)
	for section := range strings.SplitSeq(string(guide), "\n## ") {
		if title, text, _ := strings.Cut(section, "\n"); strings.Contains(text, "```") {
			s.unread[title] = text
		}
	}
	var names string
	for i, name := range []string{"a", "b", "w"} {
		m := boot(t, s.lab, name)
		s.machines[name] = m
		m.sh(fmt.Sprintf(prerequisites, i+1))
		if name != "w" {
			m.bmc, err = bmc.Attach(labtest.Context(t), s.lab, m.Hardware, bmc.Simulator)
			labtest.Must(t, err)
			names += fmt.Sprintf("%s %s-bmc.example.net\n", m.bmc.Addr(), name)
		}
	}
	for _, m := range s.machines {
		m.sh("echo '" + names + "' >>/etc/hosts")
	}
	client := labtest.AddHost(t, s.lab, lab.HostSpec{Name: "client", Networks: []lab.Network{lab.LAN}})
	_, err = client.Run(labtest.Context(t), "ip", "address", "add", "192.0.2.50/24", "dev", lab.LAN.String())
	labtest.Must(t, err)
	s.probe, err = client.Probe(serviceAddress, 10*time.Millisecond)
	labtest.Must(t, err)
	return s
}

var commandBlock = regexp.MustCompile("(?s)```sh\n(# On ([a-z ]+)\n.*?)```")

// follow runs the commands of one section of the guide in dir, on the hosts that
// they name, and calls after for each.
func (s *site) follow(title, dir string, after func(*machine)) {
	s.Helper()
	blocks := commandBlock.FindAllStringSubmatch(s.unread[title], -1)
	if len(blocks) == 0 || 2*len(blocks) != strings.Count(s.unread[title], "```") {
		s.Fatalf("the guide needs a section %q, whose every block starts with `# On HOST`", title)
	}
	delete(s.unread, title)
	for _, block := range blocks {
		for name := range strings.SplitSeq(block[2], " and ") {
			s.machines[name].sh("cd " + dir + "\n" + block[1])
			after(s.machines[name])
		}
	}
}

func (s *site) awaitHealthy() {
	s.Helper()
	for _, name := range []string{"a", "b"} {
		labtest.Must(s.T, s.lab.Wait(labtest.Context(s.T), func() error {
			var status cluster.Status
			out, _ := s.machines[name].try("picket status --json 2>/dev/null") // its exit status reflects health too
			if json.Unmarshal([]byte(out), &status) != nil || !status.Healthy() {
				return fmt.Errorf("the status on %s is %s", name, out)
			}
			return nil
		}))
	}
}

// roles returns the node that answers the client, and the other.
func (s *site) roles() (active, standby *machine, answer lab.Answer) {
	s.Helper()
	answer, err := s.probe.Await(labtest.Context(s.T))
	labtest.Must(s.T, err)
	return s.machines[answer.Host], s.machines[map[string]string{"a": "b", "b": "a"}[answer.Host]], answer
}

func (s *site) powerCommands() int {
	return len(s.machines["a"].bmc.Commands()) + len(s.machines["b"].bmc.Commands())
}

// expectMoved waits until the node serves, under a later grant.
func (s *site) expectMoved(to *machine, before lab.Answer) {
	s.Helper()
	after, err := s.probe.Await(labtest.Context(s.T), to.Hardware)
	labtest.Must(s.T, err)
	if after.Token <= before.Token {
		s.Errorf("the token went from %d to %d", before.Token, after.Token)
	}
}

// expectNoGap checks that disturb costs the client nothing, and restarts nothing.
func (s *site) expectNoGap(disturb func(active *machine)) {
	s.Helper()
	const processes = "pgrep -x lab-echo; pgrep -fx 'sleep infinity'"
	active, _, first := s.roles()
	pids, commands := active.sh(processes), s.powerCommands()
	disturb(active)
	s.awaitHealthy()
	time.Sleep(4 * time.Second) // beyond the tolerance: time to do something wrong
	s.roles()
	if answers := s.probe.Since(first.At); len(answers.Servers()) != 1 || answers.Lost() > 0 || s.powerCommands() != commands {
		s.Errorf("the client lost %d questions and was answered by %+v; the BMCs got %d commands", answers.Lost(), answers.Servers(), s.powerCommands()-commands)
	}
	active.expect(processes, pids)
}

// expectHandOver checks that leave moves the service with no accusation and no fence.
func (s *site) expectHandOver(leave func(active *machine)) {
	s.Helper()
	const verdicts = "picket history --json | grep -c '\"verdict\"' || true"
	active, standby, before := s.roles()
	commands, earlier := s.powerCommands(), standby.sh(verdicts)
	leave(active)
	s.expectMoved(standby, before)
	standby.expect(verdicts, earlier)
	if s.powerCommands() != commands {
		s.Errorf("a node was fenced: %+v, %+v", active.bmc.Commands(), standby.bmc.Commands())
	}
}

func TestInteropTheInstallGuideGivesAClusterThatLasts(t *testing.T) {
	s := newSite(t)
	a := s.machines["a"]
	s.follow("A first cluster", "/srv/older", func(*machine) {})
	s.awaitHealthy()
	a.await("picket status && picket doctor")
	for _, m := range s.machines {
		m.expect("find /etc/picket /var/lib/picket* -type f -perm /077 ! -name picket.toml", "")
	}

	t.Log("a crash is a fenced failover")
	active, standby, before := s.roles()
	active.Hardware.Crash()
	s.expectMoved(standby, before)
	off, fenced := active.bmc.PoweredOff(before.At)
	if holds := s.lab.Holds(serviceAddress); !fenced || !holds[len(holds)-1].From.After(off) {
		t.Fatalf("the address was on %v, and the BMC recorded %+v", holds, active.bmc.Commands())
	}
	labtest.Must(t, active.AwaitBoot(patient(t)))
	s.awaitHealthy()

	// Unlike a unit, a process lives in the daemon's control group.
	a.sh(`printf '[service.job]\nwith = ["web"]\n[[service.job.resource]]\nkind = "process"\ncommand = ["sleep", "infinity"]\n' >>/etc/picket/picket.toml
		picket apply --yes /etc/picket/picket.toml`)
	standby.await("pgrep -fx 'sleep infinity'")
	s.awaitHealthy()

	t.Log("an upgrade moves nothing")
	s.expectNoGap(func(*machine) {
		pids := map[string]string{}
		for name, unit := range units {
			pids[name] = s.machines[name].mainPID(unit)
		}
		s.follow("Upgrade", "/srv/newer", func(m *machine) {
			m.awaitReplaced(units[m.Hardware.Name], pids[m.Hardware.Name])
			s.awaitHealthy()
		})
	})

	t.Log("the new programs feed systemd's watchdog")
	const fed = "systemctl show --value --property WatchdogTimestampMonotonic "
	last := map[string]string{}
	for name, unit := range units {
		last[name] = s.machines[name].sh(fed + unit)
	}
	for name, unit := range units {
		s.machines[name].await(fmt.Sprintf("(($(%s) > %s))", fed+unit, last[name]))
		s.machines[name].expect("systemctl show --value --property NRestarts "+unit, "0")
	}

	t.Log("kill -9 moves nothing")
	s.expectNoGap(func(active *machine) {
		active.sh("kill -9 " + active.mainPID("picketd"))
		active.await("systemctl show --value --property NRestarts picketd | grep -x 1")
	})

	t.Log("a reboot hands over")
	s.expectHandOver(func(active *machine) { labtest.Must(t, active.Reboot(patient(t))) })
	s.awaitHealthy()

	t.Log("a restart hands over")
	s.expectHandOver(func(active *machine) { active.sh("systemctl restart picketd") })
	s.awaitHealthy()

	t.Log("a removal hands over, and the node can come back")
	if active, _, before := s.roles(); active != a {
		a.sh("picket move --yes web a")
		s.expectMoved(a, before)
		s.awaitHealthy()
	}
	s.expectHandOver(func(*machine) { s.follow("Remove", "/", func(*machine) {}) })
	a.sh("apt-get install /srv/newer/picket_*.deb; systemctl enable --now picketd")
	s.awaitHealthy()

	labtest.Must(t, s.lab.OneHolder(serviceAddress))
	for title := range s.unread {
		t.Errorf("the commands under %q in the guide were not run", title)
	}
}
