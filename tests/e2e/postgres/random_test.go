package postgres

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/pgtest"
)

var seed = flag.Uint64("seed", 0, "repeat the random faults of an earlier run")

func TestRandomFaultsLoseNoAcknowledgedRow(t *testing.T) { randomFaults(t, len(faults)) }

// storm does faults to a cluster. It mends only the network and the hosts that
// it broke itself, and gives Picket no order but `move`.
type storm struct {
	*rig
	random           *rand.Rand
	primary, standby *cluster.Node
}

var faults = []struct {
	name   string
	inject func(*storm)
}{
	{"crash", func(s *storm) { s.primary.Crash() }},
	{"partition", func(s *storm) { s.isolate(s.primary) }},
	{"pause", func(s *storm) { s.pause(s.primary) }},
	{"postmaster kill", func(s *storm) { s.Must(s.signal(s.primary, "KILL", s.postmaster(s.primary))) }},
	{"switchover", func(s *storm) { s.Picket(s.primary, "move", "db", s.standby.Name) }},
	{"standby loss", func(s *storm) { s.upset(s.standby) }},
	{"second fault", func(s *storm) {
		s.primary.Crash()
		s.linger()
		s.upset(s.Nodes[s.random.IntN(len(s.Nodes))])
	}},
}

// linger lets a fault last for less than the tolerance, or for more.
func (s *storm) linger() { time.Sleep(time.Duration(s.random.Int64N(int64(5 * tolerance / 2)))) }

func (s *storm) isolate(n *cluster.Node) {
	s.Lab.Isolate(n.Host)
	s.linger()
	s.Lab.Heal()
}

func (s *storm) pause(n *cluster.Node) {
	n.Freeze()
	s.linger()
	n.Thaw()
}

// upset does something to a node in any state, dead or booting included.
func (s *storm) upset(n *cluster.Node) {
	kind := []string{"power cut", "partition", "pause", "postmaster kill"}[s.random.IntN(4)]
	s.Logf("    %s of %s", kind, n.Name)
	switch kind {
	case "power cut":
		n.PowerOff()
		s.linger()
		n.PowerOn()
	case "partition":
		s.isolate(n)
	case "pause":
		s.pause(n)
	default:
		// By name too, since the number of a postmaster of an earlier boot may be anyone's.
		if _, err := n.Run(s.Ctx(), "sh", "-c", `grep -qx postgres "/proc/$1/comm" && kill -s KILL "$1"`, "sh", s.postmaster(n)); err != nil {
			s.Logf("    none is running")
		}
	}
}

// randomFaults deals count faults from shuffled decks, so that every kind occurs.
// The seed fixes the faults, but not how the hosts' processes interleave.
func randomFaults(t *testing.T, count int) {
	t.Parallel()
	seed := cmp.Or(*seed, rand.Uint64())
	for _, nodes := range []int{2, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			s := &storm{rig: newRig(t, nodes), random: rand.New(rand.NewPCG(seed, uint64(nodes)))}
			t.Logf("-seed %d", seed)
			s.Settings = "max_fences = 1000"
			s.db.Service = "max_failovers = 1000\nfailure_expiry = \"1s\""
			// WAL is recycled between faults, as on a busy server. Without that, the
			// segments of dozens of timelines would pile up in the lab's memory.
			s.db.Resource = "settings = { wal_keep_size = \"32MB\", min_wal_size = \"32MB\" }"
			s.start()
			s.primary = s.A
			began := time.Now()
			var deck []int
			for i := range count {
				if len(deck) == 0 {
					deck = s.random.Perm(len(faults))
				}
				f := faults[deck[0]]
				deck = deck[1:]
				standbys := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool { return n == s.primary })
				s.standby = standbys[s.random.IntN(len(standbys))]
				t.Logf("%s fault %d: %s, with the primary on %s", time.Now().Format("15:04:05.000"), i+1, f.name, s.primary.Name)
				f.inject(s)
				if s.primary = s.expectIntact(); t.Failed() {
					return
				}
				if i%3 == 2 {
					_, _ = pgtest.SQL(s.Ctx(), s.primary, "SELECT pg_switch_wal()") // a fault may still be taking effect
				}
			}
			s.writers.Stop()
			acks := s.writers.Acks()
			s.db.App().ExpectAll(t, acks)
			rows := s.sql(s.primary, "SELECT count(*) FROM numbered")
			for _, n := range s.Nodes {
				s.awaitTrue(n, "SELECT count(*) = "+rows+" FROM numbered")
			}
			if s.primaries.Count() < 2 {
				t.Error("the checker saw no second primary, so it cannot have been looking")
			}
			before, after := pgtest.LongestPause(acks)
			t.Logf("%d faults in %v: %d rows acknowledged, %d primaries in turn, longest pause in writes %v (from %s)", count,
				time.Since(began).Round(time.Second), len(acks), s.primaries.Count(), after.At.Sub(before.At).Round(time.Millisecond), before.At.Format("15:04:05.000"))
		})
	}
}
