package lease

import (
	"maps"
	"time"

	"github.com/picket-ha/picket/internal/clock"
)

// Word is an accusation or a retraction that belongs in the ledger. A
// retraction's number follows that of the accusation which it ends.
type Word struct {
	Target      string
	Incarnation uint64
	Number      uint64
	Accuse      bool
	Silence     time.Duration
}

// observe discounts the silence that may be this member's own fault.
func (k *Keeper) observe(now clock.Instant) {
	if stalled := now.Sub(k.wake); stalled > k.timing.Resend(true) {
		for _, p := range k.peers {
			if p.patience >= k.wake {
				p.patience = p.patience.Add(stalled)
			}
		}
		k.wake = now
	}
	if !k.HearsMajority(now) {
		for _, p := range k.peers {
			k.forgive(now, p)
		}
	}
}

// forgive starts counting the peer's silence anew.
func (k *Keeper) forgive(now clock.Instant, p *peer) {
	p.patience = max(p.patience, now.Add(promise(k.timing.Tolerance()+k.timing.slack(true, p.rtt))))
}

// accuseAt is when the peer may be accused if nothing more is heard.
func (p *peer) accuseAt() clock.Instant {
	switch {
	case !p.Accusable:
		return clock.Never
	case p.Expelled:
		return p.promised
	}
	return max(p.promised, p.patience)
}

// open reports whether an accusation of the peer may be, or yet come, in force.
func (k *Keeper) open(p *peer) bool {
	mark := k.marks.Accused[p.Name]
	return mark != 0 && p.Word <= mark
}

func (k *Keeper) withholds(p *peer) bool { return k.open(p) || p.Condemned || p.Expelled }

// mark ends acknowledgements to a peer that is due to be accused.
func (k *Keeper) mark(p *peer) {
	mark := k.marks.Accused[p.Name]
	if p.Condemned || !p.retracting && (p.Word < mark || p.Word == mark && p.Standing) {
		return
	}
	k.marks.Accused[p.Name] = max(mark+1, p.Word) + 1
	p.retracting, k.unsaved = false, true
}

// boundPromises keeps Marks.Longest in step with the tolerance. It is lowered
// only once no longer promise is left.
func (k *Keeper) boundPromises(now clock.Instant) {
	longest := k.timing.Longest()
	if longest == k.marks.Longest {
		return
	}
	for _, p := range k.peers {
		if p.promised > now.Add(promise(longest)) {
			return
		}
	}
	k.marks.Longest, k.unsaved = longest, true
	k.durable.Longest = min(k.durable.Longest, longest)
}

// Unsaved returns marks that must be written to disk, once each.
func (k *Keeper) Unsaved() (Marks, bool) {
	if !k.unsaved {
		return Marks{}, false
	}
	k.unsaved = false
	return Marks{Accused: maps.Clone(k.marks.Accused), Longest: k.marks.Longest}, true
}

// Saved says that marks from Unsaved are on disk.
func (k *Keeper) Saved(m Marks) { k.durable = m }

// Words returns what this member has to say and the ledger does not have yet.
func (k *Keeper) Words(now clock.Instant) []Word {
	var words []Word
	for _, p := range k.peers {
		if !p.Accusable || !k.open(p) {
			continue
		}
		mark := k.marks.Accused[p.Name]
		switch {
		case now < p.accuseAt():
			p.retracting = true
			words = append(words, Word{Target: p.Name, Number: mark + 1})
		case !p.retracting && p.Word < mark && k.durable.Accused[p.Name] == mark:
			w := Word{Target: p.Name, Incarnation: p.Incarnation, Number: mark, Accuse: true}
			if p.heard != 0 {
				w.Silence = p.accuseAt().Sub(p.heard)
			}
			words = append(words, w)
		}
	}
	return words
}
