//go:build interop

package walkthrough

import (
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/debroot/debtest"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

// downloads is where the packages are, in the repository.
const downloads = ".tools/walkthrough"

func TestMain(m *testing.M) { debtest.Main(m, download) }

func download(root string) error {
	dir, err := filepath.Abs("../../../../" + downloads)
	if err != nil {
		return err
	}
	if out, err := exec.Command("./download", dir, root).CombinedOutput(); err != nil {
		return fmt.Errorf("fetch the packages: %w\n%s", err, out)
	}
	return nil
}

// given is what the page takes for granted: the packages, and a mirror.
const given = `
cp /srv/picket/*.deb .
echo 'deb [trusted=yes] file:/srv/debian ./' >/etc/apt/sources.list
apt-get update`

// awaitOrder shows that the client has kept ordering through all that came before.
const awaitOrder = `
before=$(wc -l <acknowledged)
until (($(wc -l <acknowledged) > before + 1)); do sleep 0.1; done`

var tally = regexp.MustCompile(`^[1-9]\d* acknowledged, 0 lost$`)

func TestInteropTheWalkThroughFailsOverAndLosesNothing(t *testing.T) {
	steps := debtest.Steps(t, repo.Read(t, "docs/postgres-walkthrough.md"))
	l := labtest.New(t, lab.Options{})
	hosts := debtest.BootGuideHosts(t, l, repo.Path(t, downloads)+":/srv")
	for _, h := range hosts {
		h.Sh(given)
	}

	began := time.Now()
	var out string
	for i, step := range steps {
		if i == len(steps)-1 {
			hosts["w"].Sh(awaitOrder)
		}
		if out = hosts[step.Host].Sh(step.Script); !strings.Contains(step.Script, "apt-get") {
			t.Logf("%s\n%s", step.Script, out)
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
	a, b := hosts["a"].BMC, hosts["b"].BMC
	if off, fenced := a.PoweredOff(began); !fenced || !off.Before(holds[1].From) || len(b.Commands()) > 0 {
		t.Errorf("the address was on %v, and the BMCs recorded %+v and %+v", holds, a.Commands(), b.Commands())
	}
}
