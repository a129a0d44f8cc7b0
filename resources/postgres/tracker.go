package postgres

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

// sender is one standby's row in pg_stat_replication.
type sender struct {
	pid       int
	streaming bool
	sync      bool
	flushed   wal.LSN
}

// observation is what a primary showed at one moment.
type observation struct {
	now     clock.Instant
	senders map[string]sender // by node
	setting string            // synchronous_standby_names
	// settled says that the checkpointer, which switches waiting on for all
	// backends, has had time to read the configuration.
	settled bool
	flushed wal.LSN // read after the rest
}

// candidate is how far one standby has come.
type candidate struct {
	last        sender
	behindSince clock.Instant // since when it has lacked WAL and flushed none; zero if not
	named       bool          // commits wait for it
	target      wal.LSN       // covers every commit that did not wait for it; zero until known
	proven      bool          // it holds every acknowledged commit
}

// tracker decides which standbys commits wait for, and which hold them all.
type tracker struct {
	candidates map[string]*candidate // nil until the first step
	flushed    wal.LSN               // the primary's position at the previous step
}

// decision is the outcome of a step.
type decision struct {
	waitFor []string
	holders []string
	stalled []int // the senders of standbys that have stopped flushing
}

// distrust makes every standby prove itself again, because commits may have been
// acknowledged without it.
func (t *tracker) distrust() { t.candidates = map[string]*candidate{} }

// step moves each standby at most one stage on: it is named once it keeps up,
// given a target once commits are seen to wait for it, and proven once it has
// flushed that. The caller puts waitFor into force before the next step.
func (t *tracker) step(o observation, required, wanted []string, tolerance time.Duration) decision {
	if t.candidates == nil {
		// The record is true of a server that has waited for it all along.
		t.candidates = map[string]*candidate{}
		for _, node := range required {
			t.candidates[node] = &candidate{named: true, proven: true}
		}
	}
	var d decision
	next := map[string]*candidate{}
	for _, node := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(required, wanted, slices.Collect(maps.Keys(o.senders)))))) {
		c := t.candidates[node]
		if c == nil {
			c = &candidate{}
		}
		next[node] = c
		s := o.senders[node]
		stalled := c.observe(s, o, tolerance)
		if stalled {
			d.stalled = append(d.stalled, s.pid)
		}
		switch {
		case stalled || !s.streaming || !slices.Contains(wanted, node):
			c.named, c.target, c.proven = false, 0, false
		case !c.named:
			c.named = s.flushed >= o.flushed || t.flushed != 0 && s.flushed >= t.flushed
		case !c.proven:
			if c.target == 0 && s.sync && o.settled {
				c.target = o.flushed
			}
			c.proven = c.target != 0 && s.flushed >= c.target
		}
		if c.named = c.named || slices.Contains(required, node); c.named {
			d.waitFor = append(d.waitFor, node)
		}
		if c.proven {
			d.holders = append(d.holders, node)
		}
	}
	t.candidates, t.flushed = next, o.flushed
	return d
}

// observe says whether the standby has lacked WAL and flushed none for too long.
func (c *candidate) observe(s sender, o observation, tolerance time.Duration) (stalled bool) {
	switch {
	case s.pid == 0 || s.flushed >= o.flushed:
		c.behindSince = 0
	case c.behindSince == 0 || s.pid != c.last.pid || s.flushed != c.last.flushed:
		c.behindSince = o.now
	}
	c.last = s
	return c.behindSince != 0 && o.now.Sub(c.behindSince) > tolerance
}

// withinLag returns, sorted, the wanted standbys that stream and lack at most
// maxLag bytes.
func withinLag(o observation, wanted []string, maxLag uint64) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(wanted)), func(node string) bool {
		s := o.senders[node]
		return !s.streaming || s.flushed+wal.LSN(maxLag) < o.flushed
	})
}

// keepOnly forgets the standbys that are not on record, after a step whose
// decision may not be in force.
func (t *tracker) keepOnly(required []string) {
	maps.DeleteFunc(t.candidates, func(node string, _ *candidate) bool { return !slices.Contains(required, node) })
}

// trusted returns the standbys whose standing rests on commits having waited for them.
func (t *tracker) trusted(required []string) []string {
	if t.candidates == nil {
		return required
	}
	var nodes []string
	for node, c := range t.candidates {
		if c.proven || c.target != 0 {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// waitsForAll says whether a value of synchronous_standby_names has the form that
// Picket writes, and includes every one of nodes.
func waitsForAll(setting string, nodes []string) bool {
	count, list, _ := strings.Cut(strings.TrimSuffix(setting, ")"), " (")
	names := strings.Split(list, ", ")
	return !slices.ContainsFunc(nodes, func(node string) bool {
		return count != "FIRST "+strconv.Itoa(len(names)) || !slices.Contains(names, slotName(node))
	})
}
