package catalog

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	devices "github.com/picket-ha/picket/agents/builtin"
	"github.com/picket-ha/picket/agents/watchdog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	kinds "github.com/picket-ha/picket/resources/builtin"
	"github.com/picket-ha/picket/resources/ocf"
)

// ThisNode returns the node that has this host's name, or else the only one with
// one of its addresses, or "".
func ThisNode(c *config.Config) string {
	host, _ := os.Hostname() // no name matches no node
	short, _, _ := strings.Cut(host, ".")
	var byAddress []string
	for _, n := range c.Nodes {
		if strings.EqualFold(n.Name, host) || strings.EqualFold(n.Name, short) {
			return n.Name
		}
		if slices.ContainsFunc(n.Addresses, isLocal) {
			byAddress = append(byAddress, n.Name)
		}
	}
	if len(byAddress) != 1 {
		return ""
	}
	return byAddress[0]
}

func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	own, _ := net.InterfaceAddrs() // none matches no node
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		subnet, ok := a.(*net.IPNet)
		return ok && subnet.IP.Equal(net.ParseIP(host))
	})
}

// CheckHost finds what would fail if this host were the named node: the other
// nodes' fence devices, its own watchdog, and the resources allowed on it. With
// no name it checks all devices but watchdogs, and all resources. It contacts no
// device and changes nothing. The problems have full keys.
func CheckHost(ctx context.Context, c *config.Config, node string) []param.Problem {
	var problems []param.Problem
	for _, n := range c.Nodes {
		for _, d := range slices.Concat(n.Levels...) {
			at := fmt.Sprintf("node.%s.fence[%d]", n.Name, d.Entry)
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

// CheckMetadata judges the parameters of OCF resources by the agents that this
// host has. Its problems are those of CheckHost that every host would share.
func CheckMetadata(ctx context.Context, c *config.Config) []param.Problem {
	var problems []param.Problem
	for _, s := range c.Services {
		for i, r := range s.Resources {
			if r.Kind == ocf.Kind.Name {
				problems = append(problems, under(resourceKey(s, i), slices.DeleteFunc(ocf.Kind.CheckHost(ctx, r.Values), concernsThisHost))...)
			}
		}
	}
	return problems
}

// concernsThisHost picks out an agent that is missing, and a secret's file that
// cannot be read, whose cause starts with the parameter's name and a colon.
func concernsThisHost(p param.Problem) bool {
	return p.Key == "agent" || p.Key == "secret_files" && strings.Contains(p.Cause, ": ")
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
