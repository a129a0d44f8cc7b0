package catalog

import (
	"maps"
	"slices"
	"strings"

	devices "github.com/picket-ha/picket/agents/builtin"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	kinds "github.com/picket-ha/picket/resources/builtin"
)

// SecretFiles returns the files in which the configuration expects passwords and
// the like, sorted. The cluster key is not among them.
func SecretFiles(c *config.Config) []string {
	var paths []string
	for _, n := range c.Nodes {
		for _, d := range slices.Concat(n.Levels...) {
			agent, _ := devices.Lookup(d.Agent)
			paths = append(paths, secretFiles(agent.Params, d.Values)...)
		}
	}
	for _, s := range c.Services {
		for _, r := range s.Resources {
			kind, _ := kinds.Lookup(r.Kind)
			paths = append(paths, secretFiles(kind.Params, r.Values)...)
			paths = slices.AppendSeq(paths, maps.Values(r.Values.Table("secret_files")))
		}
	}
	for _, a := range c.Alerts {
		if a.URLFile != "" {
			paths = append(paths, a.URLFile)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// secretFiles leaves out the files that are declared under their own name, such
// as ca_file. A plug-in declares none, so all of its files count.
func secretFiles(specs []param.Spec, v param.Values) []string {
	var paths []string
	for key := range v {
		declared := slices.ContainsFunc(specs, func(s param.Spec) bool { return s.Name == key })
		if strings.HasSuffix(key, param.FileSuffix) && !declared {
			paths = append(paths, v.String(key))
		}
	}
	return paths
}
