// Package builtin is the catalogue of fence agents that a configuration can name.
package builtin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/ec2"
	"github.com/picket-ha/picket/agents/ipmi"
	"github.com/picket-ha/picket/agents/pdu"
	"github.com/picket-ha/picket/agents/plugin"
	"github.com/picket-ha/picket/agents/redfish"
	"github.com/picket-ha/picket/internal/param"
)

var all = []agents.Agent{ipmi.Agent, redfish.Agent, ec2.Agent, pdu.Agent}

// Lookup finds a built-in agent, or a plug-in by its fence_* name or absolute
// path. Whether a plug-in is installed is CheckHost's question.
func Lookup(name string) (agents.Agent, bool) {
	if plugin.Names(name) {
		return plugin.Agent(name), true
	}
	for _, agent := range all {
		if agent.Name == name {
			return agent, true
		}
	}
	return agents.Agent{}, false
}

// Values checks a device's table, without its agent and level keys. It does no I/O.
func Values(agent string, table map[string]any) (param.Values, []param.Problem) {
	if plugin.Names(agent) {
		return plugin.Values(table)
	}
	found, known := Lookup(agent)
	if !known {
		return nil, []param.Problem{unknown(agent)}
	}
	specs := found.AllParams()
	table, problems := withoutScripts(specs, table)
	values, wrong := param.Check(specs, table)
	problems = append(problems, wrong...)
	for _, problem := range found.Validate(values) {
		// A key that is missing or of the wrong type has been reported once.
		if !slices.ContainsFunc(problems, func(p param.Problem) bool { return p.Key == problem.Key }) {
			problems = append(problems, problem)
		}
	}
	return values, problems
}

// withoutScripts refuses password_script and its like, which Pacemaker users will try.
func withoutScripts(specs []param.Spec, table map[string]any) (map[string]any, []param.Problem) {
	table = maps.Clone(table)
	var problems []param.Problem
	for _, key := range slices.Sorted(maps.Keys(table)) {
		name, isScript := strings.CutSuffix(key, "_script")
		if spec, _ := param.Find(specs, name); isScript && spec.Secret {
			problems = append(problems, plugin.ScriptProblem(key, spec.Name))
			delete(table, key)
		}
	}
	return table, problems
}

func unknown(agent string) param.Problem {
	names := []string{"watchdog"}
	for _, known := range all {
		names = append(names, known.Name)
	}
	slices.Sort(names)
	remedy := param.DidYouMean(agent, names)
	if remedy == "" {
		remedy = "use " + strings.Join(names, ", ") + ", or a fence_* program by name or absolute path"
	}
	return param.Problem{Key: "agent", Cause: fmt.Sprintf("there is no agent %q", agent), Remedy: remedy}
}

// CheckHost finds what this host lacks to use a device whose values came from
// Values. It reads files and runs a plug-in's metadata action, and contacts no device.
func CheckHost(ctx context.Context, agent string, v param.Values) []param.Problem {
	if plugin.Names(agent) {
		return plugin.CheckHost(ctx, agent, v)
	}
	found, known := Lookup(agent)
	if !known {
		return []param.Problem{unknown(agent)}
	}
	var problems []param.Problem
	for _, key := range slices.Sorted(maps.Keys(v)) {
		name, isFile := strings.CutSuffix(key, param.FileSuffix)
		if !isFile {
			continue
		}
		var err error
		if spec, _ := param.Find(found.Params, name); spec.Secret {
			_, err = param.ReadSecret(v.String(key))
		} else {
			_, err = param.ReadFile(v.String(key), largestFile)
		}
		if err != nil {
			problems = append(problems, param.Problem{Key: key, Cause: err.Error(), Remedy: "put the file on every node that may fence this one"})
		}
	}
	return problems
}

// largestFile has room for a bundle of certificate authorities.
const largestFile = 4 << 20
