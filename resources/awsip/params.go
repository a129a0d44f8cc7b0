package awsip

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/awsclient"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

const (
	modePrivate = "private"
	modeElastic = "elastic"
	modeRoute   = "route"
)

var params = slices.Concat([]param.Spec{
	{Name: "mode", Required: true, Choices: []string{modePrivate, modeElastic, modeRoute},
		Help: "What to move: a secondary private address, an Elastic IP, or a route"},
	{Name: "address", Required: true, Help: "The IPv4 address that clients use, without a prefix length"},
	{Name: "route_tables", Type: param.List, Help: "Ids of the route tables to change, in route mode"},
	{Name: "interfaces", Type: param.Table, Help: "Network interface id by node name; by default each instance's primary one"},
}, awsclient.Params)

func check(v param.Values) (resources.Traits, []param.Problem) {
	problems := awsclient.Check(v)
	add := func(key, cause, remedy string) {
		problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
	}
	if address, err := netip.ParseAddr(v.String("address")); v.Has("address") && (err != nil || !address.Is4()) {
		add("address", "not an IPv4 address", "write it like 10.0.1.100, without a prefix length")
	}
	tables := v.List("route_tables")
	switch routed := v.String("mode") == modeRoute; {
	case routed && len(tables) == 0:
		add("route_tables", "route mode needs it", "list the route table of every subnet that has clients")
	case !routed && len(tables) > 0:
		add("route_tables", "only route mode uses it", `remove it, or set mode = "route"`)
	case slices.ContainsFunc(tables, func(id string) bool { return !strings.HasPrefix(id, "rtb-") }):
		add("route_tables", "holds something other than route table ids", "write each like rtb-0123456789abcdef0")
	}
	seen := map[string]bool{}
	for _, id := range v.Table("interfaces") {
		if !strings.HasPrefix(id, "eni-") || seen[id] {
			add("interfaces", "each node needs a network interface id of its own", `write it like { a = "eni-0123", b = "eni-4567" }`)
			break
		}
		seen[id] = true
	}
	// The prefix lets an ip resource configure the same address on the host.
	return resources.Traits{NeedsFence: true, Exclusive: "aws-ip " + v.String("address")}, problems
}
