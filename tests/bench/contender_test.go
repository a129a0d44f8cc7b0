//go:build bench

package bench

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/peers"
	"github.com/picket-ha/picket/internal/lab/pgtest"
)

const (
	defaultTolerance = 3 * time.Second
	tunedTolerance   = 500 * time.Millisecond
	// crowdTolerance slows the heartbeats of many busy nodes to what one machine can carry.
	crowdTolerance = 12 * time.Second
)

// floating is the address that every contender keeps up.
var floating = lab.LAN.ServiceAddr(0)

// contender starts some cluster software in a fresh lab, and returns when that
// is ready for a failure.
type contender func(*testing.T) subject

// subject serves lab.EchoProgram at address, at first from the first of its nodes.
type subject struct {
	*cluster.Cluster
	address netip.Addr
	period  time.Duration // no shorter than that of its slowest heartbeat
	fences  bool
	history bool // it is Picket
}

// starting counts the contenders that are busy starting.
var starting atomic.Int32

// ready starts the contender, and then waits for those that start beside it, so
// that their work is in nobody's figure.
func (start contender) ready(t *testing.T) subject {
	s := func() subject {
		starting.Add(1)
		defer starting.Add(-1)
		return start(t)
	}()
	for starting.Load() > 0 {
		time.Sleep(50 * time.Millisecond)
	}
	return s
}

var turn sync.Mutex

// takeTurn spaces out the labs that run side by side, so that they wait together
// but do not take over together.
func takeTurn() {
	turn.Lock()
	time.AfterFunc(600*time.Millisecond, turn.Unlock)
}

// newPicket returns a cluster, not yet started, that does the peers' job: it
// moves an address between nodes that all run the service already.
func newPicket(t *testing.T, opts cluster.Options) *cluster.Cluster {
	// On a real disk, because syncs are on the path of a failover.
	c := labtest.NewCluster(t, lab.Options{Dir: t.TempDir()}, opts)
	c.Settings = "max_fences = 100\n"
	c.Services = addressService("web", floating, c.Nodes[0])
	enableEcho(t, c)
	return c
}

func enableEcho(t *testing.T, c *cluster.Cluster) {
	for _, n := range c.Nodes {
		labtest.Must(t, n.Enable(lab.Program{Argv: []string{lab.EchoProgram}}))
	}
}

func addressService(name string, address netip.Prefix, home *cluster.Node) string {
	return serviceTOML(name, home, fmt.Sprintf("kind = \"ip\"\naddress = %q\ninterface = %q", address, lab.LAN))
}

func serviceTOML(name string, home *cluster.Node, resource string) string {
	return fmt.Sprintf("[service.%[1]s]\nprefer = [%[2]q]\nmax_failovers = 100\n[[service.%[1]s.resource]]\n%[3]s\n", name, home.Name, resource)
}

// startPicket is the end of every contender that is Picket.
func startPicket(t *testing.T, c *cluster.Cluster, tolerance time.Duration) subject {
	labtest.Must(t, c.Start(patiently(t)))
	return healthyPicket(t, c, tolerance)
}

func healthyPicket(t *testing.T, c *cluster.Cluster, tolerance time.Duration) subject {
	labtest.Must(t, c.AwaitHealthy(patiently(t)))
	return subject{Cluster: c, address: floating.Addr(), period: tolerance / 8, fences: true, history: true}
}

func picket(tolerance time.Duration) contender {
	return func(t *testing.T) subject {
		return startPicket(t, newPicket(t, cluster.Options{Tolerance: tolerance}), tolerance)
	}
}

func picketWithSlowLogin(t *testing.T) subject {
	c := newPicket(t, cluster.Options{})
	for _, n := range c.Nodes {
		n.BMC.SetLoginTime(2 * time.Second)
	}
	return startPicket(t, c, defaultTolerance)
}

// picketFarAndSlow has slow disks everywhere, and a distant witness.
func picketFarAndSlow(t *testing.T) subject {
	const syncTime, roundTrip = 10 * time.Millisecond, 50 * time.Millisecond
	c := newPicket(t, cluster.Options{})
	labtest.Must(t, c.Install(patiently(t)))
	labtest.Must(t, c.Witness.Distance(lab.LAN, roundTrip))
	labtest.Must(t, c.Witness.StartWithSlowSyncs(syncTime, cluster.WitnessDaemon, "--state-dir", cluster.StateDir))
	for _, n := range c.Nodes {
		labtest.Must(t, n.StartWithSlowSyncs(syncTime, cluster.Daemon, "--node", n.Name))
	}
	return healthyPicket(t, c, defaultTolerance)
}

func picketWithDatabase(t *testing.T) subject {
	c := pgtest.NewCluster(t, lab.Options{Dir: t.TempDir()}, cluster.Options{})
	c.Create(t)
	enableEcho(t, c.Cluster)
	s := healthyPicket(t, c.Cluster, defaultTolerance)
	s.address = c.Address.Addr()
	return s
}

func newPeer(t *testing.T) *cluster.Cluster {
	l := labtest.New(t, lab.Options{Dir: t.TempDir()})
	c, err := cluster.New(patiently(t), l, cluster.Options{Disks: peers.Disks})
	labtest.Must(t, err)
	return c
}

var (
	defaultPacemaker = peers.Pacemaker{Address: floating}
	tunedPacemaker   = peers.Pacemaker{Address: floating, Tuned: true}
)

func pacemaker(p peers.Pacemaker) contender {
	return func(t *testing.T) subject {
		c := newPeer(t)
		labtest.Must(t, p.Start(patiently(t), c))
		return subject{Cluster: c, address: floating.Addr(), period: p.Heartbeat(), fences: true}
	}
}

func keepalived(advert time.Duration) contender {
	return func(t *testing.T) subject {
		c := newPeer(t)
		labtest.Must(t, peers.Keepalived{Address: floating, Advert: advert}.Start(c))
		return subject{Cluster: c, address: floating.Addr(), period: advert}
	}
}

func patroni(t *testing.T) subject {
	c := newPeer(t)
	labtest.Must(t, peers.Patroni{Address: floating}.Start(patiently(t), c))
	return subject{Cluster: c, address: floating.Addr(), period: peers.PatroniLoop}
}
