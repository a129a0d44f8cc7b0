package witness

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestProgramLinksNoAgentOrResourceCode(t *testing.T) {
	const module = "github.com/picket-ha/picket/"
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"cmd/picket-witness").CombinedOutput()
	if err != nil || !strings.Contains(string(packages), module+"quorum\n") {
		t.Fatalf("%v:\n%s", err, packages)
	}
	forbidden := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(module) + `(agents|resources|internal/(node|catalog|lab))(/.*)?$`)
	if linked := forbidden.FindAllString(string(packages), -1); len(linked) > 0 {
		t.Errorf("picket-witness links %v", linked)
	}
}
