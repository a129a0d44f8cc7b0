// Command fence_picket_redfish is a ClusterLabs fence agent for Redfish, in place of fence_redfish.
package main

import (
	"github.com/picket-ha/picket/agents/fencecmd"
	"github.com/picket-ha/picket/agents/redfish"
)

func main() { fencecmd.Program{Agent: redfish.LikeStock(), Diag: true}.Main() }
