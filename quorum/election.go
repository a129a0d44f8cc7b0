package quorum

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/ledger"
)

// election holds the timers that stand in for Raft's own, which are random and
// would wait far longer than the lease's heartbeats make necessary.
type election struct {
	term  uint64
	tries int
	at    clock.Instant // of the next campaign; zero if none is planned

	// The leader's.
	ticked    clock.Instant
	last      uint64 // the last entry when tries was reset
	snapshots []sentSnapshot
}

type sentSnapshot struct {
	to  uint64
	due clock.Instant
}

// leader returns the member that orders entries, as far as this one knows.
func (m *Member) leader(now clock.Instant) ledger.ID {
	id := ledger.ID(m.log.basicStatus().Lead)
	if id == m.id && !m.keeper.HearsMajority(now) {
		return 0
	}
	return id
}

// Leader returns the name of the member that orders entries, or "".
func (m *Member) Leader(now clock.Instant) string {
	if m.log == nil {
		return ""
	}
	id := m.leader(now)
	if id == m.id {
		return m.name
	}
	return m.nameOf(id)
}

// exchange is the time to allow for a request and its answer.
func (m *Member) exchange(now clock.Instant) time.Duration {
	var rtt time.Duration
	for _, p := range m.log.state.Members {
		if c := m.keeper.Contact(now, p.Name); c.Reachable {
			rtt = max(rtt, c.RTT)
		}
	}
	return 2*m.Timing().Resend(true) + 2*rtt
}

func backOff(base time.Duration, tries int, limit time.Duration) time.Duration {
	return min(base<<min(tries, 16), max(base, limit))
}

// elect keeps a leader in place, and returns when it must next look.
func (m *Member) elect(now clock.Instant) clock.Instant {
	e, status := &m.leading, m.log.basicStatus()
	m.measureLag(now)
	if status.RaftState == raft.StateLeader {
		e.at = 0
		return m.lead(now, status)
	}
	if status.Lead != raft.None {
		name := m.nameOf(ledger.ID(status.Lead))
		// Long enough for an idle heartbeat and a resend, and far short of a verdict.
		doubt := m.keeper.Contact(now, name).Heard.Add(m.Timing().Tolerance() / 3)
		if r := m.routes[name]; r != nil && now < doubt && r.standing.Leader == r.id {
			e.at, e.tries = 0, 0
			return doubt
		}
		_ = m.log.stir().ForgetLeader()
	}
	if !m.keeper.HearsMajority(now) {
		e.at, e.tries = 0, 0
		return clock.Never
	}

	step := m.exchange(now)
	turn := time.Duration(m.rank(now)) * step
	switch {
	case e.at == 0:
		e.at = now.Add(turn)
	case status.GetTerm() != e.term:
		// A vote is under way, and slow disks need time to record it.
		e.at = now.Add(turn + backOff(2*step, e.tries, 4*m.Timing().Tolerance()))
	}
	e.term = status.GetTerm()
	if now >= e.at {
		_ = m.log.stir().Campaign()
		e.at = now.Add(turn + backOff(step, e.tries, m.Timing().Tolerance()/4))
		e.tries = min(e.tries+1, 6)
	}
	return e.at
}

// rank orders the reachable voters, the best informed first, so that they
// campaign one after another.
func (m *Member) rank(now clock.Instant) int {
	rank, own := 0, m.log.state.Index
	for _, p := range m.log.state.Members {
		if c := m.keeper.Contact(now, p.Name); c.Reachable && !c.Overdue {
			if theirs := m.Applied(p.Name); theirs > own || theirs == own && p.Name < m.name {
				rank++
			}
		}
	}
	return rank
}

// lead sends Raft's heartbeats, which make up for lost entries. None are needed
// while every follower is known to be current.
func (m *Member) lead(now clock.Instant, status *raft.BasicStatus) clock.Instant {
	e := &m.leading
	e.snapshots = slices.DeleteFunc(e.snapshots, func(s sentSnapshot) bool {
		if now >= s.due {
			m.log.stir().ReportSnapshot(s.to, raft.SnapshotFinish)
		}
		return now >= s.due
	})
	last := must(m.log.LastIndex())
	if !m.keeper.HearsMajority(now) || !m.followerBehind(now, last, status.GetCommit()) {
		e.ticked, e.tries = now, 0
		return clock.Never
	}
	if last != e.last {
		e.last, e.tries = last, 0
	}
	wait := backOff(m.exchange(now)/2, e.tries/4, m.Timing().Interval(false))
	if now >= e.ticked.Add(wait) {
		m.log.stir().Tick()
		e.ticked = now
		e.tries++
	}
	return e.ticked.Add(wait)
}

func (m *Member) followerBehind(now clock.Instant, last, commit uint64) bool {
	behind := false
	for _, p := range m.log.state.Members {
		if r := m.routes[p.Name]; r != nil && (r.standing.Leader != m.id || uint64(r.standing.Applied) < commit) {
			behind = behind || m.keeper.Contact(now, p.Name).Reachable
		}
	}
	if !behind && commit < last {
		m.log.node.WithProgress(func(_ uint64, _ raft.ProgressType, pr tracker.Progress) {
			behind = behind || pr.Match < last
		})
	}
	return behind
}

// measureLag notes since when a reachable peer has been ahead of this member.
func (m *Member) measureLag(now clock.Instant) {
	if m.behind != 0 && m.log.state.Index < m.chasing {
		return
	}
	m.behind, m.chasing = 0, m.log.state.Index
	if m.furthest <= m.chasing {
		return
	}
	for name, r := range m.routes {
		if r.standing.Applied > m.chasing && m.keeper.Contact(now, name).Reachable {
			m.behind, m.chasing = now, r.standing.Applied
		}
	}
}
