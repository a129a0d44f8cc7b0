//go:build interop

package packages

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/debroot/debtest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

const guide = "docs/install.md"

var serviceAddress = netip.MustParseAddr("192.0.2.100")

var units = map[string]string{"a": "picketd", "b": "picketd", "w": "picket-witness"}

// site is the cluster that the install guide sets up, and a client.
type site struct {
	*testing.T
	lab      *lab.Lab
	machines map[string]*debtest.Host
	probe    *lab.Probe
	unread   map[string]string // the guide's sections that have not been followed
}

// newSite follows the guide as far as a healthy cluster of the older release.
func newSite(t *testing.T) *site {
	s := &site{T: t, lab: labtest.New(t, lab.Options{}), unread: map[string]string{}}
	for section := range strings.SplitSeq(repo.Read(t, guide), "\n## ") {
		if title, text, _ := strings.Cut(section, "\n"); strings.Contains(text, "```") {
			s.unread[title] = text
		}
	}
	s.machines = debtest.BootGuideHosts(t, s.lab, append(build(t).binds(), lab.EchoProgram+":/usr/local/bin/lab-echo")...)
	for _, name := range []string{"a", "b"} {
		s.machines[name].Sh(`printf '[Service]\nExecStart=/usr/local/bin/lab-echo\n' >/etc/systemd/system/app.service`)
	}
	client := labtest.AddHost(t, s.lab, lab.HostSpec{Name: "client", Networks: []lab.Network{lab.LAN}})
	_, err := client.Run(labtest.Context(t), "ip", "address", "add", "192.0.2.50/24", "dev", lab.LAN.String())
	labtest.Must(t, err)
	s.probe, err = client.Probe(serviceAddress, 10*time.Millisecond)
	labtest.Must(t, err)
	s.follow("A first cluster", "/srv/older", func(*debtest.Host) {})
	s.awaitHealthy()
	return s
}

// follow runs the commands of one section of the guide in dir, on the hosts that
// they name, and calls after for each.
func (s *site) follow(title, dir string, after func(*debtest.Host)) {
	s.Helper()
	for _, step := range debtest.Steps(s.T, s.unread[title]) {
		s.machines[step.Host].Sh("cd " + dir + "\n" + step.Script)
		after(s.machines[step.Host])
	}
	delete(s.unread, title)
}

// quote returns a command that the page must give in its running text.
func (s *site) quote(page, command string) string {
	s.Helper()
	if !strings.Contains(repo.Read(s.T, page), "`"+command+"`") {
		s.Errorf("%s no longer gives `%s`", page, command)
	}
	return command
}

func (s *site) awaitHealthy() {
	s.Helper()
	s.machines["a"].AwaitHealthy()
	s.machines["b"].AwaitHealthy()
}

// roles returns the node that answers the client, and the other.
func (s *site) roles() (active, standby *debtest.Host, answer lab.Answer) {
	s.Helper()
	answer, err := s.probe.Await(labtest.Context(s.T))
	labtest.Must(s.T, err)
	return s.machines[answer.Host], s.machines[map[string]string{"a": "b", "b": "a"}[answer.Host]], answer
}

func (s *site) powerCommands() int {
	return len(s.machines["a"].BMC.Commands()) + len(s.machines["b"].BMC.Commands())
}

// expectMoved waits until the node serves, under a later grant.
func (s *site) expectMoved(to *debtest.Host, before lab.Answer) {
	s.Helper()
	after, err := s.probe.Await(labtest.Context(s.T), to.Hardware)
	labtest.Must(s.T, err)
	if after.Token <= before.Token {
		s.Errorf("the token went from %d to %d", before.Token, after.Token)
	}
}

// expectNoGap checks that disturb costs the client nothing, and restarts nothing.
func (s *site) expectNoGap(disturb func(active *debtest.Host)) {
	s.Helper()
	const processes = "pgrep -f 'lab-ech[o]|^sleep infinity'"
	active, _, first := s.roles()
	pids, commands := active.Sh(processes), s.powerCommands()
	disturb(active)
	s.awaitHealthy()
	time.Sleep(4 * time.Second) // beyond the tolerance: time to do something wrong
	s.roles()
	if answers := s.probe.Since(first.At); len(answers.Servers()) != 1 || answers.Lost() > 0 || s.powerCommands() != commands {
		s.Errorf("the client lost %d questions and was answered by %+v; the BMCs got %d commands", answers.Lost(), answers.Servers(), s.powerCommands()-commands)
	}
	active.Expect(processes, pids)
}

// expectHandOver checks that leave moves the service with no accusation and no fence.
func (s *site) expectHandOver(leave func(active *debtest.Host)) {
	s.Helper()
	const verdicts = "picket history --json | grep -c '\"verdict\"' || true"
	active, standby, before := s.roles()
	commands, earlier := s.powerCommands(), standby.Sh(verdicts)
	leave(active)
	s.expectMoved(standby, before)
	standby.Expect(verdicts, earlier)
	if s.powerCommands() != commands {
		s.Errorf("a node was fenced: %+v, %+v", active.BMC.Commands(), standby.BMC.Commands())
	}
}
