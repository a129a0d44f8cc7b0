// Command picketd runs a data node of a Picket cluster.
package main

import (
	"github.com/picket-ha/picket/internal/daemon"
	"github.com/picket-ha/picket/internal/node"
	"github.com/picket-ha/picket/resources/process"
)

func main() {
	process.Keep()
	daemon.Main(node.Command())
}
