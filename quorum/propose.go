package quorum

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/quorum/ledger"
)

// lane proposes ops until their owner stops asking for them. It has one command
// in flight, so whatever comes up meanwhile travels together in the next.
type lane struct {
	ops   []ledger.Op
	order uint64

	sent    []ledger.Op
	id      uint64 // of the command in flight, or zero
	leader  ledger.ID
	tries   int
	retryAt clock.Instant
}

// Result is the outcome of an operator's order.
type Result struct {
	ID  uint64
	Err error
}

// Outcomes of an order that the ledger did not decide.
var (
	ErrNoMajority = errors.New("this node does not hear a majority of the voters, so nothing can be changed; `picket status` says who is missing")
	ErrUndecided  = errors.New("the cluster did not answer in time, and may yet carry the command out; look at `picket status` before repeating it")
)

// orderPatience is added to two tolerances to give the time that an order may take.
const orderPatience = 5 * time.Second

type order struct {
	lane
	ticket   uint64
	deadline clock.Instant
}

// Want replaces the ops that the member keeps proposing for its node.
func (m *Member) Want(ops []ledger.Op) { m.wanted.ops = ops }

// Order proposes an operator's op as order number seen+1, where seen is the
// State.Orders that it was decided on. A Result with the returned id follows.
func (m *Member) Order(now clock.Instant, op ledger.Order, seen uint64) uint64 {
	id := m.commandID()
	if !m.HearsMajority(now) {
		m.out.Results = append(m.out.Results, Result{ID: id, Err: ErrNoMajority})
		return id
	}
	m.orders = append(m.orders, &order{
		lane:   lane{ops: []ledger.Op{op}, order: seen + 1},
		ticket: id, deadline: now.Add(2*m.Timing().Tolerance() + orderPatience),
	})
	return id
}

func (m *Member) commandID() uint64 {
	m.commands++
	return m.run + m.commands
}

// propose runs the lanes, and returns when one must next repeat itself.
func (m *Member) propose(now clock.Instant) clock.Instant {
	next := min(m.pump(now, &m.words, 0), m.pump(now, &m.wanted, 0), m.pump(now, &m.seats, 0))
	m.orders = slices.DeleteFunc(m.orders, func(o *order) bool {
		if now >= o.deadline {
			m.out.Results = append(m.out.Results, Result{ID: o.ticket, Err: ErrUndecided})
			return true
		}
		next = min(next, o.deadline, m.pump(now, &o.lane, o.ticket))
		return false
	})
	return next
}

// pump proposes the lane's ops if they are due, under the given id or a new one.
func (m *Member) pump(now clock.Instant, l *lane, id uint64) clock.Instant {
	if len(l.ops) == 0 {
		l.sent, l.tries = nil, 0
		return clock.Never
	}
	leader := m.leader(now)
	if leader == 0 || !m.keeper.HearsMajority(now) {
		return clock.Never
	}
	waiting := now < l.retryAt && leader == l.leader
	if waiting && l.id != 0 {
		return l.retryAt
	}
	if !reflect.DeepEqual(l.ops, l.sent) || leader != l.leader {
		l.tries = 0
	} else if waiting {
		return l.retryAt
	}
	if id == 0 {
		id = m.commandID()
	}
	m.log.propose(ledger.Command{ID: id, By: m.id, Time: m.wall + int64(now), Order: l.order, Needs: ledger.BaseVersion, Ops: l.ops})
	l.id, l.sent, l.leader = id, l.ops, leader
	l.retryAt = now.Add(backOff(2*m.exchange(now), l.tries, m.Timing().Recent()))
	l.tries++
	return l.retryAt
}

// answer takes the outcome of a command, which may be anybody's.
func (m *Member) answer(id uint64, err error) {
	for _, l := range []*lane{&m.words, &m.wanted, &m.seats} {
		if l.id == id {
			l.id = 0
		}
	}
	m.orders = slices.DeleteFunc(m.orders, func(o *order) bool {
		if o.ticket == id {
			m.out.Results = append(m.out.Results, Result{ID: id, Err: err})
		}
		return o.ticket == id
	})
}
