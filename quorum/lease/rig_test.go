package lease

import (
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

const (
	tolerance = 4 * time.Second
	timing    = Timing(tolerance)
	tick      = 5 * time.Millisecond
	peerRun   = 77
)

// rig is one keeper, whose peers, disk and ledger the test plays. Its peers are
// the node a and witnesses.
type rig struct {
	*testing.T
	*Keeper
	now      clock.Instant
	view     View
	answers  map[string]bool // the peers that acknowledge every heartbeat
	sent     map[string]Beat // the keeper's last beat to each
	disk     Marks
	stalled  bool
	words    []Word // as of the last tick
	lastBeat clock.Instant
}

// newRig returns a voter among a and the witnesses, of which only those answer.
func newRig(t *testing.T, witnesses ...string) *rig {
	r := &rig{T: t, now: clock.Instant(time.Hour), answers: map[string]bool{}}
	r.view = View{Timing: timing, Busy: true, Voters: 2 + len(witnesses), Peers: []Peer{{Name: "a", ID: 1, Voter: true, Accusable: true, Incarnation: 5}}}
	for _, name := range witnesses {
		r.view.Peers = append(r.view.Peers, Peer{Name: name, ID: 2, Voter: true})
		r.answers[name] = true
	}
	r.restart()
	return r
}

func (r *rig) restart() {
	r.Keeper, r.sent = New(r.now, uint64(r.now), r.disk, 0), map[string]Beat{}
	r.SetView(r.now, r.view)
	r.tick()
}

// ledger changes what the ledger says of a.
func (r *rig) ledger(change func(a *Peer)) {
	change(&r.view.Peers[0])
	r.SetView(r.now, r.view)
}

func (r *rig) apply(w Word) {
	r.ledger(func(a *Peer) { a.Word, a.Standing = w.Number, w.Accuse })
}

func (r *rig) tick() {
	r.now = r.now.Add(tick)
	var asked []string
	r.Tick(r.now, func(to string, beat Beat) { r.sent[to], asked = beat, append(asked, to) })
	for _, name := range asked {
		if r.answers[name] {
			r.Receive(r.now, name, r.echo(r.sent[name], Beat{Lease: tolerance}))
		}
	}
	if !r.stalled {
		if marks, ok := r.Unsaved(); ok {
			r.disk = marks
			r.Saved(marks)
		}
	}
	r.words = r.Words(r.now)
}

func (r *rig) pass(d time.Duration) {
	for range d / tick {
		r.tick()
	}
}

// echo completes a peer's beat with a new number and the echo of the keeper's.
func (r *rig) echo(of, beat Beat) Beat {
	r.lastBeat++
	beat.Run, beat.Number, beat.EchoRun, beat.Echo = peerRun, r.lastBeat, of.Run, of.Number
	return beat
}

// heartbeat returns a's next heartbeat.
func (r *rig) heartbeat() Beat {
	return r.echo(r.sent["a"], Beat{Interval: timing.Interval(true), Slack: timing.slack(true, 0)})
}

// deliver gives the keeper a heartbeat from a, and returns the lease that it earns.
func (r *rig) deliver(beat Beat) time.Duration {
	reply, _ := r.Receive(r.now, "a", beat)
	if reply == nil {
		return 0
	}
	r.sent["a"] = *reply
	return reply.Lease
}

func (r *rig) ask() time.Duration { return r.deliver(r.heartbeat()) }

func (r *rig) accuses() bool {
	return slices.ContainsFunc(r.words, func(w Word) bool { return w.Accuse })
}

// awaitAccusation lets time pass, calling each at every tick, and returns how long it took.
func (r *rig) awaitAccusation(each ...func()) time.Duration {
	r.Helper()
	began := r.now
	for r.tick(); !r.accuses(); r.tick() {
		if r.now.Sub(began) > 20*tolerance {
			r.Fatal("it never accuses")
		}
		for _, f := range each {
			f()
		}
	}
	return r.now.Sub(began)
}

func (r *rig) neverAccuses(d time.Duration) {
	r.Helper()
	for range d / tick {
		if r.tick(); r.accuses() {
			r.Fatalf("it accuses: %+v", r.words)
		}
	}
}

// retraction returns the keeper's only word, which must be one.
func (r *rig) retraction() Word {
	r.Helper()
	if r.tick(); len(r.words) != 1 || r.accuses() {
		r.Fatalf("it says %+v, and not one retraction", r.words)
	}
	return r.words[0]
}
