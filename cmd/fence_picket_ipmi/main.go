// Command fence_picket_ipmi is a ClusterLabs fence agent for IPMI, in place of fence_ipmilan.
package main

import (
	"github.com/picket-ha/picket/agents/fencecmd"
	"github.com/picket-ha/picket/agents/ipmi"
)

func main() { fencecmd.Program{Agent: ipmi.LikeIpmilan(), Diag: true}.Main() }
