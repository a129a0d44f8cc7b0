package report

import (
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/quorum/ledger"
)

// Event is a line of history. Its time is from the clock of the member that
// recorded it, so only the order of events is exact.
type Event struct {
	Time    time.Time        `json:"time"`
	Kind    ledger.EventKind `json:"kind"`
	Node    string           `json:"node"`
	Service string           `json:"service"`
	Token   ledger.Token     `json:"token"`
	Text    string           `json:"text"` // readable on its own
	By      string           `json:"by"`   // the member that recorded it
	Index   ledger.Index     `json:"index"`
}

// Concerns reports whether the event is about the node or service of that name.
func (e Event) Concerns(name string) bool {
	return e.Node == name || e.Service == name || strings.HasPrefix(e.Service, name+"@")
}

// History returns the events that the ledger keeps, oldest first. The state may be nil.
func History(s *ledger.State) []Event {
	if s == nil {
		return []Event{}
	}
	return Events(s.History)
}

// Events words some of the ledger's events.
func Events(recorded []ledger.Event) []Event {
	events := make([]Event, len(recorded))
	for i, e := range recorded {
		events[i] = Event{
			Time: time.Unix(0, e.Time).UTC(), Kind: e.Kind, Node: e.Node, Service: e.Service, Token: e.Token,
			Text: Text(sentence(e)), By: e.By, Index: e.Index,
		}
	}
	return events
}

// sentences completes the text of each kind that needs it.
var sentences = map[ledger.EventKind]string{
	ledger.Founded:     "the cluster is founded, {text}",
	ledger.Configured:  "configuration {text}",
	ledger.Admitted:    "{node} gets a vote; {text}",
	ledger.Dismissed:   "{node} loses its vote: {text}",
	ledger.Joined:      "{node} joins: {text}",
	ledger.Departed:    "{node} leaves: {text}",
	ledger.Retracted:   "{text} of {node}",
	ledger.Expelled:    "{node} is expelled: {text}",
	ledger.Fenced:      "{node} is off: {text}",
	ledger.FenceFailed: "{by} could not fence {node}: {text}",
	ledger.PoweredOn:   "{node} is powered on: {text}",
	ledger.LeftOff:     "{node} stays off: {text}",
	ledger.DeviceBad:   "a fence device of {node} fails: {text}",
	ledger.DeviceGood:  "a fence device of {node} is mended: {text}",
	ledger.Granted:     "{service} is granted to {node} with token {token}: {text}",
	ledger.Running:     "{service} runs on {node}",
	ledger.Released:    "{node} no longer holds {service}: {text}",
	ledger.Failed:      "{service} failed on {node}: {text}",
	ledger.Synced:      "{service} on {node}: {text}",
}

// isTally reports whether the event stands for others that the ledger left out.
func isTally(e ledger.Event) bool {
	return e.Node == "" && e.Service == "" && strings.HasPrefix(e.Text, "and ")
}

func sentence(e ledger.Event) string {
	form, known := sentences[e.Kind]
	switch {
	case isTally(e):
		form = "{text} events of the kind " + string(e.Kind)
	case e.Kind == ledger.Founded && e.Node != "":
		form = "on {node}, the cluster is {text}"
	case known:
	case e.Kind == ledger.Ordered && e.Service != "":
		form = "an operator's order for {service}: {text}"
	case e.Kind == ledger.Ordered && e.Node != "":
		form = "an operator's order for {node}: {text}"
	case e.Kind == ledger.Ordered:
		form = "an operator's order: {text}"
	case e.Kind == ledger.Noted && e.Service != "":
		form = "{service} on {node}: {text}"
	case e.Kind == ledger.Noted:
		form = "{node}: {text}"
	default:
		form = "{text}"
	}
	return strings.TrimSuffix(strings.NewReplacer("{text}", e.Text, "{node}", e.Node, "{service}", e.Service, "{by}", e.By,
		"{token}", strconv.FormatUint(uint64(e.Token), 10)).Replace(form), ": ")
}
