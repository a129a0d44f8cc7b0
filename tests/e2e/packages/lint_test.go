//go:build interop

package packages

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

func TestInteropLintianFindsNoErrors(t *testing.T) {
	repo.Program(t, "lintian", "lintian")
	t.Log(shell(t, build(t).older, "lintian --allow-root --fail-on error ./*.deb"))
}

func TestInteropRpmlintFindsNoErrors(t *testing.T) {
	repo.Program(t, "rpmlint", "rpmlint")
	out := shell(t, build(t).older, `rpmlint --config "$1" ./*.rpm`, repo.Path(t, "packaging/lint/rpmlint.toml"))
	expectAll(t, out, "3 packages and 0 specfiles checked; 0 errors")
}

func TestInteropNoFileBelongsToPacemakerToo(t *testing.T) {
	// dpkg-query fails, naming the package, if one is not installed.
	theirs := strings.Fields(shell(t, "/", "dpkg-query --listfiles pacemaker pacemaker-cli-utils fence-agents resource-agents"))
	ours := strings.Fields(shell(t, build(t).older, `for deb in *.deb; do dpkg-deb --fsys-tarfile "$deb" | tar -t; done | grep -v '/$' | cut -c2-`))
	if !slices.Contains(theirs, "/usr/sbin/fence_ipmilan") || !slices.Contains(ours, "/usr/sbin/fence_picket_ipmi") {
		t.Fatalf("the lists are not of paths: %v, %v", ours, theirs)
	}
	for _, path := range ours {
		if slices.Contains(theirs, path) || slices.Contains(theirs, strings.TrimPrefix(path, "/usr")) {
			t.Errorf("%s is in Pacemaker's packages too", path)
		}
	}
}

func TestInteropProgramsAreStaticAndCarryManualsAndNotices(t *testing.T) {
	debs, err := filepath.Glob(filepath.Join(build(t).older, "*.deb"))
	labtest.Must(t, err)
	programs := 0
	for _, deb := range debs {
		dir := t.TempDir()
		notices := shell(t, dir, `dpkg-deb --extract "$1" .; cat usr/share/doc/*/third-party-notices`, deb)
		for path := range strings.FieldsSeq(shell(t, dir, "find . -type f -executable")) {
			programs++
			file, err := elf.Open(filepath.Join(dir, path))
			labtest.Must(t, err)
			if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
				t.Errorf("%s is linked dynamically", path)
			}
			file.Close()
			for module := range strings.FieldsSeq(shell(t, dir, `go version -m "$1" | awk '$1 == "dep" { print $2 "@" $3 }'`, path)) {
				if !strings.Contains(notices, "\n"+module+"\n") {
					t.Errorf("%s links %s, which its notices lack", path, module)
				}
			}
		}
		shell(t, dir, `for program in usr/*bin/*; do ls usr/share/man/man?/"${program##*/}".?.gz; done`)
	}
	if programs != 8 {
		t.Errorf("found %d programs", programs)
	}
}
