//go:build bench

package bench

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

const (
	manyDummies   = 200
	manyAddresses = 1000
	manyVoters    = 32
)

func nodeNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("n%02d", i+1))
	}
	return names
}

// extraAddress is the i-th of more addresses than the LAN has room for.
func extraAddress(i int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 88, byte(i / 250), byte(1 + i%250)}), 32)
}

func TestDummies(t *testing.T) {
	peer := tunedPacemaker
	peer.Dummies = manyDummies
	inTurn(t,
		oneByOne("picket-dummies", dummiesMoved(func(t *testing.T) subject {
			c := newPicket(t, cluster.Options{Tolerance: tunedTolerance})
			for i := range manyDummies {
				c.Services += serviceTOML(fmt.Sprint("dummy", i), c.Nodes[0], "kind = \"ocf\"\nagent = \"ocf:heartbeat:Dummy\"")
			}
			return startPicket(t, c, tunedTolerance)
		})),
		oneByOne("pacemaker-dummies", dummiesMoved(pacemaker(peer))))
}

// dummiesMoved is a trial of the time from a crash until the standby has the
// state file of every Dummy.
func dummiesMoved(start contender) trial {
	return func(t *testing.T) (time.Duration, []phase) {
		s := start.ready(t)
		await := func(n *cluster.Node) {
			for ctx, running := patiently(t), []string(nil); len(running) < manyDummies; time.Sleep(10 * time.Millisecond) {
				if ctx.Err() != nil {
					t.Fatalf("%s runs only %d dummies", n.Name, len(running))
				}
				labtest.Must(t, n.Do(func() (err error) {
					running, err = filepath.Glob("/run/resource-agents/Dummy-*")
					return err
				}))
			}
		}
		await(s.Nodes[0])
		return s.allMoved(t, func() time.Time {
			await(s.Nodes[1])
			return time.Now()
		})
	}
}

// allMoved crashes the active node, and returns the time until done says.
func (s subject) allMoved(t *testing.T, done func() time.Time) (time.Duration, []phase) {
	w := s.watch(t)
	w.probe.Stop()
	crashed := time.Now()
	w.active.Crash()
	end := done()
	off, fenced := w.active.BMC.PoweredOff(crashed)
	if !fenced {
		t.Fatal("the services moved with no fence")
	}
	return end.Sub(crashed), phasesFrom(crashed, milestone{"power off", off}, milestone{"last start", end})
}

func TestAddresses(t *testing.T) {
	inTurn(t, oneByOne("picket-addresses", func(t *testing.T) (time.Duration, []phase) {
		c := newPicket(t, cluster.Options{})
		addresses := []netip.Addr{floating.Addr()}
		for i := range manyAddresses - 1 {
			c.Services += addressService(fmt.Sprint("ip", i), extraAddress(i), c.Nodes[0])
			addresses = append(addresses, extraAddress(i).Addr())
		}
		return startPicket(t, c, defaultTolerance).allMoved(t, func() (last time.Time) {
			ctx := patiently(t)
			for _, address := range addresses {
				labtest.Must(t, c.Lab.Wait(ctx, func() error {
					holds := c.Lab.Holds(address)
					latest := holds[len(holds)-1]
					if latest.Host != c.Nodes[1].Host {
						return fmt.Errorf("%s has not moved: %v", address, holds)
					}
					if latest.From.After(last) {
						last = latest.From
					}
					return c.Lab.OneHolder(address)
				}))
			}
			return last
		})
	}))
}

func TestManyNodes(t *testing.T) {
	inTurn(t, job{"picket-32-crash", func(t *testing.T) {
		// One cluster serves all runs: each fenced node comes back.
		c := newPicket(t, cluster.Options{Nodes: nodeNames(manyVoters), NoWitness: true})
		s := startPicket(t, c, defaultTolerance)
		measure(t, 0, func(t *testing.T) (time.Duration, []phase) {
			total, phases := s.outage(t, byCrash)
			labtest.Must(t, c.AwaitHealthy(patiently(t)))
			return total, phases
		})
		survived, _ := picketLadder(defaultTolerance).climb(t, s)
		record("picket-32-freeze", inSeconds, survived.Seconds())
	}})
}

func TestCommands(t *testing.T) {
	inTurn(t,
		job{smallCluster, func(t *testing.T) { timeCommands(t, smallCluster, 2, 1, defaultTolerance) }},
		job{largeCluster, func(t *testing.T) { timeCommands(t, largeCluster, manyVoters-1, manyAddresses, crowdTolerance) }})
}
