package ledger

import (
	"fmt"
	"maps"
	"slices"
)

// EventKind says what an Event records.
type EventKind string

// The kinds of event.
const (
	Founded     EventKind = "founded"
	Configured  EventKind = "configured"
	Admitted    EventKind = "admitted"
	Dismissed   EventKind = "dismissed"
	Joined      EventKind = "joined"
	Departed    EventKind = "left"
	Accused     EventKind = "accused"
	Retracted   EventKind = "retracted"
	Expelled    EventKind = "expelled"
	Condemned   EventKind = "verdict"
	Fenced      EventKind = "fenced"
	FenceFailed EventKind = "fence-failed"
	PoweredOn   EventKind = "powered-on"
	LeftOff     EventKind = "left-off"
	DeviceBad   EventKind = "device-failed"
	DeviceGood  EventKind = "device-ok"
	Granted     EventKind = "granted"
	Running     EventKind = "running"
	Released    EventKind = "released"
	Failed      EventKind = "failed"
	Synced      EventKind = "in-sync"
	Ordered     EventKind = "ordered"
	Noted       EventKind = "note"
)

// Event is one line of history.
type Event struct {
	Index   Index
	Time    int64 // Unix nanoseconds, on the clock of the member that proposed it
	Kind    EventKind
	By      string `cbor:",omitempty"` // the member that proposed it
	Node    string `cbor:",omitempty"`
	Service string `cbor:",omitempty"`
	Token   Token  `cbor:",omitempty"`
	Text    string
}

const (
	// HistoryLimit is how many events are kept.
	HistoryLimit = 1000
	// A command that moves a thousand services must not push out its own cause.
	eventsOfAKind = 16
	textLimit     = 2000
)

func (c *change) record(e Event) {
	if c.counts == nil {
		c.counts = map[EventKind]int{}
	}
	if c.counts[e.Kind]++; c.counts[e.Kind] <= eventsOfAKind {
		c.append(e)
	}
}

func (c *change) summarize() {
	for _, kind := range slices.Sorted(maps.Keys(c.counts)) {
		if more := c.counts[kind] - eventsOfAKind; more > 0 {
			c.append(Event{Kind: kind, Text: fmt.Sprintf("and %d more", more)})
		}
	}
}

func (c *change) append(e Event) {
	e.Index, e.Time, e.By = c.Index, c.time, c.by.Name
	e.Text = e.Text[:min(len(e.Text), textLimit)]
	c.History = append(c.History[max(0, len(c.History)+1-HistoryLimit):], e)
}

// Since returns the events of the entries after index.
func (s *State) Since(index Index) []Event {
	i := len(s.History)
	for i > 0 && s.History[i-1].Index > index {
		i--
	}
	return s.History[i:]
}

// Note adds a node's line to the history. Number is Member.Notes+1.
type Note struct {
	Number        uint64
	Service, Text string
}

func (op Note) apply(c *change) error {
	if op.Number != c.by.Notes+1 {
		return ErrSuperseded
	}
	c.by.Notes++
	c.record(Event{Kind: Noted, Node: c.by.Name, Service: op.Service, Text: op.Text})
	return nil
}
