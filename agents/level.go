package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// The pause between readings starts short and grows, so that a quick device
// costs no time and a slow one is not flooded.
const (
	firstPause   = 5 * time.Millisecond
	longestPause = 250 * time.Millisecond
)

var errLevelIncomplete = errors.New("not confirmed, because another device of its level failed")

// attempt is one try at bringing one device to a power state.
type attempt struct {
	*slot
	held     bool    // it has the slot's turn
	err      error   // why it has failed for good
	refusal  error   // what the command returned
	last     Reading // the latest reading, Unknown if that failed
	trouble  error   // why the latest readings are not the ones wanted
	wasOther bool    // a power-on found the device not on
}

// attempts are the devices of one level, which move in step.
type attempts []*attempt

func begin(slots []*slot) attempts {
	all := make(attempts, len(slots))
	for i, s := range slots {
		all[i] = &attempt{slot: s}
	}
	return all
}

func (all attempts) end() {
	for _, a := range all {
		if a.held {
			a.release()
		}
	}
}

func (all attempts) each(do func(*attempt)) {
	var running sync.WaitGroup
	for _, a := range all {
		running.Go(func() { do(a) })
	}
	running.Wait()
}

func (all attempts) failed() bool {
	return slices.ContainsFunc(all, func(a *attempt) bool { return a.err != nil })
}

// connect takes the slot and has it logged in.
func (a *attempt) connect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, a.timing().Login)
	defer cancel()
	since := time.Now()
	if a.err = a.acquire(ctx); a.err == nil {
		a.held = true
		a.err = a.join(ctx, since)
	}
}

// powerOff is the only path to a confirmed fence. It reports whether every
// device read Off, at one time, after all of them were told to switch off.
func (all attempts) powerOff(ctx context.Context, limit Timing, allowed func() error) bool {
	all.each(func(a *attempt) { a.connect(ctx) })
	if all.failed() {
		return false // cutting one of two supplies would achieve nothing
	}
	ctx, cancel := context.WithTimeout(ctx, limit.Wait+limit.Power)
	defer cancel()
	return all.drive(ctx, Off, limit.Wait, allowed)
}

// powerOn switches one device on unless it already is.
func (a *attempt) powerOn(ctx context.Context, allowed func() error) {
	if a.connect(ctx); a.err != nil {
		return
	}
	limit := a.timing()
	ctx, cancel := context.WithTimeout(ctx, limit.Wait+limit.Power)
	defer cancel()
	reading, err := a.read(ctx)
	if a.last = reading; reading.Power != On {
		a.wasOther = err == nil
		attempts{a}.drive(ctx, On, limit.Wait, allowed)
	}
}

// drive commands every device, then reads them in rounds until all are in the
// wanted state, one has failed for good, or ctx ends.
func (all attempts) drive(ctx context.Context, to Power, wait time.Duration, allowed func() error) bool {
	all.each(func(a *attempt) {
		a.refusal = a.command(ctx, to, allowed)
		var withdrawn notAllowed
		if a.refusal != nil && (a.Agent.NeedsAcceptance || a.session == nil || errors.As(a.refusal, &withdrawn)) {
			a.err = a.refusal
		}
	})
	// The readings of one round are taken at different moments. Two rounds in a
	// row show that several devices were off together, at the moment between.
	needed, streak := min(len(all), 2), 0
	for pause := firstPause; !all.failed() && Sleep(ctx, wait); {
		all.each(func(a *attempt) { a.observe(ctx, to) })
		if slices.ContainsFunc(all, func(a *attempt) bool { return a.last.Power != to }) {
			streak, wait, pause = 0, max(pause, all.poll()), min(pause*3/2, longestPause)
			continue
		}
		if streak, wait = streak+1, 0; streak == needed {
			return true
		}
	}
	if !all.failed() {
		for _, a := range all {
			if a.err = cmp.Or(a.trouble, ctx.Err()); errors.Is(ctx.Err(), context.Canceled) {
				a.err = ctx.Err()
			} else if a.last.Power == to {
				a.err = errLevelIncomplete
			}
		}
	}
	return false
}

func (all attempts) poll() (longest time.Duration) {
	for _, a := range all {
		longest = max(longest, a.Agent.Poll)
	}
	return longest
}

// observe takes one reading and decides whether another is worth waiting for.
func (a *attempt) observe(ctx context.Context, want Power) {
	var err error
	a.last, err = a.read(ctx)
	switch {
	case a.last.Power == want:
		a.trouble = nil
	case a.refusal != nil && a.last.Power != Changing:
		a.err = a.refusal
	case err == nil:
		a.trouble = fmt.Errorf("%w: it still reads %q", errUnchanged, a.last.Raw)
	case errors.Is(a.loginErr, ErrCredentials), errors.Is(err, ErrWrongMachine):
		a.err = err // more logins could only lock the account
	case a.trouble == nil || !expired(ctx):
		// A reading cut short by the deadline says less than the one before.
		a.trouble = err
	}
}

// expired also sees a deadline that a socket noticed before the context did.
func expired(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() != nil || bounded && time.Until(deadline) <= 0
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
