// Command picket-witness votes in Picket clusters without running their services.
package main

import (
	"github.com/picket-ha/picket/internal/daemon"
	"github.com/picket-ha/picket/witness"
)

func main() { daemon.Main(witness.Command()) }
