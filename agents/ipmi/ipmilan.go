package ipmi

import (
	"slices"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

// LikeIpmilan returns Agent as a stand-in for fence_ipmilan: it speaks IPMI 1.5
// unless lanplus is set, logs in anonymously unless given a user, and knows that
// program's remaining parameters.
func LikeIpmilan() agents.Agent {
	a := Agent
	a.Params = slices.Concat(a.Params, []param.Spec{
		{Name: "method", Flag: "m", Default: "onoff", Choices: []string{"onoff", "cycle"},
			Help: "How to reboot; either way the power is cut, confirmed off and restored"},
		{Name: "target", Help: "Must be the BMC itself, 0x20: requests are not bridged"},
		{Name: "ipmitool_path", Help: "Refused: ipmitool is not run"},
		{Name: "use_sudo", Aliases: []string{"sudo"}, Type: param.Bool, Help: "Must be false: no other program is run"},
		{Name: "sudo_path", Help: "Refused: sudo is not run"},
	})
	for i, spec := range a.Params {
		switch spec.Name {
		case "lanplus":
			a.Params[i].Default = "false"
		case "username", "password":
			a.Params[i].Required = false
		}
	}
	a.Check = func(v param.Values) []param.Problem { return append(check(v), checkIpmilan(v)...) }
	return a
}

// checkIpmilan lets pass a value that asks for no more than fence_ipmilan's default.
func checkIpmilan(v param.Values) (problems []param.Problem) {
	if !slices.Contains([]string{"", "0x20", "32"}, v.String("target")) {
		problems = append(problems, param.Problem{Key: "target",
			Cause: "cannot be honoured, since requests are not bridged to other controllers", Remedy: "keep fence_ipmilan for this device"})
	}
	for _, tool := range []struct {
		key    string
		wanted bool
	}{
		{"ipmitool_path", v.Has("ipmitool_path") && v.String("ipmitool_path") != "/usr/bin/ipmitool"},
		{"sudo_path", v.Has("sudo_path") && v.String("sudo_path") != "/usr/bin/sudo"},
		{"use_sudo", v.Bool("use_sudo")},
	} {
		if tool.wanted {
			problems = append(problems, param.Problem{Key: tool.key,
				Cause: "cannot be honoured, since this agent runs no other program", Remedy: "remove it"})
		}
	}
	return problems
}
