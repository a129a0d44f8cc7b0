package builtin

import (
	"slices"
	"strings"
	"testing"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/internal/param"
)

type table = map[string]any

func keys(problems []param.Problem) string {
	var all []string
	for _, problem := range problems {
		all = append(all, problem.Key)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestGoodTablesGiveLabelledDevices(t *testing.T) {
	secret := agenttest.PasswordFile(t)
	for _, test := range []struct {
		agent, label string
		table
	}{
		{"ipmi", "ipmi 198.51.100.1", table{"ipaddr": "198.51.100.1", "username": "admin", "password_file": secret}},
		{"redfish", "redfish bmc", table{"ip": "bmc", "username": "admin", "password_file": secret}},
		{"ec2", "ec2 i-0abc", table{"plug": "i-0abc", "region": "eu-west-1"}},
		{"pdu", "pdu pdu1 plug 3", table{"ip": "pdu1", "plug": "3", "community_file": secret}},
		{"/opt/fence_x", "fence_x pdu1 plug 3", table{"ipaddr": "pdu1", "port": int64(3), "passwd_file": secret}},
	} {
		values, problems := Values(test.agent, test.table)
		agent, found := Lookup(test.agent)
		if label := (agents.Configured{Agent: agent, Values: values}).Label(); len(problems) > 0 || !found || label != test.label {
			t.Errorf("%s: label %q, problems %v", test.agent, label, problems)
		}
		if test.agent == "ipmi" && !values.Bool("lanplus") {
			t.Error("lanplus is not the default")
		}
	}
}

func TestEachMistakeIsReportedOnce(t *testing.T) {
	for _, test := range []struct {
		agent, want string
		table
	}{
		{"ipmi", "cipher ipport login_timeout password username", table{"ip": "bmc", "password": agenttest.Password,
			"cipher": int64(0), "ipport": "x", "login_timeout": int64(0)}},
		{"ipmi", "passwd_script", table{"ip": "bmc", "username": "a", "password_file": "/p", "passwd_script": "/s"}},
		{"fence_apc", "passwd", table{"passwd": agenttest.Password}},
		{"impi", "agent", nil},
		{"bin/fence_apc", "agent", nil},
	} {
		_, problems := Values(test.agent, test.table)
		if got := keys(problems); got != test.want || strings.Contains(problems[0].Error(), agenttest.Password) {
			t.Errorf("%s: problems %v, want keys %q", test.agent, problems, test.want)
		}
	}
}

func TestTheHostMustHaveTheFilesAndPrograms(t *testing.T) {
	for _, test := range []struct {
		agent, want string
		param.Values
	}{
		{"ipmi", "", param.Values{"password_file": agenttest.PasswordFile(t)}},
		{"redfish", "ca_file password_file", param.Values{"password_file": "/dev/null", "ca_file": "/nonexistent"}},
		{"fence_nonexistent", "agent", nil},
	} {
		if problems := CheckHost(t.Context(), test.agent, test.Values); keys(problems) != test.want {
			t.Errorf("%s: problems %v, want keys %q", test.agent, problems, test.want)
		}
	}
}
