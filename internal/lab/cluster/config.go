package cluster

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
)

// Config returns the cluster's TOML file.
func (c *Cluster) Config() string {
	var b strings.Builder
	fmt.Fprintf(&b, "[cluster]\nname = %q\nkey_file = %q\n", c.Name, KeyFile)
	if c.Tolerance != 0 {
		fmt.Fprintf(&b, "tolerance = %q\n", c.Tolerance)
	}
	fmt.Fprintln(&b, c.Settings)
	for _, n := range c.Nodes {
		fmt.Fprintf(&b, "[node.%s]\naddresses = [%s]\n%s\n%s\n", n.Name, c.addresses(n.Host), n.Settings, n.Fence)
	}
	if c.Witness != nil {
		fmt.Fprintf(&b, "[witness.%s]\naddresses = [%s]\n\n", c.Witness.Name, c.addresses(c.Witness))
	}
	return b.String() + c.Services
}

func (c *Cluster) addresses(h *lab.Host) string {
	addr := h.Addr
	if c.opts.IPv6 {
		addr = h.Addr6
	}
	var quoted []string
	for _, link := range c.Lab.Links() {
		quoted = append(quoted, strconv.Quote(addr(link).String()))
	}
	return strings.Join(quoted, ", ")
}

// IPMIFence returns the fence entry for the BMC of n.
func IPMIFence(n *Node) string {
	return fmt.Sprintf(`[[node.%s.fence]]
agent = "ipmi"
ip = %q
username = %q
password_file = %q
`, n.Name, n.BMC.Addr(), bmc.Username, PasswordFile)
}

// EchoService returns the TOML of a service that a lab.Probe can reach at
// address. The settings are more keys for its table, such as `prefer = ["a"]`.
func EchoService(name string, address netip.Prefix, settings string) string {
	return fmt.Sprintf(`[service.%[1]s]
%[2]s
[[service.%[1]s.resource]]
kind = "process"
command = [%[3]q]
[[service.%[1]s.resource]]
kind = "ip"
address = %[4]q
`, name, settings, lab.EchoProgram, address)
}
