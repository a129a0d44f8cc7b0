package catalog

import (
	"context"
	"fmt"
	"slices"

	devices "github.com/picket-ha/picket/agents/builtin"
	"github.com/picket-ha/picket/agents/watchdog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	kinds "github.com/picket-ha/picket/resources/builtin"
)

// CheckHost finds what would fail if this host were the named node: the other
// nodes' fence devices, its own watchdog, and the resources allowed on it. With
// no name it checks all devices but watchdogs, and all resources. It contacts no
// device and changes nothing. The problems have full keys.
func CheckHost(ctx context.Context, c *config.Config, node string) []param.Problem {
	var problems []param.Problem
	for _, n := range c.Nodes {
		for i, d := range slices.Concat(n.Levels...) {
			at := fmt.Sprintf("node.%s.fence[%d]", n.Name, i+1)
			switch own := n.Name == node; {
			case d.Agent == config.WatchdogAgent && own:
				problems = append(problems, under(at, watchdog.CheckHost(d.Values))...)
			case d.Agent != config.WatchdogAgent && !own:
				problems = append(problems, under(at, devices.CheckHost(ctx, d.Agent, d.Values))...)
			}
		}
	}
	for _, s := range c.Services {
		if node != "" && !slices.Contains(s.Nodes, node) {
			continue
		}
		for i, r := range s.Resources {
			if kind, _ := kinds.Lookup(r.Kind); kind.CheckHost != nil {
				problems = append(problems, under(resourceKey(s, i), kind.CheckHost(ctx, r.Values))...)
			}
		}
	}
	return problems
}

func resourceKey(s config.Service, i int) string {
	return fmt.Sprintf("service.%s.resource[%d]", s.Name, i+1)
}

func under(table string, problems []param.Problem) []param.Problem {
	for i := range problems {
		problems[i].Key = table + "." + problems[i].Key
	}
	return problems
}
