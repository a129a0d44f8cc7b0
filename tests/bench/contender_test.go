//go:build bench

package bench

import (
	"net/netip"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// contender starts some cluster software in a fresh lab, and returns when that
// is ready for a failure.
type contender func(*testing.T) subject

// subject serves lab.EchoProgram at address, from the first of its nodes.
type subject struct {
	*cluster.Cluster
	address netip.Addr
	period  time.Duration // no shorter than that of its slowest heartbeat
}

func picket(tolerance time.Duration) contender {
	return func(t *testing.T) subject {
		// On a real disk, because syncs are on the path of a failover.
		c := labtest.NewCluster(t, lab.Options{Dir: t.TempDir()}, cluster.Options{Tolerance: tolerance})
		address := lab.LAN.ServiceAddr(0)
		c.Services = cluster.EchoService("web", address, `prefer = ["a"]`)
		labtest.Must(t, c.Start(labtest.Context(t)))
		labtest.Must(t, c.AwaitHealthy(labtest.Context(t)))
		return subject{c, address.Addr(), tolerance}
	}
}
