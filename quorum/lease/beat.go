package lease

import (
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

// Beat is a heartbeat or the reply to one. Its number is the instant at which it
// was sent, so an echo tells its sender when that was.
type Beat struct {
	Run     uint64        `cbor:"1,keyasint"`
	Number  clock.Instant `cbor:"2,keyasint"`
	EchoRun uint64        `cbor:"3,keyasint"`
	Echo    clock.Instant `cbor:"4,keyasint"`

	// A heartbeat says when the next is due, and what lease it needs beyond the tolerance.
	Interval time.Duration `cbor:"5,keyasint,omitempty"`
	Slack    time.Duration `cbor:"6,keyasint,omitempty"`

	// A reply grants a lease from the echoed instant, asks for a heartbeat with a
	// newer echo, or refuses by doing neither.
	Lease time.Duration `cbor:"7,keyasint,omitempty"`
	Again bool          `cbor:"8,keyasint,omitempty"`
}

func (b Beat) asks() bool { return b.Interval > 0 }

type peer struct {
	Peer
	run    uint64
	number clock.Instant // its latest, to be echoed
	// The newest of this member's numbers that its heartbeats and replies have echoed.
	askEcho, replyEcho clock.Instant
	heard              clock.Instant

	// This member's heartbeats to it.
	askAt   clock.Instant
	asked   clock.Instant // the oldest still unanswered, or zero
	overdue bool
	rtt     time.Duration
	granted clock.Instant

	// Its heartbeats to this member.
	expected   clock.Instant
	jitter     jitter
	promised   clock.Instant // no accusation before this, whatever else holds
	patience   clock.Instant // no accusation for silence before this
	retracting bool          // the last mark is spent
}

func (k *Keeper) beat(now clock.Instant, echoRun uint64, echo clock.Instant) Beat {
	k.number = max(k.number+1, now)
	return Beat{Run: k.run, Number: k.number, EchoRun: echoRun, Echo: echo}
}

// eager reports whether to beat at the busy pace: with a service, or to regain the lease.
func (k *Keeper) eager(now clock.Instant, p *peer) bool {
	return k.busy || now >= k.until && k.hears(now, p)
}

func (k *Keeper) ask(now clock.Instant, p *peer) Beat {
	busy := k.eager(now, p)
	b := k.beat(now, p.run, p.number)
	b.Interval, b.Slack = k.timing.Interval(busy), k.timing.slack(busy, p.rtt)
	if p.overdue = p.asked != 0; !p.overdue {
		p.asked = b.Number
	}
	p.askAt = now.Add(k.timing.Resend(busy) + p.rtt*3/2)
	if now.Sub(p.asked) > k.timing.Longest() {
		// Haste saves nothing any more. It will speak up when it is back.
		p.askAt = now.Add(k.timing.Interval(false))
	}
	return b
}

// Receive takes a beat from a peer. It returns the reply to send, if any, and
// whether the beat is news: proof that the peer hears this member, and no replay.
func (k *Keeper) Receive(now clock.Instant, from string, b Beat) (reply *Beat, news bool) {
	p := k.byName[from]
	if p == nil {
		return nil, false
	}
	k.observe(now)

	echoed := &p.replyEcho
	if b.asks() {
		echoed = &p.askEcho
	}
	news = b.EchoRun == k.run && b.Echo > *echoed && b.Echo <= k.number
	latest := b.Run != p.run || b.Number > p.number
	if news {
		*echoed, p.heard = b.Echo, now
	}
	// Only news may introduce another run: anything else could be a replay.
	if latest && (news || b.Run == p.run) {
		p.run, p.number = b.Run, b.Number
	}

	switch {
	case !b.asks():
		if news {
			k.answered(now, p, b)
		}
		return nil, news
	case !latest && !news:
		return nil, false
	}
	r := k.beat(now, b.Run, b.Number)
	if r.Again = !news; news {
		r.Lease = k.acknowledge(now, p, b)
		if p.overdue {
			p.askAt = min(p.askAt, now)
		}
	}
	return &r, news
}

// answered takes the reply to one of this member's heartbeats.
func (k *Keeper) answered(now clock.Instant, p *peer, b Beat) {
	p.patience = max(p.patience, now.Add(k.timing.Tolerance()+k.timing.Resend(false)+k.timing.margin()))
	// A longer wait was a pause, which says nothing of the link.
	if sample := max(now.Sub(b.Echo), 0); sample < k.timing.Recent() {
		p.rtt += (sample - p.rtt) / 8
	}
	if b.Lease > 0 {
		p.granted = max(p.granted, b.Echo.Add(b.Lease))
		k.renew(now)
	}
	if b.Echo < p.asked {
		return
	}
	p.asked, p.overdue = 0, false
	p.askAt = b.Echo.Add(k.timing.Interval(k.eager(now, p)))
	if b.Again {
		p.askAt = now
	}
}

// acknowledge hears a heartbeat, and returns the lease that it earns, if any.
func (k *Keeper) acknowledge(now clock.Instant, p *peer, b Beat) time.Duration {
	if late := now.Sub(p.expected); p.expected != 0 && late < k.timing.Recent() {
		p.jitter.add(late)
	}
	p.expected = now.Add(b.Interval)

	lease := k.timing.Tolerance() + min(max(b.Slack, 0), k.timing.Recent())
	wait := k.timing.Tolerance() + min(b.Interval+p.jitter.allowance(), k.timing.Recent())
	p.patience = max(p.patience, now.Add(max(promise(lease), wait)))
	if k.withholds(p) {
		return 0
	}
	lease = min(lease, k.marks.Longest, k.durable.Longest)
	p.promised = max(p.promised, now.Add(promise(lease)))
	return lease
}
