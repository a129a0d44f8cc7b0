package debtest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
)

// prerequisites is what the guides take for granted. The network goes down at
// shutdown, as ifupdown's does. The roots share a host key, so it serves as
// everyone's key.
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
systemctl enable --now lan.service
mkdir -p .ssh
cp /etc/ssh/ssh_host_ed25519_key .ssh/id_ed25519
cp /etc/ssh/ssh_host_ed25519_key.pub .ssh/authorized_keys
echo "192.0.2.* $(cat .ssh/authorized_keys)" >.ssh/known_hosts`

// BootGuideHosts returns the hosts that the manual's guides describe: a, b and w
// at 192.0.2.1 to 3, with ssh among them, and the BMCs NAME-bmc.example.net.
func BootGuideHosts(t testing.TB, l *lab.Lab, binds ...string) map[string]*Host {
	t.Helper()
	hosts := map[string]*Host{}
	for i, name := range []string{"a", "b", "w"} {
		hosts[name] = Boot(t, l, name, binds...)
		hosts[name].Sh(fmt.Sprintf(prerequisites, i+1))
	}
	for _, name := range []string{"a", "b"} {
		hosts[name].AttachBMC()
		for _, h := range hosts {
			h.Sh(fmt.Sprintf("echo %s %s-bmc.example.net >>/etc/hosts", hosts[name].BMC.Addr(), name))
		}
	}
	return hosts
}

// Step is a block of a guide's commands, and one of the hosts that it is for.
type Step struct{ Host, Script string }

var commandBlock = regexp.MustCompile("(?s)```sh\n(# On ([a-z ]+)\n.*?)```")

// Steps returns the steps in a guide's text, in order. Each of its blocks must
// start with a line such as "# On a and b".
func Steps(t testing.TB, text string) (steps []Step) {
	t.Helper()
	blocks := commandBlock.FindAllStringSubmatch(text, -1)
	if len(blocks) == 0 || 2*len(blocks) != strings.Count(text, "```") {
		t.Fatalf("want blocks of commands that all start with `# On HOST` in:\n%s", text)
	}
	for _, block := range blocks {
		for host := range strings.SplitSeq(block[2], " and ") {
			steps = append(steps, Step{host, block[1]})
		}
	}
	return steps
}
