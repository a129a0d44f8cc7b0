package config

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picket-ha/picket/internal/param"
)

func manualSection(t *testing.T, heading string) string {
	t.Helper()
	_, rest, found := strings.Cut(read(t, "../../docs/configuration.md"), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("the manual has no section %s", heading)
	}
	section, _, _ := strings.Cut(rest, "\n#")
	return section
}

func TestManualListsEveryKeyWithItsDefault(t *testing.T) {
	row := regexp.MustCompile("(?m)^\\| `(\\w+)` \\| `?([^|`]*?)`? ?\\|")
	for heading, specs := range map[string][]param.Spec{
		"`[cluster]`": ClusterKeys, "`[node.NAME]`": NodeKeys, "`[[node.NAME.fence]]`": FenceKeys, "`[witness.NAME]`": WitnessKeys,
		"`[service.NAME]`": ServiceKeys, "`[[service.NAME.resource]]`": ResourceKeys, "`[[alert]]`": AlertKeys, "The witness's file": WitnessFileKeys,
	} {
		declared, documented := map[string]string{}, map[string]string{}
		for _, s := range specs {
			declared[s.Name] = either(s.Required, "required", s.Default)
		}
		for _, match := range row.FindAllStringSubmatch(manualSection(t, heading), -1) {
			documented[match[1]] = match[2]
		}
		if diff := cmp.Diff(declared, documented); diff != "" {
			t.Errorf("%s (-code +manual):\n%s", heading, diff)
		}
	}
}

func TestManualStatesTheLimits(t *testing.T) {
	section := manualSection(t, "Limits")
	for what, limit := range map[string]int{
		"File size, in MiB": MaxFileSize >> 20, "Nodes and witnesses together": MaxVoters, "Addresses of a member": MaxAddresses,
		"Fence entries of a node": MaxDevices, "Services": MaxServices, "Resources of a service": MaxResources, "Alerts": MaxAlerts,
		"Keys in a key file": MaxKeys, "Size of a secret file, in KiB": param.MaxSecretSize >> 10,
	} {
		if row := fmt.Sprintf("| %s | %d |", what, limit); !strings.Contains(section, row) {
			t.Errorf("the manual lacks the row %s", row)
		}
	}
}
