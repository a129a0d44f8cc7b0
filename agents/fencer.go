package agents

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// ConfirmedOff records that every device of one level reported a node powered
// off. Other packages can make only the zero value, which proves nothing.
type ConfirmedOff struct {
	node string
	seen bool
}

// Covers reports whether this is evidence that node is off.
func (c ConfirmedOff) Covers(node string) bool { return c.seen && c.node == node }

// Answer is what one device contributed to one pass.
type Answer struct {
	Device string // its Label
	Level  int    // counted from 1
	Text   string // what it read, or cause and remedy; the same for the same failure
	OK     bool
	Took   time.Duration // for its whole level
}

// Fencer switches one node off and on. Its methods may be called from several goroutines.
type Fencer struct {
	target  Target
	levels  [][]*slot
	life    context.Context
	stop    context.CancelFunc
	passes  sync.Mutex
	logouts sync.WaitGroup
}

// NewFencer contacts nothing. Close the result when done.
func NewFencer(t Target) *Fencer {
	f := &Fencer{target: t, levels: make([][]*slot, len(t.Levels))}
	f.life, f.stop = context.WithCancel(context.Background())
	for i, devices := range t.Levels {
		for _, device := range devices {
			f.levels[i] = append(f.levels[i], &slot{Configured: device, want: t.Identity, logouts: &f.logouts, turn: make(chan struct{}, 1)})
		}
	}
	return f
}

// Prepare starts logging in to every device and returns at once. It sends no
// power command, so it is safe before the verdict. Ending ctx ends the logins
// still under way, and leaves finished ones usable.
func (f *Fencer) Prepare(ctx context.Context) {
	if f.life.Err() != nil {
		return
	}
	for _, s := range slices.Concat(f.levels...) {
		s.prepare(ctx, f.life)
	}
}

// PowerOff makes one pass through the levels, in order, until one is confirmed
// off. It calls allowed right before every command, one call at a time, and
// gives up with its error.
func (f *Fencer) PowerOff(ctx context.Context, allowed func() error) (ConfirmedOff, []Answer, error) {
	p, end := f.startPass(ctx, allowed)
	defer end()
	for i, slots := range f.levels {
		if len(slots) == 0 || p.ctx.Err() != nil {
			continue
		}
		started, all := time.Now(), begin(slots)
		off := all.powerOff(p.ctx, slowest(f.target.Levels[i]), p.allowed)
		all.end()
		for _, a := range all {
			if !off && a.err == nil {
				a.err = errLevelIncomplete
			}
			p.record(a, i, started)
		}
		if off {
			return ConfirmedOff{node: f.target.Node, seen: true}, p.answers, nil
		}
	}
	return ConfirmedOff{}, p.answers, fmt.Errorf("%s is not confirmed off: %w", f.target.Node, p.failure())
}

// PowerOn switches on every device that does not read on, since an earlier
// pass, perhaps another node's, may have cut any level. The last level goes
// first, as a PDU feeds the BMC before it. A device that cannot be reached is
// no failure if this Fencer never cut it and another level is wholly on.
func (f *Fencer) PowerOn(ctx context.Context, allowed func() error) ([]Answer, error) {
	p, end := f.startPass(ctx, allowed)
	defer end()
	var levelOn, leftOff bool
	for i, slots := range slices.Backward(f.levels) {
		if len(slots) == 0 || p.ctx.Err() != nil {
			continue
		}
		started, all := time.Now(), begin(slots)
		all.each(func(a *attempt) { a.powerOn(p.ctx, p.allowed) })
		levelOn = levelOn || !all.failed()
		for _, a := range all {
			leftOff = leftOff || a.err != nil && (a.commanded || a.wasOther)
			p.record(a, i, started)
		}
		all.end()
	}
	if !levelOn || leftOff || p.ctx.Err() != nil {
		return p.answers, fmt.Errorf("%s is not confirmed on: %w", f.target.Node, p.failure())
	}
	return p.answers, nil
}

// Close ends whatever is under way and logs out of every device. The Fencer
// does nothing afterwards.
func (f *Fencer) Close() {
	f.stop()
	f.passes.Lock()
	defer f.passes.Unlock()
	for _, s := range slices.Concat(f.levels...) {
		s.turn <- struct{}{}
		s.logout()
		s.release()
	}
	f.logouts.Wait()
}

// pass is one call of PowerOff or PowerOn.
type pass struct {
	ctx     context.Context
	allowed func() error
	answers []Answer
}

// notAllowed is the caller's reason to send no further command.
type notAllowed struct{ error }

func (n notAllowed) Unwrap() error { return n.error }

func (f *Fencer) startPass(ctx context.Context, allowed func() error) (p *pass, end func()) {
	f.passes.Lock()
	ctx, cancel := context.WithCancelCause(ctx)
	closed := func() { cancel(errors.New("the fence was called off")) }
	unwatch := context.AfterFunc(f.life, closed)
	if f.life.Err() != nil {
		closed()
	}
	var asking sync.Mutex
	p = &pass{ctx: ctx, allowed: func() error {
		asking.Lock()
		defer asking.Unlock()
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := allowed(); err != nil {
			cancel(err)
			return notAllowed{err}
		}
		return nil
	}}
	return p, func() {
		unwatch()
		cancel(nil)
		f.passes.Unlock()
	}
}

func (p *pass) record(a *attempt, level int, started time.Time) {
	answer := Answer{Device: a.Label(), Level: level + 1, OK: a.err == nil, Took: time.Since(started)}
	if answer.OK {
		answer.Text = fmt.Sprintf("reads %q", a.last.Raw)
	} else {
		answer.Text = Explain(a.err)
	}
	p.answers = append(p.answers, answer)
}

func (p *pass) failure() error {
	if cause := context.Cause(p.ctx); cause != nil {
		return cause
	}
	var causes []string
	for _, answer := range p.answers {
		if !answer.OK {
			causes = append(causes, answer.Device+": "+answer.Text)
		}
	}
	if len(causes) == 0 {
		return errors.New("it has no fence device")
	}
	return errors.New(strings.Join(causes, ". "))
}
