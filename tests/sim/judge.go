package sim

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/resources"
)

// judge checks the promises at every step, from what really happens on the hosts.
type judge struct {
	broken error
	// patient says that every fault so far was one to be sat out.
	patient  bool
	index    ledger.Index
	verdicts map[string]ledger.Index
	tokens   map[string]granted
	switched map[string]command // the last power-off sent to each host
}

type granted struct {
	token uint64
	host  string
}

type command struct {
	by      string
	verdict ledger.Index
}

func newJudge() judge {
	return judge{verdicts: map[string]ledger.Index{}, tokens: map[string]granted{}, switched: map[string]command{}}
}

func (j *judge) breaks(format string, args ...any) {
	if j.broken == nil {
		j.broken = fmt.Errorf(format, args...)
	}
}

func (j *judge) disturbed(what string) {
	if j.patient {
		j.breaks("patience: %s", what)
	}
}

// starts is called at the first moment of a start.
func (j *judge) starts(d *daemon, g resources.Goal) {
	tokenOnly := d.member.State().Service(g.Service).TokenOnly
	for _, h := range d.hosts {
		r := h.resources[g.Service]
		if h == d.host || r == nil || !r.active {
			continue
		}
		// A stale copy of such a service may linger, but never under a lease that is still honoured.
		if !tokenOnly || h.daemon != nil && h.daemon.leased() && h.daemon.wants(g.Service) {
			j.breaks("one holder: %s starts %s while it is active on %s", d.name, g.Service, h.name)
		}
	}
	if d.member.State().Member(d.name).Watchdog > 0 && d.watchdog == 0 {
		j.breaks("a fence may rely on the watchdog: %s starts %s with it disarmed", d.name, g.Service)
	}
	if last := j.tokens[g.Service]; g.Token < last.token || g.Token == last.token && d.name != last.host {
		j.breaks("tokens only grow: %s starts %s with %d after %s had %d", d.name, g.Service, g.Token, last.host, last.token)
	}
	j.tokens[g.Service] = granted{g.Token, d.name}
	d.ambush(d.host)
}

func (d *daemon) wants(service string) bool {
	return d.jobs[service] != nil && d.jobs[service].goal.Role == resources.RoleActive
}

// commands is called when a daemon sends a power command.
func (j *judge) commands(d *daemon, target *host, on bool) {
	m := d.member.State().Member(target.name)
	if m == nil || m.Power.Executor != d.name {
		j.breaks("one executor: %s switches %s out of turn", d.name, target.name)
		return
	}
	if on {
		return
	}
	j.disturbed(d.name + " powers " + target.name + " off")
	if !m.Condemned() {
		j.breaks("no majority, no action: %s powers %s off without a verdict", d.name, target.name)
		return
	}
	if last := j.switched[target.name]; last.verdict == m.Verdict.Number && last.by != d.name {
		d.Reached["second executor"]++
	}
	j.switched[target.name] = command{d.name, m.Verdict.Number}
	d.ambush(d.host)
}

// look is called after every step of a daemon.
func (j *judge) look(d *daemon) {
	if len(d.jobs) > 0 && !d.leased() {
		for name, job := range d.jobs {
			if job.goal.Role == resources.RoleActive && !job.goal.Keep {
				j.breaks("no majority, no action: %s keeps %s without a lease", d.name, name)
			}
		}
	}
	s := d.member.State()
	if why := d.member.Retired(); why != "" && d.disk.Retired == "" && s.Member(d.name) != nil && s.Member(d.name).ID == d.member.ID() {
		j.breaks("%s gave up a vote that it has: %s", d.name, why)
	}
	if s == nil || s.Index <= j.index {
		return
	}
	// This is the first daemon to learn of these entries.
	for _, e := range s.Since(j.index) {
		d.logf("  ledger %d: %s %s %s: %s", e.Index, e.Kind, e.Node, e.Service, e.Text)
		d.Reached["event: "+string(e.Kind)]++
		if m := s.Member(e.Node); e.Kind == ledger.Joined && m != nil && m.Switching() && !m.Power.On {
			d.Reached["rejoin during a fence"]++
		}
	}
	j.index = s.Index
	for _, m := range s.Members {
		if m.Condemned() && m.Verdict.Number != j.verdicts[m.Name] {
			j.verdicts[m.Name] = m.Verdict.Number
			j.condemned(d.byName[m.Name], s)
		}
		if i := slices.IndexFunc(m.Checks, func(k ledger.Check) bool { return k.Wrong }); i >= 0 {
			j.breaks("an honest device of %s is flagged: %s", m.Name, m.Checks[i].Problem)
		}
	}
}

func (j *judge) condemned(h *host, s *ledger.State) {
	// A node that holds nothing may be a change of voters behind; it must catch up before it holds.
	if m := s.Member(h.name); h.running && h.clock() < h.lease && h.disk.ID == m.ID && m.Recorded+1 >= s.Epoch {
		j.breaks("a verdict means that the lease is over: %s has %v left", h.name, h.lease.Sub(h.clock()))
	}
	for _, r := range h.resources {
		if r.active && !r.up {
			h.Reached["verdict during a start"]++
			return
		}
	}
}

// agree checks that ledgers at the same entry are the same.
func (j *judge) agree(w *World) {
	newest := w.state()
	want := newest.Encode()
	for _, h := range w.hosts {
		if h.daemon == nil {
			continue
		}
		// A member compacts when its disk has nothing else to do.
		if every := w.speed.compactEvery; every > 0 && len(h.daemon.unsynced) == 0 && len(h.disk.Entries) > 4*every+50 && newest.Member(h.name) != nil {
			j.breaks("the log of %s has grown to %d entries", h.name, len(h.disk.Entries))
		}
		if s := h.daemon.member.State(); s != nil && s != newest && s.Index == newest.Index && !bytes.Equal(s.Encode(), want) {
			j.breaks("the ledger of %s differs from another's at entry %d", h.name, s.Index)
		}
	}
}
