package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

var errUnfinished = errors.New("stopped waiting")

// patience is how long a wait goes without events before it says what it awaits.
const patience = 2 * time.Second

// goal says what is still awaited, which is nothing once it is reached. An error
// means that it will not be.
type goal func(*api.View) (pending string, err error)

// waiting gives the command --timeout.
func (a *app) waiting(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().DurationVar(&a.timeout, "timeout", 5*time.Minute, "how long to wait for the outcome")
	return cmd
}

// order commits the op, follows it until the goal is reached, and returns the
// view at that moment.
func (a *app) order(ctx context.Context, v *api.View, op ledger.Order, g goal) (*api.View, error) {
	if err := a.client().Order(ctx, v, op); err != nil {
		return nil, err
	}
	return a.follow(ctx, v, g)
}

// follow is await for the outcome of an order that was given in the view.
func (a *app) follow(ctx context.Context, from *api.View, g goal) (*api.View, error) {
	v, err := a.await(ctx, from, a.timeout, func(v *api.View) (string, error) {
		if v.State.Orders <= from.State.Orders {
			return "the order has yet to reach " + v.Node, nil
		}
		return g(v)
	})
	if errors.Is(err, errUnfinished) {
		err = fmt.Errorf("%w\nThe order stands; follow it with `picket status --watch`", err)
	}
	return v, err
}

// await prints what happens after the view, until the goal is reached.
func (a *app) await(ctx context.Context, from *api.View, limit time.Duration, g goal) (*api.View, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	started, last, pending := time.Now(), from, "the outcome is not known yet"
	spoke := started
	tell := func(text string) {
		spoke = time.Now()
		a.say("%7.2fs  %s", spoke.Sub(started).Seconds(), text)
	}
	err := a.client().WatchView(ctx, api.Watcher[*api.View]{
		Lost: func(err error) {
			pending = err.Error()
			tell("waiting for the daemon to answer again")
		},
		Next: func(v *api.View) (done bool, err error) {
			// A daemon that has just restarted may be behind what it showed before.
			if v.Model == nil || v.State.Index < last.State.Index {
				pending = v.Node + " is catching up"
				return false, nil
			}
			for _, e := range report.Events(v.State.Since(last.State.Index)) {
				tell(e.Text)
			}
			last = v
			// The reminders thin out as the wait goes on.
			if pending, err = g(v); pending != "" && time.Since(spoke) > patience+time.Since(started)/4 {
				tell("waiting: " + report.Text(pending))
			}
			return pending == "", err
		},
	})
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%w after %v: %s", errUnfinished, time.Since(started).Round(100*time.Millisecond), pending)
	}
	return last, err
}

// passing are the obstacles that a working cluster removes by itself.
var passing = []plan.Cause{plan.CauseFencing, plan.CauseUnprobed, plan.CauseComparing, plan.CauseWatchdog}

// moving reports whether something is about to happen to the service at index i.
func moving(v *api.View, i int) bool {
	switch d, held := v.Plan[i], v.State.Services[i]; d.Action {
	case plan.Keep:
		// Its reason differs from the hold's while it waits for its turn to stop.
		return d.Reason != held.Hold.Reason || d.Withdraw != ""
	case plan.Wait:
		return slices.Contains(passing, d.Obstacle.Cause)
	case plan.Rest, plan.Unmanaged:
		return false
	}
	return true
}

// settled is reached once the units are as the plan wants them, and fails if one
// is blocked with nothing under way that could free it.
func settled(units []string) goal {
	wanted := map[string]bool{}
	for _, name := range units {
		wanted[name] = true
	}
	return func(v *api.View) (string, error) {
		if doubt := v.Doubt(); doubt != "" && len(units) > 0 {
			return doubt, nil
		}
		services, busy := report.ServicesOf(v), false
		for i := range v.Plan {
			busy = busy || moving(v, i)
		}
		var failures []error
		for i, d := range v.Plan {
			s, _ := report.Find(services, d.Service)
			u := v.Model.Unit(d.Service)
			switch {
			case !wanted[d.Service], u != nil && u.Service.Everywhere && s.Excused():
			case moving(v, i), s.State == report.Blocked && busy && s.Cause != plan.CauseFailed && s.Cause != plan.CauseFenceFailed:
				return pendingWords(d.Service, s), nil
			case s.State == report.Blocked:
				failures = append(failures, fmt.Errorf("%s is blocked: %s%s", d.Service, s.Reason, remedy(s.Advice, s.Command)))
			}
		}
		return "", errors.Join(failures...)
	}
}

func pendingWords(name string, s report.Service) string {
	if s.State == report.Starting || s.State == report.Stopping {
		return fmt.Sprintf("%s is %s on %s", name, s.State, s.Node)
	}
	return fmt.Sprintf("%s is %s: %s", name, s.State, s.Reason)
}

// affected returns the units that an outcome grants, releases or adds.
func affected(v *api.View, o plan.Outcome) []string {
	var units []string
	for _, next := range o.State.Services {
		if now := v.State.Service(next.Name); now == nil || now.Hold.Token != next.Hold.Token {
			units = append(units, next.Name)
		}
	}
	for _, now := range v.State.Services {
		if o.State.Service(now.Name) == nil {
			units = append(units, now.Name)
		}
	}
	return units
}

// forecast supposes a change to the cluster as it stands.
func forecast(v *api.View, h plan.Hypothesis) (plan.Outcome, error) {
	h.Down = append(h.Down, v.Unheard()...)
	return plan.Forecast(v.Model, v.State, h)
}

// carryOut orders the op, waits for the given units and all others that it
// affects, and says where they end.
func (a *app) carryOut(ctx context.Context, v *api.View, op ledger.Order, units ...string) (*api.View, error) {
	outcome, err := forecast(v, plan.Hypothesis{Order: op})
	if err != nil {
		return nil, err
	}
	units = append(affected(v, outcome), units...)
	if v, err = a.order(ctx, v, op, settled(units)); err == nil {
		a.sayWhere(v, units)
	}
	return v, err
}

func (a *app) sayWhere(v *api.View, units []string) {
	services := report.ServicesOf(v)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(units))) {
		switch s, exists := report.Find(services, name); {
		case !exists:
			a.say("%s is stopped and removed.", name)
		case s.State == report.Running:
			a.say("%s is running on %s, with token %d.", name, s.Node, s.Token)
		default:
			a.say("%s is %s: %s.", name, stateWords(s.State), s.Reason)
		}
	}
}
