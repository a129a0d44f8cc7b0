package demo

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

// evidence is what each party saw of the failover.
type evidence struct {
	node                 string // that was cut off
	cut, healed, healthy time.Time
	outage               lab.Gap
	commands             []bmc.Command
	holds                []lab.Hold
	history              []cluster.Event
}

// entry is a line of the timeline.
type entry struct {
	at                 time.Time
	source, step, text string
}

// steps names the kinds of history that the timeline shows.
var steps = map[string]string{
	"accused":      "accusation",
	"verdict":      "verdict",
	"fence-failed": "fence failed",
	"fenced":       "confirmed",
	"granted":      "token",
	"joined":       "rejoined",
}

// report prints the timeline, and a conclusion only if the evidence bears it out.
func (e evidence) report(out io.Writer) error {
	const row = "%8s  %-7s  %-11s  %s\n"
	fmt.Fprintf(out, row, "TIME", "SEEN BY", "STEP", "")
	for _, en := range e.timeline() {
		fmt.Fprintf(out, row, fmt.Sprintf("%.3f s", en.at.Sub(e.cut).Seconds()), en.source, en.step, en.text)
	}
	off := slices.IndexFunc(e.commands, func(c bmc.Command) bool { return !c.On })
	takeover := slices.IndexFunc(e.holds, func(h lab.Hold) bool { return h.From.After(e.cut) && h.Host.Name != e.node })
	if off < 0 || takeover < 0 || !e.commands[off].At.Before(e.holds[takeover].From) {
		return errors.New("the address moved before the power was off")
	}
	fmt.Fprintf(out, "\nThe client saw an outage of %.2f s, of which %v is the tolerance.\n"+
		"The power of %s was off before %s took the address, and the two never held it at once.\n",
		e.outage.Duration().Seconds(), tolerance, e.node, e.holds[takeover].Host.Name)
	return nil
}

func (e evidence) timeline() []entry {
	before, after := e.outage.Before, e.outage.After
	entries := []entry{
		{e.cut, "lab", "cut", e.node + " loses its network, but keeps running"},
		{later(before.At, e.cut), "client", "silence", fmt.Sprintf("last answer from %s, with token %d", before.Host, before.Token)},
		{after.At, "client", "answered", fmt.Sprintf("first answer from %s, with token %d", after.Host, after.Token)},
		{e.healed, "lab", "repair", "the network of " + e.node + " works again"},
		{e.healthy, "picket", "standby", e.node + " is back as a standby; one more failure would be survived"},
	}
	for _, c := range e.commands {
		if c.On {
			entries = append(entries, entry{c.At, "BMC", "power on", e.node + " boots"})
		} else {
			entries = append(entries, entry{c.At, "BMC", "power off", "nothing runs on " + e.node + " any more"})
		}
	}
	for _, h := range e.holds {
		entries = append(entries, entry{h.From, "kernel", "address up", fmt.Sprintf("%s has %s", h.Host.Name, serviceAddr.Addr())})
	}
	for _, event := range e.history {
		if step, shown := steps[event.Kind]; shown {
			entries = append(entries, entry{event.Time, "picket", step, event.Text})
		}
	}
	entries = slices.DeleteFunc(entries, func(en entry) bool { return en.at.Before(e.cut) })
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	return entries
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
