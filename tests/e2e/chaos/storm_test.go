package chaos

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

var seedFlag = flag.Uint64("seed", 0, "repeat the random faults of an earlier run")

const stormTolerance = 500 * time.Millisecond

// shape is a kind of cluster. One of each runs side by side.
type shape struct {
	name  string
	links int
	cluster.Options
	// spare aims every fault at a, which gets the service back each time. So the
	// others live long, while they fence and take over again and again.
	spare bool
}

var shapes = []shape{
	{name: "two nodes and a witness"},
	{name: "three nodes", Options: cluster.Options{Nodes: []string{"a", "b", "c"}, NoWitness: true}},
	{name: "four nodes and a witness on two links", links: 2, Options: cluster.Options{Nodes: []string{"a", "b", "c", "d"}}},
	{name: "long-lived daemons", spare: true},
}

func TestEachKindOfFaultKeepsThePromises(t *testing.T) {
	t.Parallel()
	randomFaults(t, len(kinds())+1, 1)
}

// kinds lists the faults that this user can do.
func kinds() []fault {
	if sandbox.HasUsers() { // only real root can mount a volume
		return slices.Concat(simpleFaults, diskFaults)
	}
	return simpleFaults
}

// randomFaults deals count faults from shuffled decks that hold every kind once,
// and combinations as often as given. The seed fixes the faults, but not how the
// hosts' processes interleave.
func randomFaults(t *testing.T, count, combinations int) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	hands := make([][]fault, len(shapes))
	var deck []fault
	for i := range count {
		if len(deck) == 0 {
			deck = slices.Concat(kinds(), slices.Repeat([]fault{severalAtOnce}, combinations))
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		hands[i%len(hands)], deck = append(hands[i%len(hands)], deck[0]), deck[1:]
	}

	began, total := time.Now(), &tally{kinds: map[string]int{}}
	var running sync.WaitGroup
	for i, shape := range shapes {
		running.Go(func() {
			t.Run(shape.name, func(t *testing.T) {
				newStorm(t, shape, rand.New(rand.NewPCG(seed, uint64(i+1)))).run(hands[i], total)
			})
		})
	}
	running.Wait()
	t.Logf("in %v:\n%v", time.Since(began).Round(time.Second), total)
	if total.afterPowerOff == 0 || total.afterStop == 0 {
		t.Error("the observer did not see both kinds of takeover")
	}
}

// storm does faults to a cluster. It mends only what it broke itself, and gives
// Picket no order but `move`.
type storm struct {
	*rig
	random  *rand.Rand
	kinds   []fault
	spare   bool
	exposed []*lab.Host
	volumes map[*lab.Host]*lab.Volume
	holder  *cluster.Node // when the present fault began
	delays  int           // in force
	story   []string      // of the present fault
}

func newStorm(t *testing.T, shape shape, random *rand.Rand) *storm {
	shape.Tolerance = stormTolerance
	r := newRig(t, shape.links, shape.Options, "max_failovers = 10000\nfailover_window = \"1m\"\nfailure_expiry = \"1s\"")
	r.Settings = fmt.Sprintf("max_fences = 10000\nfence_window = \"1m\"\ncheck_interval = \"2s\"\nhttp = %q", metricsAddress)
	for _, n := range r.Nodes {
		// On a busy machine the lab's BMC takes seconds to switch a host that is booting.
		n.Fence += "login_timeout = \"2s\"\npower_timeout = \"10s\"\n"
	}
	s := &storm{rig: r, random: random, kinds: kinds(), spare: shape.spare, exposed: r.Members(), volumes: map[*lab.Host]*lab.Volume{}}
	if s.spare {
		s.exposed = s.exposed[:1]
	}
	if sandbox.HasUsers() {
		for _, h := range s.exposed {
			var err error
			s.volumes[h], err = h.AddVolume(cluster.StateDir)
			s.Must(err)
		}
	}
	s.start()
	return s
}

