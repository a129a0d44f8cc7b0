package report

import (
	"slices"
	"strings"
	"time"

	"github.com/picket-ha/picket/quorum/ledger"
)

// Failover is the story of one node's loss, or of one service's failure.
type Failover struct {
	Node     string    `json:"node"`
	Summary  string    `json:"summary"`
	Start    time.Time `json:"start"`    // when the node was last heard, if that is known
	Seconds  float64   `json:"seconds"`  // the sum of the phases so far
	Complete bool      `json:"complete"` // all its services run again
	Services []string  `json:"services"`
	Phases   []Phase   `json:"phases"`
	Events   []Event   `json:"events"`
}

// Concerns reports whether the failover is of the node or the service of that name.
func (f Failover) Concerns(name string) bool {
	return slices.ContainsFunc(f.Services, func(service string) bool { return Event{Service: service}.Concerns(name) }) ||
		slices.ContainsFunc(f.Events, func(e Event) bool { return e.Concerns(name) })
}

// Phase is a stretch of a failover. Its name is, in this order, one of silence
// (until the first accusation), verdict, fence, grant and start.
type Phase struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// Failovers finds the failovers in the ledger's history, oldest first. The state
// may be nil.
func Failovers(s *ledger.State) []Failover {
	found := []Failover{}
	if s == nil {
		return found
	}
	g := grouping{byNode: map[string]*story{}, byService: map[string]*story{}}
	for _, e := range s.History {
		g.add(e)
	}
	// A hold that waits for a fence has yet to leave a trace in the history.
	for node, story := range g.byNode {
		if m := s.Member(node); m != nil && story.condemned && s.NeedsFence(m) {
			story.real, story.services = true, append(story.services, s.Holds(node)...)
			story.awaited++
		}
	}
	for _, story := range g.stories {
		if story.real {
			found = append(found, story.failover())
		}
	}
	return found
}

// story is a failover, or what may become one.
type story struct {
	events    []ledger.Event
	accusers  map[string]bool
	condemned bool
	rejoined  ledger.Index
	real      bool // a fence was tried, or a hold ended
	services  []string
	awaited   int // services that do not run yet
}

type grouping struct {
	stories           []*story
	byNode, byService map[string]*story // those still open
}

func (g *grouping) open() *story {
	s := &story{accusers: map[string]bool{}, services: []string{}}
	g.stories = append(g.stories, s)
	return s
}

func (g *grouping) add(e ledger.Event) {
	if isTally(e) {
		// The start of an awaited service may be among those left out.
		for name, s := range g.byService {
			if e.Kind == ledger.Running && s.events[len(s.events)-1].Kind == ledger.Running {
				g.resume(name)
			}
		}
		return
	}
	if s := g.storyOf(e); s != nil {
		s.events = append(s.events, e)
	}
}

// storyOf moves the event's story on, and returns it if there is one.
func (g *grouping) storyOf(e ledger.Event) *story {
	s := g.byNode[e.Node]
	// The holds that a rejoin ends are recorded after it, in the same entry.
	if s != nil && s.rejoined != 0 && e.Index > s.rejoined {
		delete(g.byNode, e.Node)
		s = nil
	}
	switch e.Kind {
	case ledger.Accused, ledger.Expelled:
		if s == nil || s.condemned {
			s = g.open()
			g.byNode[e.Node] = s
		}
		s.accusers[e.By] = true
		return s
	case ledger.Failed:
		if s = g.byService[e.Service]; s == nil {
			s = g.open()
			g.await(s, e.Service)
		}
		return s
	case ledger.Granted:
		return g.byService[e.Service]
	case ledger.Running:
		return g.resume(e.Service)
	}
	if s == nil {
		return nil
	}
	switch e.Kind {
	case ledger.Retracted:
		if delete(s.accusers, e.By); len(s.accusers) == 0 {
			delete(g.byNode, e.Node)
		}
	case ledger.Condemned:
		s.condemned = true
	case ledger.Fenced, ledger.FenceFailed:
		s.real = true
	case ledger.Released:
		if !s.condemned && s.rejoined == 0 {
			return nil
		}
		g.await(s, e.Service)
	case ledger.Joined:
		s.rejoined = e.Index
	case ledger.PoweredOn, ledger.LeftOff:
	default:
		return nil
	}
	return s
}

func (g *grouping) await(s *story, service string) {
	s.real, s.services = true, append(s.services, service)
	// An instance of a service that runs everywhere has nowhere to go.
	if !strings.Contains(service, "@") || !s.condemned {
		g.resume(service)
		g.byService[service] = s
		s.awaited++
	}
}

func (g *grouping) resume(service string) *story {
	s := g.byService[service]
	if s != nil {
		s.awaited--
		delete(g.byService, service)
	}
	return s
}

// phaseEnds gives the kind of event whose last occurrence ends each phase.
var phaseEnds = []struct {
	name string
	kind ledger.EventKind
}{{"verdict", ledger.Condemned}, {"fence", ledger.Fenced}, {"grant", ledger.Granted}, {"start", ledger.Running}}

func (s *story) failover() Failover {
	first := s.events[0]
	f := Failover{Node: first.Node, Services: s.services, Events: Events(s.events), Phases: []Phase{}}
	f.Start, f.Summary = f.Events[0].Time, f.Events[0].Text
	if first.Kind == ledger.Accused {
		f.Summary = first.Node + " went silent"
		if silence, err := time.ParseDuration(first.Text[strings.LastIndex(first.Text, " ")+1:]); err == nil {
			f.Start, f.Phases = f.Start.Add(-silence), []Phase{{"silence", silence.Seconds()}}
		}
	}
	since := f.Events[0].Time
	for _, end := range phaseEnds {
		for _, e := range slices.Backward(f.Events) {
			if e.Kind == end.kind {
				// Clocks differ, and no phase takes less than no time.
				took := max(e.Time.Sub(since), 0)
				f.Phases, since = append(f.Phases, Phase{end.name, took.Seconds()}), since.Add(took)
				break
			}
		}
	}
	ended := slices.ContainsFunc(s.events, func(e ledger.Event) bool { return e.Kind == ledger.Fenced || e.Kind == ledger.Joined })
	f.Seconds, f.Complete = since.Sub(f.Start).Seconds(), s.awaited == 0 && (ended || len(s.services) > 0)
	return f
}
