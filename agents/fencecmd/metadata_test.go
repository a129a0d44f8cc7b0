package fencecmd

import (
	"encoding/xml"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/lab/repo"
	"github.com/picket-ha/picket/internal/param"
)

func TestMetadataFollowsTheClusterLabsSchema(t *testing.T) {
	repo.Program(t, "/usr/sbin/fence_dummy", "fence-agents")
	for _, p := range []Program{ipmiProgram, redfishProgram, ec2Program, pduProgram} {
		lint := exec.Command(repo.Program(t, "xmllint", "libxml2-utils"), "--noout", "--relaxng", "/usr/share/cluster/relaxng/metadata.rng", "-")
		lint.Stdin = strings.NewReader(expect(t, p, "action=metadata", 0, `name="plug"`))
		if said, err := lint.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", p.name(), err, said)
		}
	}
}

// samples are values that ask for something other than the stock agent's default.
var samples = map[string]string{
	"action": "off", "auth": "password", "cipher": "3", "hexadecimal_kg": "0a0b", "method": "cycle", "privlvl": "operator",
	"target": "0x82", "ip": "other", "plug": "i-0b", "disable_timeout": "true", "filter": "tag:a=b", "boto3_debug": "True",
	"redfish_uri": "/other", "systems_uri": "/other/1", "lanplus": "0", "ssl": "0", "separator": ":", "plug_separator": ":",
}

// A stock agent's every parameter, by name and by flag, must be refused by name
// or change the job that is planned.
func TestEveryStockParameterIsHonouredOrRefusedByName(t *testing.T) {
	for _, test := range []struct {
		stock string
		Program
		base    string
		refused []string // in the stock agent's order
	}{
		{"fence_ipmilan", ipmiProgram, "ip=bmc lanplus=1", []string{"target", "ipmitool_path", "sudo", "use_sudo", "sudo_path"}},
		{"fence_redfish", redfishProgram, "ip=bmc username=u password=p", []string{"gnutlscli_path"}},
		{"fence_aws", ec2Program, "plug=i-0a access_key=a secret_key=s", []string{"boto3_debug"}},
	} {
		t.Run(test.stock, func(t *testing.T) {
			t.Parallel()
			var stock xmlAgent
			text, err := exec.Command(repo.Program(t, "/usr/sbin/"+test.stock, "fence-agents"), "-o", "metadata").Output()
			if err != nil || xml.Unmarshal(text, &stock) != nil || len(stock.Parameters) < 20 {
				t.Fatalf("no metadata from %s: %v", test.stock, err)
			}
			var refused []string
			for _, theirs := range stock.Parameters {
				if !honours(t, test.Program, test.base, theirs) {
					refused = append(refused, theirs.Name)
				}
			}
			for _, action := range stock.Actions {
				if !slices.Contains(test.actions(), action.Name) {
					t.Errorf("there is no action %s", action.Name)
				}
			}
			if !slices.Equal(refused, test.refused) {
				t.Errorf("refuses %v, want %v", refused, test.refused)
			}
		})
	}
}

var flagInGetopt = regexp.MustCompile(`--?[\w-]+`)

func honours(t *testing.T, p Program, base string, theirs xmlParameter) bool {
	ours, known := param.Find(p.specs(), theirs.Name)
	if !known {
		t.Errorf("%s is unknown", theirs.Name)
		return false
	}
	for _, flag := range flagInGetopt.FindAllString(theirs.Getopt.Mixed, -1) {
		args := []string{flag}
		if strings.Contains(theirs.Getopt.Mixed, "[") || theirs.Content.Type == "integer" {
			args = append(args, "7")
		}
		if raw, err := parseFlags(p.specs(), args); err != nil || raw[ours.Name] == "" {
			t.Errorf("%s does not set %s: %v", flag, ours.Name, err)
		}
	}
	value, special := samples[ours.Name]
	switch {
	case special:
	case strings.HasSuffix(ours.Name, "_script"):
		value = "echo 7"
	case theirs.Content.Type == "boolean":
		value = "1"
	default:
		value = "7"
	}
	base = "action=status\n" + strings.ReplaceAll(base, " ", "\n")
	plan := func(input string) (string, error) {
		raw, err := parseLines(p.specs(), []byte(input))
		if err != nil {
			t.Fatal(err)
		}
		j, err := p.plan(t.Context(), raw)
		return fmt.Sprint(j.options, j.devices[0].Values), err
	}
	without, _ := plan(base)
	with, err := plan(base + "\n" + theirs.Name + "=" + value)
	if err != nil && !strings.HasPrefix(err.Error(), ours.Name+": ") || err == nil && with == without {
		t.Errorf("%s=%s is neither taken nor refused by name: %v", theirs.Name, value, err)
	}
	return err == nil
}

func TestDiagIsRefusedWhereThereIsNoInterrupt(t *testing.T) {
	expect(t, ec2Program, "plug=i-0a action=diag", 1, `no action "diag"`)
}
