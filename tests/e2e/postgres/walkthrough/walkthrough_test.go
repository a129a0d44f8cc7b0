//go:build interop

package walkthrough

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/debroot"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// downloads is where the packages are, in the repository.
const downloads = ".tools/walkthrough"

func TestMain(m *testing.M) {
	lab.Init()
	if !sandbox.Inside() {
		if err := download(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	labtest.Main(m)
}

func download() error {
	root, err := debroot.Ensure(context.Background())
	if err != nil {
		return err
	}
	dir, err := filepath.Abs("../../../../" + downloads)
	if err != nil {
		return err
	}
	if out, err := exec.Command("./download", dir, root).CombinedOutput(); err != nil {
		return fmt.Errorf("fetch the packages: %w\n%s", err, out)
	}
	return nil
}

// given is what the page takes for granted. The systems share a host key, so it
// serves as everyone's key.
const given = `
printf '[Unit]\nBefore=network.target\n[Service]\nType=oneshot\nExecStart=ip address add 192.0.2.%d/24 dev lan0\n' >/etc/systemd/system/lan.service
systemctl add-wants multi-user.target lan.service
systemctl start lan.service
mkdir -p .ssh
cp /etc/ssh/ssh_host_ed25519_key .ssh/id_ed25519
cp /etc/ssh/ssh_host_ed25519_key.pub .ssh/authorized_keys
echo "192.0.2.* $(cat .ssh/authorized_keys)" >.ssh/known_hosts
cp /srv/picket/*.deb .
echo 'deb [trusted=yes] file:/srv/debian ./' >/etc/apt/sources.list
apt-get update`

// awaitOrder shows that the client has kept ordering through all that came before.
const awaitOrder = `
before=$(wc -l <acknowledged)
until (($(wc -l <acknowledged) > before + 1)); do sleep 0.1; done`

var (
	commandBlock = regexp.MustCompile("(?s)```sh\n(# On ([a-z ]+)\n.*?)```")
	tally        = regexp.MustCompile(`^[1-9]\d* acknowledged, 0 lost$`)
)

// sh runs a script as root, at home. Whatever asks for a password is given the BMCs'.
func sh(t *testing.T, h *debroot.Host, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute) // packages unpack slowly on a busy machine
	defer cancel()
	cmd := h.Command(ctx, "bash", "-eo", "pipefail", "-c", "cd\n"+script)
	cmd.Stdin = strings.NewReader(bmc.Password + "\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		journal, _ := h.Run(t.Context(), "journalctl", "--merge", "--lines=100", "--unit=picket*")
		t.Fatalf("on %s: %s: %v\n%s\n%s", h.Hardware.Name, script, err, out, journal)
	}
	return strings.TrimSpace(string(out))
}

func TestInteropTheWalkThroughFailsOverAndLosesNothing(t *testing.T) {
	page, err := os.ReadFile(repo.Path(t, "docs/postgres-walkthrough.md"))
	labtest.Must(t, err)
	blocks := commandBlock.FindAllStringSubmatch(string(page), -1)
	if 2*len(blocks) != strings.Count(string(page), "```") {
		t.Fatal("every block of the page must start with `# On HOST`")
	}

	l := labtest.New(t, lab.Options{})
	hosts, bmcs := map[string]*debroot.Host{}, map[string]*bmc.BMC{}
	for i, name := range []string{"a", "b", "w"} {
		hosts[name], err = debroot.AddHost(labtest.Context(t), l, name, repo.Path(t, downloads)+":/srv")
		labtest.Must(t, err)
		sh(t, hosts[name], fmt.Sprintf(given, i+1))
	}
	for _, name := range []string{"a", "b"} {
		bmcs[name], err = bmc.Attach(labtest.Context(t), l, hosts[name].Hardware, bmc.Simulator)
		labtest.Must(t, err)
		for _, h := range hosts {
			sh(t, h, fmt.Sprintf("echo %s %s-bmc.example.net >>/etc/hosts", bmcs[name].Addr(), name))
		}
	}

	began := time.Now()
	var out string
	for i, block := range blocks {
		if i == len(blocks)-1 {
			sh(t, hosts["w"], awaitOrder)
		}
		for name := range strings.SplitSeq(block[2], " and ") {
			if out = sh(t, hosts[name], block[1]); !strings.Contains(block[1], "apt-get") {
				t.Logf("%s\n%s", block[1], out)
			}
		}
	}
	if !tally.MatchString(out) {
		t.Errorf("the last step printed %q", out)
	}

	address := netip.MustParseAddr("192.0.2.100")
	labtest.Must(t, l.OneHolder(address))
	var holders []string
	holds := l.Holds(address)
	for _, hold := range holds {
		holders = append(holders, hold.Host.Name)
	}
	if !slices.Equal(holders, []string{"a", "b", "a"}) {
		t.Fatalf("the address was on %v", holds)
	}
	if off, fenced := bmcs["a"].PoweredOff(began); !fenced || !off.Before(holds[1].From) || len(bmcs["b"].Commands()) > 0 {
		t.Errorf("the address was on %v, and the BMCs recorded %+v and %+v", holds, bmcs["a"].Commands(), bmcs["b"].Commands())
	}
}
