package chaos

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
)

const clockLayout = "15:04:05.000"

// observer is what is known from outside Picket.
type observer struct {
	journal  string
	cuts     []cut // by the test
	silences []silence
}

// cut says that a host lost its power at some moment between two times.
type cut struct {
	host        string
	from, until time.Time
}

// silence is a time in which a holder could tell nobody that it had stopped.
type silence struct {
	host        string
	from, until time.Time // until is zero while it lasts
	crashed     bool      // so healing the network does not end it
}

// entry is a line that the service wrote about itself.
type entry struct {
	at          time.Time
	event, node string
	token       uint64
}

func (e entry) String() string {
	return fmt.Sprintf("%s on %s with token %d at %s", e.event, e.node, e.token, e.at.Format(clockLayout))
}

func (o *observer) entries() (entries []entry, err error) {
	text, err := os.ReadFile(o.journal)
	for line := range strings.Lines(string(text)) {
		var e entry
		var micros int64
		if _, err := fmt.Sscan(line, &micros, &e.event, &e.node, &e.token); err != nil {
			return nil, fmt.Errorf("journal line %q: %w", line, err)
		}
		e.at = time.UnixMicro(micros)
		entries = append(entries, e)
	}
	return entries, err
}

// silenced records that h reaches no member, if it has yet to give up the address.
func (r *rig) silenced(h *lab.Host, crashed bool) {
	if now := time.Now(); slices.Contains(r.Lab.Holders(r.VIP), h) {
		r.silences = append(r.silences, silence{host: h.Name, from: now, crashed: crashed})
	}
}

// endSilences precedes anything that may let a silent host be heard.
func (o *observer) endSilences() {
	for i, s := range o.silences {
		if s.until.IsZero() && !s.crashed {
			o.silences[i].until = time.Now()
		}
	}
}

// takeovers counts changes of holder by the evidence that allowed them.
type takeovers struct{ afterPowerOff, afterStop int }

var daemonFailure = regexp.MustCompile(`.*(panic: |fatal error: |picket(d|-witness) ended: exit status).*`)

// judge checks all that has happened so far.
func (r *rig) judge() (takeovers, error) {
	entries, err := r.entries()
	cuts := slices.Clone(r.cuts)
	for _, n := range r.Nodes {
		for _, c := range n.BMC.Commands() {
			if !c.On && !c.Ignored {
				cuts = append(cuts, cut{n.Name, c.At, c.At})
			}
		}
	}
	for _, h := range r.Members() {
		if line := daemonFailure.FindString(h.Log()); line != "" {
			err = errors.Join(err, fmt.Errorf("the daemon on %s failed: %s", h.Name, line))
		}
	}
	count, journalErr := judgeJournal(entries, cuts, r.silences)
	return count, errors.Join(err, journalErr, r.Lab.OneHolder(r.VIP))
}

// judgeJournal wants one process at a time, a larger token for each takeover,
// and no takeover from a silent holder before its power was cut.
func judgeJournal(entries []entry, cuts []cut, silences []silence) (count takeovers, err error) {
	var last entry
	for _, e := range entries {
		cutSince := func(host string, since time.Time) bool {
			return slices.ContainsFunc(cuts, func(c cut) bool { return c.host == host && c.until.After(since) && c.from.Before(e.at) })
		}
		for _, s := range silences {
			if s.host != e.node && s.from.Before(e.at) && (s.until.IsZero() || s.until.After(e.at)) && !cutSince(s.host, s.from) {
				return count, fmt.Errorf("%v, while %s had power and had been silent since %s", e, s.host, s.from.Format(clockLayout))
			}
		}
		switch {
		case e.event == "overlap":
			return count, fmt.Errorf("two processes ran at once: %v, after %v", e, last)
		case e.token < last.token, e.token == last.token && e.node != last.node:
			return count, fmt.Errorf("the token did not grow: %v, after %v", e, last)
		case last.node == "", e.node == last.node:
		case cutSince(last.node, last.at):
			count.afterPowerOff++
		default: // the lock was free
			count.afterStop++
		}
		last = e
	}
	return count, nil
}

func TestObserverTellsEvidenceFromSilence(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	first := entry{at(1), "start", "a", 1}
	takeover, silent := []entry{first, {at(5), "start", "b", 2}}, []silence{{host: "a", from: at(3)}}
	for name, tc := range map[string]struct {
		entries  []entry
		cuts     []cut
		silences []silence
		safe     bool
	}{
		"stop":                   {entries: takeover, safe: true},
		"stop, heard of later":   {entries: takeover, silences: []silence{{host: "a", from: at(3), until: at(4)}}, safe: true},
		"power cut":              {entries: takeover, silences: silent, cuts: []cut{{"a", at(4), at(4)}}, safe: true},
		"silence alone":          {entries: takeover, silences: silent},
		"power cut too early":    {entries: takeover, silences: silent, cuts: []cut{{"a", at(2), at(2)}}},
		"power cut too late":     {entries: takeover, silences: silent, cuts: []cut{{"a", at(6), at(6)}}},
		"power cut of another":   {entries: takeover, silences: silent, cuts: []cut{{"c", at(4), at(4)}}},
		"same token on two":      {entries: []entry{first, {at(5), "start", "b", 1}}},
		"smaller token":          {entries: []entry{first, {at(5), "start", "a", 0}}},
		"two processes together": {entries: []entry{first, {at(2), "overlap", "a", 1}}},
	} {
		if _, err := judgeJournal(tc.entries, tc.cuts, tc.silences); (err == nil) != tc.safe {
			t.Errorf("%s: judged %v", name, err)
		}
	}
}
