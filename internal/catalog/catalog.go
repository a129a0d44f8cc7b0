// Package catalog ties the configuration to the fence agents and resource kinds
// that Picket comes with, and to the host that must run them.
package catalog

import (
	"fmt"
	"slices"
	"strings"

	devices "github.com/picket-ha/picket/agents/builtin"
	"github.com/picket-ha/picket/agents/watchdog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
	kinds "github.com/picket-ha/picket/resources/builtin"
)

// Catalog is the config.Catalog of the built-in agents and kinds.
type Catalog struct{}

// Device checks a fence entry.
func (Catalog) Device(agent string, table map[string]any) (param.Values, []param.Problem) {
	if agent != config.WatchdogAgent {
		return devices.Values(agent, table)
	}
	return param.Check(watchdog.Params, table)
}

var replication = map[resources.Replication]config.Replication{
	resources.None:         config.NotReplicated,
	resources.Scored:       config.Scored,
	resources.Asynchronous: config.Asynchronous,
	resources.Synchronous:  config.Synchronous,
	resources.Strict:       config.Strict,
}

// Resource checks a resource entry.
func (Catalog) Resource(name string, table map[string]any) (param.Values, config.Traits, []param.Problem) {
	kind, known := kinds.Lookup(name)
	if !known {
		return nil, config.Traits{}, []param.Problem{unknownKind(name)}
	}
	values, problems := param.Check(kind.AllParams(), table)
	traits, more := kind.Check(values)
	for _, problem := range more {
		// A key that is missing or of the wrong type has been reported once.
		if !slices.ContainsFunc(problems, func(p param.Problem) bool { return p.Key == problem.Key }) {
			problems = append(problems, problem)
		}
	}
	return values, config.Traits{
		Replication: replication[traits.Replication], NeedsFence: traits.NeedsFence, Exclusive: traits.Exclusive, Local: traits.Local,
	}, problems
}

func unknownKind(name string) param.Problem {
	var names []string
	for _, kind := range kinds.All() {
		names = append(names, kind.Name)
	}
	slices.Sort(names)
	remedy := param.DidYouMean(name, names)
	if remedy == "" {
		remedy = "use one of " + strings.Join(names, ", ")
	}
	return param.Problem{Key: "kind", Cause: fmt.Sprintf("there is no kind of resource %.80q", name), Remedy: remedy}
}
