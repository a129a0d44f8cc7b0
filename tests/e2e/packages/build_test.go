//go:build interop

package packages

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/picket-ha/picket/internal/lab/debroot/debtest"
	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

var keep = flag.String("keep", "", "build in this `directory`, and reuse the packages that are there")

// nfpmVariable tells make where nfpm is.
const nfpmVariable = "NFPM"

func TestMain(m *testing.M) { debtest.Main(m, download) }

// download fetches what the sandbox cannot.
func download(string) error {
	cmd := exec.Command("make", "--silent", "--no-print-directory", "-C", "../../..", "nfpm")
	cmd.Stderr = os.Stderr
	nfpm, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return os.Setenv(nfpmVariable, strings.TrimSpace(string(nfpm)))
}

// shell runs a script in dir, outside any machine, and returns what it printed.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-eo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// releases are two builds of the working tree: one tagged, one a commit later.
type releases struct {
	source       string // a repository, in which the older is tagged
	older, newer string // directories of packages
}

const (
	olderVersion = "1.0.0"
	newerVersion = "1.0.0+1.g" // and a commit
)

const buildReleases = `
mkdir -p "$1" && cd "$1"
[[ ! -e newer/SHA256SUMS ]] || exit 0
rm -rf source
git init -q source
git -C "$2" ls-files -z --cached --others --exclude-standard |
	tar -C "$2" --null --ignore-failed-read -T - -c | tar -C source -x
cd source
commit() { git -c user.name=test -c user.email=test@picket.example -c commit.gpgsign=false commit -q --allow-empty -m "$1"; }
git add -A
commit older
git tag v` + olderVersion + `
make packages ARCHES=amd64 DIST=../older
commit newer
make packages ARCHES=amd64 DIST=../newer`

// binds put the releases in /srv/older and /srv/newer of a host.
func (r releases) binds() []string { return []string{r.older + ":/srv/older", r.newer + ":/srv/newer"} }

var building sync.Mutex

// build makes the releases, once in a run.
func build(t *testing.T) releases {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	dir := cmp.Or(*keep, filepath.Join(sandbox.Scratch, "releases"))
	shell(t, "/", buildReleases, dir, repo.Path(t))
	return releases{filepath.Join(dir, "source"), filepath.Join(dir, "older"), filepath.Join(dir, "newer")}
}

func TestInteropACloneElsewhereBuildsTheSameBytes(t *testing.T) {
	r, dir := build(t), t.TempDir()
	shell(t, dir, `umask 077; export TZ=Asia/Tokyo
		git clone -q --branch "v$2" "$1" another/path
		make -C another/path packages ARCHES=amd64`, r.source, olderVersion)
	checked := shell(t, filepath.Join(dir, "another/path/dist"), `sha256sum --check "$1/SHA256SUMS"`, r.older)
	if strings.Count(checked, ": OK") != 6 {
		t.Errorf("want three packages in two formats:\n%s", checked)
	}
}

func TestInteropGoInstallFromACloneRunsTheDemo(t *testing.T) {
	r, dir := build(t), t.TempDir()
	shell(t, dir, `git clone -q "$1" clone; GOBIN=$PWD/bin go -C clone install ./cmd/...; rm -rf clone`, r.source)
	expectDemo(t, shell(t, dir, "bin/picket demo"))
}

func expectDemo(t *testing.T, out string) {
	t.Helper()
	expectAll(t, out, "power off", "address up", "outage of")
}

func expectAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
