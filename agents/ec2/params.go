package ec2

import (
	"regexp"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/awsclient"
	"github.com/picket-ha/picket/internal/param"
)

var params = slices.Concat([]param.Spec{
	{Name: "plug", Aliases: []string{"port"}, Flag: "n", Required: true, Help: "Id of the instance to fence"},
}, awsclient.Params, []param.Spec{
	{Name: "filter", Help: "Limits the list action, as in vpc-id=vpc-0123"},
	{Name: "skip_race_check", Type: param.Bool, Help: "Fence even while this instance is itself being stopped"},
	{Name: "skip_os_shutdown", Type: param.Bool, Default: "true", Help: "Stop without waiting for the operating system to shut down"},
	{Name: "boto3_debug", Flag: "b", Default: "false", Help: "Must be false: there is no boto3"},
})

var instanceID = regexp.MustCompile(`^i-[0-9a-f]+$`)

func check(v param.Values) []param.Problem {
	problems := awsclient.Check(v)
	add := func(key, cause, remedy string) {
		problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
	}
	if v.Has("plug") && !instanceID.MatchString(v.String("plug")) {
		add("plug", "not an instance id", "write it like i-0123456789abcdef0; under Pacemaker, map node names with pcmk_host_map")
	}
	if name, value := splitFilter(v.String("filter")); v.Has("filter") && (name == "" || value == "") {
		add("filter", "not of the form name=value", "write it like tag:cluster=billing")
	}
	// fence_aws takes a word after this flag, so it cannot be a Bool.
	if debug, _ := param.ParseBool(v.String("boto3_debug")); debug {
		add("boto3_debug", "cannot be honoured, since boto3 is not used", "remove it")
	}
	return problems
}

func splitFilter(text string) (name, value string) {
	name, value, _ = strings.Cut(text, "=")
	return strings.TrimSpace(name), strings.TrimSpace(value)
}
