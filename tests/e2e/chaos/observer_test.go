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
)

const clockLayout = "15:04:05.000"

// observer is what is known from outside Picket.
type observer struct {
	journal  string
	cuts     []span // of power, by the test
	silences []span
}

// span is a time in which a host had no power, or could tell nobody anything.
type span struct {
	host        string
	from, until time.Time // until is zero while it lasts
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

// silence records that the host can reach no member until endSilences.
func (o *observer) silence(host string) {
	o.silences = append(o.silences, span{host: host, from: time.Now()})
}

// endSilences precedes anything that may let a silent host be heard.
func (o *observer) endSilences() {
	for i, s := range o.silences {
		if s.until.IsZero() {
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
				cuts = append(cuts, span{n.Name, c.At, c.At})
			}
		}
	}
	for _, h := range r.Members() {
		if line := daemonFailure.FindString(h.Log()); line != "" {
			err = errors.Join(err, fmt.Errorf("the daemon on %s failed: %s", h.Name, line))
		}
	}
	count, journalErr := judgeJournal(entries, cuts, r.silences)
	return count, errors.Join(err, journalErr, r.Lab.OneHolder(r.vip))
}

// judgeJournal wants one process at a time, and for each takeover a larger
// token and, beforehand, a power cut or a stop that the others can have heard of.
func judgeJournal(entries []entry, cuts []span, silences []span) (count takeovers, err error) {
	var last entry
	var stopped time.Time
	for _, e := range entries {
		switch {
		case e.event == "overlap":
			return count, fmt.Errorf("two processes ran at once: %v, after %v", e, last)
		case e.event == "stop":
			stopped = e.at
			continue
		case e.token < last.token, e.token == last.token && e.node != last.node:
			return count, fmt.Errorf("the token did not grow: %v, after %v", e, last)
		case last.node == "", e.node == last.node:
		case slices.ContainsFunc(cuts, func(c span) bool { return c.host == last.node && c.until.After(last.at) && c.from.Before(e.at) }):
			count.afterPowerOff++
		case stopped.After(last.at) && !slices.ContainsFunc(silences, func(s span) bool {
			return s.host == last.node && s.from.Before(stopped) && (s.until.IsZero() || s.until.After(e.at))
		}):
			count.afterStop++
		default:
			return count, fmt.Errorf("a takeover with neither a power cut nor a stop that could be reported: %v, after %v", e, last)
		}
		last = e
	}
	return count, nil
}

func TestObserverTellsEvidenceFromSilence(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	first, stop, next := entry{at(1), "start", "a", 1}, entry{at(3), "stop", "a", 1}, entry{at(5), "start", "b", 2}
	for name, tc := range map[string]struct {
		entries  []entry
		cuts     []span
		silences []span
		safe     bool
	}{
		"stop":                   {entries: []entry{first, stop, next}, safe: true},
		"power cut":              {entries: []entry{first, next}, cuts: []span{{"a", at(4), at(4)}}, safe: true},
		"stop, heard of later":   {entries: []entry{first, stop, next}, silences: []span{{"a", at(2), at(4)}}, safe: true},
		"stop, never heard of":   {entries: []entry{first, stop, next}, silences: []span{{"a", at(2), at(6)}}},
		"power cut too late":     {entries: []entry{first, next}, cuts: []span{{"a", at(6), at(6)}}},
		"power cut of another":   {entries: []entry{first, next}, cuts: []span{{"c", at(4), at(4)}}},
		"same token on two":      {entries: []entry{first, stop, {at(5), "start", "b", 1}}},
		"two processes together": {entries: []entry{first, {at(2), "overlap", "a", 1}}},
	} {
		if _, err := judgeJournal(tc.entries, tc.cuts, tc.silences); (err == nil) != tc.safe {
			t.Errorf("%s: judged %v", name, err)
		}
	}
}
