package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/picket-ha/picket/quorum/lease"
	"github.com/picket-ha/picket/quorum/ledger"
)

// MemberState is a member's standing, in a word.
type MemberState string

// The states of a member. A witness with a vote is only ever Up or Lost.
const (
	Up      MemberState = "up"
	Joining MemberState = "joining" // configured, and has yet to take part
	Suspect MemberState = "suspect" // silent or accused, with no verdict yet
	Lost    MemberState = "lost"    // silent, and nothing waits for its fence
	Fencing MemberState = "fencing"
	Fenced  MemberState = "fenced"
	Leaving MemberState = "leaving" // its daemon is handing services over
	Left    MemberState = "left"
	Drained MemberState = "drained"
)

// Member is a node or a witness.
type Member struct {
	State   MemberState `json:"state"`
	Detail  string      `json:"detail,omitempty"`
	Witness bool        `json:"witness"`
	Voter   bool        `json:"voter"`
	Version string      `json:"version,omitempty"`

	// The rest of this group is first-hand knowledge of the node that reports.
	Reachable   bool         `json:"reachable"`
	Relayed     bool         `json:"relayed"`
	GossipAlive bool         `json:"gossip_alive"`
	RTTSeconds  float64      `json:"rtt_seconds"`
	Links       []LinkStatus `json:"links"`

	Fence *Fence `json:"fence,omitempty"` // nil for a witness
}

// LinkState says whether packets come from one of a peer's addresses.
type LinkState string

// The states of a link.
const (
	LinkUp   LinkState = "up"
	LinkDown LinkState = "down"
	// LinkUnused has never been heard, and the reporting node has no address of
	// its own on it.
	LinkUnused LinkState = "unused"
)

// LinkStatus is one of a peer's addresses.
type LinkStatus struct {
	Address       string    `json:"address"`
	State         LinkState `json:"state"`
	SilentSeconds float64   `json:"silent_seconds"` // -1 if never heard
}

// Fence is whether a node could be fenced now.
type Fence struct {
	Ready  bool    `json:"ready"`
	Detail string  `json:"detail"` // through what, or why not
	Recent int     `json:"recent"` // fences within fence_window
	Checks []Check `json:"checks"`
}

// Check is one node's latest look at a fence device.
type Check struct {
	By      string `json:"by"`
	Device  string `json:"device"`
	Problem string `json:"problem,omitempty"`
}

func membersOf(v *View) map[string]Member {
	members := map[string]Member{}
	add := func(name string, m Member) {
		peer := v.Peers[name]
		m.Reachable, m.Relayed, m.GossipAlive = v.Hears(name), peer.Reachable && peer.Relayed, peer.GossipAlive || name == v.Node
		m.Version, m.RTTSeconds, m.Links, m.Detail = Text(peer.Version), peer.RTT.Seconds(), linksOf(v, peer), Text(m.Detail)
		if name == v.Node {
			m.Version = v.Version
		}
		members[name] = m
	}
	if v.State == nil {
		add(v.Node, Member{State: Joining})
		for name := range v.Peers {
			add(name, Member{State: Joining})
		}
		return members
	}
	for _, spec := range v.State.Config.Members {
		add(spec.Name, Member{State: Joining, Witness: spec.Witness, Detail: awaitedVote(v, spec.Name)})
	}
	for _, m := range v.State.Members {
		state, detail := standing(v, m)
		if _, configured := v.State.Config.Member(m.Name); !configured {
			detail = "it is no longer configured, and has yet to lose its vote"
		} else if slices.Contains(v.Applicants, m.Name) {
			detail = "it runs with a new state directory; run `picket admit " + m.Name + "`"
		}
		add(m.Name, Member{State: state, Detail: detail, Witness: m.Witness, Voter: true, Fence: fenceOf(v, m)})
	}
	return members
}

// awaitedVote says what a configured member without a vote is waiting for.
func awaitedVote(v *View, name string) string {
	switch {
	case slices.Contains(v.Applicants, name):
		return "it asks for a vote, and gets one in its turn"
	case slices.ContainsFunc(linksOf(v, v.Peers[name]), func(l LinkStatus) bool { return l.State == LinkUp }):
		return "its daemon runs but does not ask for a vote; its log says why"
	}
	return "it gets its vote once its daemon runs"
}

func standing(v *View, m *ledger.Member) (MemberState, string) {
	accusers := v.State.Accusers(m)
	switch {
	case m.Witness && v.Hears(m.Name):
		return Up, ""
	case m.Witness:
		return Lost, silence(v, m.Name)
	case m.Verdict.Fenced && v.Hears(m.Name):
		return Fenced, silence(v, m.Name)
	case m.Verdict.Fenced:
		return Fenced, "it was confirmed off, and is not back"
	case v.State.NeedsFence(m), m.Expelled() && !m.Condemned():
		return Fencing, cmp.Or(m.Verdict.Failure, m.Expulsion.Reason)
	case m.Presence == ledger.Left:
		return Left, "its daemon was shut down"
	case m.Condemned():
		return Lost, silence(v, m.Name)
	case m.Incarnation == 0:
		return Joining, "it has yet to confirm that it runs nothing"
	case len(accusers) > 0:
		return Suspect, "accused by " + List(accusers)
	case !v.Hears(m.Name):
		return Suspect, silence(v, m.Name)
	case m.Presence == ledger.Leaving:
		return Leaving, "its daemon is shutting down"
	case m.Drained:
		return Drained, ""
	}
	return Up, ""
}

func silence(v *View, name string) string {
	switch peer, known := v.Peers[name]; {
	case v.Hears(name):
		return "it answers again, and has yet to rejoin"
	case !known || peer.Silent < 0:
		return "not heard since this daemon started"
	default:
		return fmt.Sprintf("silent for %v", peer.Silent.Round(time.Second))
	}
}

func linksOf(v *View, peer Peer) []LinkStatus {
	recent, own := time.Second, len(peer.Links)
	if v.State != nil {
		recent = lease.Timing(v.State.Config.Tolerance).Recent()
		if self, configured := v.State.Config.Member(v.Node); configured {
			own = len(self.Addresses)
		}
	}
	links := make([]LinkStatus, len(peer.Links))
	for i, l := range peer.Links {
		links[i] = LinkStatus{Address: Text(l.Address), State: LinkDown, SilentSeconds: l.Silent.Seconds()}
		switch {
		case l.Silent < 0 && i >= own:
			links[i].State, links[i].SilentSeconds = LinkUnused, -1
		case l.Silent < 0:
			links[i].SilentSeconds = -1
		case l.Silent <= recent:
			links[i].State = LinkUp
		}
	}
	return links
}

// Fencers returns the nodes that could switch another's power now.
func (v *View) Fencers() []string {
	var names []string
	for _, m := range v.State.Members {
		if m.Up() && v.Hears(m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}

func fenceOf(v *View, m *ledger.Member) *Fence {
	if m.Witness || v.Model == nil {
		return nil
	}
	r := v.Model.Readiness(m, v.Fencers())
	problem := cmp.Or(m.Verdict.Failure, r.Problem)
	f := &Fence{Ready: problem == "", Detail: Text(cmp.Or(problem, r.Means)), Recent: len(m.Fences), Checks: []Check{}}
	for _, k := range m.Checks {
		f.Checks = append(f.Checks, Check{By: k.By, Device: Text(k.Label), Problem: Text(k.Problem)})
	}
	return f
}
