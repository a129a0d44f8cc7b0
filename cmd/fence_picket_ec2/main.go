// Command fence_picket_ec2 is a ClusterLabs fence agent for Amazon EC2, in place of fence_aws.
package main

import (
	"github.com/picket-ha/picket/agents/ec2"
	"github.com/picket-ha/picket/agents/fencecmd"
)

func main() { fencecmd.Program{Agent: ec2.Agent}.Main() }
