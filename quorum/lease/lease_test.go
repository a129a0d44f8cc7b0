package lease

import (
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

func TestLeaseCountsFromWhenTheHeartbeatWasSent(t *testing.T) {
	r := newRig(t)
	heartbeat, sentAt := r.sent["a"], r.now
	r.pass(time.Second)
	r.Receive(r.now, "a", r.echo(heartbeat, Beat{Lease: tolerance}))
	if got := r.Until().Sub(sentAt); got != tolerance {
		t.Errorf("the lease ends %v after the heartbeat", got)
	}
}

func TestLeaseLastsAsLongAsTheAcknowledgementSays(t *testing.T) {
	r := newRig(t)
	r.Receive(r.now, "a", r.echo(r.sent["a"], Beat{Lease: tolerance / 4}))
	if got := r.Until().Sub(r.now); got != tolerance/4 {
		t.Errorf("a voter with a shorter tolerance gave a lease of %v", got)
	}
}

func TestAcknowledgementToAnEarlierRunGivesNoLease(t *testing.T) {
	r := newRig(t)
	late := r.echo(r.sent["a"], Beat{Lease: tolerance})
	r.restart()
	if _, news := r.Receive(r.now, "a", late); news || r.Until() != 0 {
		t.Errorf("news is %v, and the lease ends at %d", news, r.Until())
	}
}

func TestAcknowledgementOfAHeartbeatNeverSentGivesNoLease(t *testing.T) {
	r := newRig(t)
	reply := r.echo(r.sent["a"], Beat{Lease: tolerance})
	reply.Echo = r.now.Add(time.Hour)
	if r.Receive(r.now, "a", reply); r.Until() != 0 {
		t.Errorf("the lease ends at %d", r.Until())
	}
}

func TestLeaseNeedsAMajority(t *testing.T) {
	for voters, needed := range map[int]int{3: 1, 4: 2, 5: 2, 6: 3} {
		witnesses := []string{"w", "x", "y", "z"}[:voters-2]
		r := newRig(t, witnesses...)
		clear(r.answers)
		r.restart()
		for i, name := range witnesses {
			r.Receive(r.now, name, r.echo(r.sent[name], Beat{Lease: tolerance}))
			if leased := r.now < r.Until(); leased != (i+1 >= needed) {
				t.Errorf("%d voters, %d acknowledgements: leased is %v", voters, i+1, leased)
			}
		}
	}
}

func TestMemberWithoutAVoteGivesNoLease(t *testing.T) {
	r := newRig(t)
	r.ledger(func(a *Peer) { a.Voter = false })
	r.answers["a"] = true
	if r.pass(tolerance); r.Until() != 0 || r.HearsMajority(r.now) {
		t.Error("it counts towards the majority")
	}
}

func TestLeaseOfAnEarlierRunIsAdopted(t *testing.T) {
	r := newRig(t, "w")
	k := New(r.now, 2, r.disk, r.Until())
	if k.SetView(r.now, r.view); k.Until() != r.Until() {
		t.Errorf("the lease ends at %d, and not at %d", k.Until(), r.Until())
	}
}

func TestRestartedVoterAcknowledgesAtOnce(t *testing.T) {
	r := newRig(t, "w")
	r.restart()
	if lease := r.ask(); lease < tolerance {
		t.Errorf("it grants %v", lease)
	}
}

func TestNoLeaseIsLongerThanTheDiskRemembers(t *testing.T) {
	r := newRig(t, "w")
	r.stalled, r.view.Timing = true, 10*timing
	r.SetView(r.now, r.view)
	r.tick()
	if lease := r.ask(); lease > r.disk.Longest {
		t.Errorf("it grants %v, and after a crash would wait only %v", lease, r.disk.Longest)
	}
}

func TestCondemnedOrExpelledNodeIsNotAcknowledged(t *testing.T) {
	for name, change := range map[string]func(*Peer){
		"condemned": func(a *Peer) { a.Condemned = true },
		"expelled":  func(a *Peer) { a.Expelled = true },
	} {
		r := newRig(t, "w")
		r.ledger(change)
		if lease := r.ask(); lease != 0 || !r.Contact(r.now, "a").Reachable {
			t.Errorf("%s: it should be heard and get no lease, but got %v", name, lease)
		}
	}
}

// Two real keepers, with a gap that begins at every phase of the heartbeat.
func TestGapShorterThanTheToleranceCostsNoLease(t *testing.T) {
	for phase := time.Duration(0); phase < timing.Interval(true); phase += tick {
		now, names := clock.Instant(time.Hour), []string{"a", "b"}
		keepers := map[string]*Keeper{}
		for i, name := range names {
			keepers[name] = New(now, uint64(i+1), Marks{Longest: timing.Longest()}, 0)
			keepers[name].SetView(now, View{Timing: timing, Busy: true, Voters: 2, Peers: []Peer{{Name: names[1-i], Voter: true}}})
		}
		gap := now.Add(time.Second + phase)
		for ; now < gap.Add(2*tolerance); now = now.Add(tick) {
			if now >= gap && now >= keepers["a"].Until() {
				t.Fatalf("phase %v: the lease ended %v after the gap began", phase, now.Sub(gap))
			}
			for _, name := range names {
				keepers[name].Tick(now, func(to string, b Beat) {
					if now >= gap && now < gap.Add(tolerance) {
						return
					}
					if reply, _ := keepers[to].Receive(now, name, b); reply != nil {
						keepers[name].Receive(now, to, *reply)
					}
				})
			}
		}
	}
}
