// Command fence_picket_pdu is a ClusterLabs fence agent for power distribution units over SNMP.
package main

import (
	"github.com/picket-ha/picket/agents/fencecmd"
	"github.com/picket-ha/picket/agents/pdu"
)

func main() { fencecmd.Program{Agent: pdu.Agent}.Main() }