func (s *storm) run(faults []fault, total *tally) {
	lives := footprints{}
	s.holder = s.awaitRecovery()
	for i, f := range faults {
		if s.spare {
			s.handBack()
		}
		began := time.Now()
		s.story = nil
		lift := s.inject(f)
		s.Logf("%s fault %d, with the service on %s: %s", began.Format(clockLayout), i+1, s.holder.Name, strings.Join(s.story, ", "))
		if lift != nil {
			s.sleepUpTo(4 * stormTolerance)
			lift()
		}
		lifted := time.Now()
		s.holder = s.awaitRecovery()
		total.addFault(f.name, time.Since(lifted))
		if _, err := s.judge(); err != nil {
			s.FailNow() // and be judged aloud
		}
		lives.sample(s.rig)
	}
	total.addCluster(s)
	if len(lives.read()) < len(gauges) {
		s.Errorf("only these gauges could ever be read: %v", lives.read())
	}
	if longLived := lives.expectFlat(s.T); s.spare && len(faults) >= 2*longLife && longLived == 0 {
		s.Error("no node's daemon lived long enough to show a leak")
	}
}

// handBack moves the service to a. A fault that has been lifted may yet undo a move.
func (s *storm) handBack() {
	ctx := s.Ctx()
	s.Must(s.Lab.Wait(ctx, func() error {
		if s.holder == s.A {
			return nil
		}
		_, err := s.A.Picket(ctx, "move", "web", "a")
		if s.holder = s.awaitRecovery(); s.holder != s.A {
			return errors.Join(errors.New("the service does not go back to a"), err)
		}
		return nil
	}))
}

func (s *storm) inject(f fault) (lift func()) {
	victim := s.victim()
	s.story = append(s.story, fmt.Sprintf("%s (%s)", f.name, victim.Name))
	return f.inject(s, victim)
}

// victim is the holder at least half of the time.
func (s *storm) victim() *lab.Host {
	if other := pick(s, s.exposed); s.random.IntN(2) == 0 || s.spare {
		return other
	}
	return s.holder.Host
}

func (s *storm) victimBesides(h *lab.Host) *lab.Host {
	if s.spare {
		return s.exposed[0]
	}
	return pick(s, s.others(h))
}

func (s *storm) others(h *lab.Host) []*lab.Host {
	return slices.DeleteFunc(s.Members(), func(m *lab.Host) bool { return m == h })
}

func pick[T any](s *storm, from []T) T { return from[s.random.IntN(len(from))] }

func (s *storm) upTo(d time.Duration) time.Duration { return time.Duration(s.random.Int64N(int64(d))) }

func (s *storm) sleepUpTo(d time.Duration) { time.Sleep(s.upTo(d)) }

// tally adds up the figures of all clusters.
type tally struct {
	mu         sync.Mutex
	kinds      map[string]int
	recoveries []time.Duration
	takeovers
	powerCuts, refusedWrites int
}

func (t *tally) addFault(kind string, recovery time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kinds[kind]++
	t.recoveries = append(t.recoveries, recovery.Round(time.Millisecond))
}

func (t *tally) addCluster(s *storm) {
	count, err := s.judge()
	s.Must(err)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.afterPowerOff += count.afterPowerOff
	t.afterStop += count.afterStop
	for _, n := range s.Nodes {
		for _, c := range n.BMC.Commands() {
			if !c.On && !c.Ignored {
				t.powerCuts++
			}
		}
	}
	for _, h := range s.Members() {
		t.refusedWrites += strings.Count(h.Log(), "cannot write to the state directory")
	}
}

func (t *tally) String() string {
	var b strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(t.kinds)) {
		fmt.Fprintf(&b, "%5d  %s\n", t.kinds[kind], kind)
	}
	if n := len(t.recoveries); n > 0 {
		sorted := slices.Sorted(slices.Values(t.recoveries))
		fmt.Fprintf(&b, "%d faults; healthy again after each was lifted: median %v, 99th percentile %v, longest %v\n", n, sorted[n/2], sorted[n*99/100], sorted[n-1])
	}
	fmt.Fprintf(&b, "%d takeovers after a power cut and %d after a stop; %d power cuts by a BMC; a full disk refused the ledger %d times",
		t.afterPowerOff, t.afterStop, t.powerCuts, t.refusedWrites)
	return b.String()
}
