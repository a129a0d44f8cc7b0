package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

// onNode completes a command whose one argument is a node.
func (a *app) onNode(cmd *cobra.Command, run func(context.Context, *api.View, *ledger.Member) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = asUsageSays, a.complete(nodeNames)
	cmd.RunE = a.ordering(func(ctx context.Context, v *api.View, args []string) error {
		m, err := nodeOf(v, args[0])
		if err != nil {
			return err
		}
		return run(ctx, v, m)
	})
	return a.waiting(cmd)
}

func (a *app) drain() *cobra.Command {
	return a.onNode(&cobra.Command{
		Use:   "drain NODE",
		Short: "Move all services off a node, and keep them off",
		Long: `Moves the node's services away and stops its standbys. The node keeps its vote.
A service with nowhere to go keeps running there until it has, and the exit code
is then 1, so that a script does not go on to reboot the node.`,
		Example: "  picket drain a && ssh a reboot",
	}, func(ctx context.Context, v *api.View, m *ledger.Member) error {
		v, err := a.carryOut(ctx, v, ledger.Drain{Node: m.Name, On: true}, v.State.Holds(m.Name)...)
		if err != nil {
			return err
		}
		staying := v.State.Holds(m.Name)
		if len(staying) == 0 {
			a.say("%s is drained and holds nothing. End that with `picket undrain %[1]s`.", m.Name)
			return nil
		}
		for _, name := range staying {
			e, err := report.Why(v, name)
			if err != nil {
				return err
			}
			var reasons []string
			if e.State == report.Maintenance {
				reasons, e.Elsewhere = []string{e.Reason}, nil
			}
			for _, p := range e.Elsewhere {
				if p.Reason != "" {
					reasons = append(reasons, p.Node+": "+p.Reason)
				}
			}
			a.list(name+" has nowhere to go:", reasons)
		}
		return fmt.Errorf("%s is drained, but still holds %s", m.Name, report.List(staying))
	})
}

func (a *app) undrain() *cobra.Command {
	return a.onNode(&cobra.Command{
		Use:     "undrain NODE",
		Short:   "Let a drained node run services again",
		Long:    "Lets the node run standbys and take services again. Nothing that runs moves back.",
		Example: "  picket undrain a",
	}, func(ctx context.Context, v *api.View, m *ledger.Member) error {
		_, err := a.carryOut(ctx, v, ledger.Drain{Node: m.Name})
		if err == nil {
			a.say("%s may run services again.", m.Name)
		}
		return err
	})
}

func (a *app) fence() *cobra.Command {
	return a.onNode(&cobra.Command{
		Use:   "fence NODE",
		Short: "Cut a node's power",
		Long: `Lets the node's lease run out, cuts its power through its fence devices, and waits
until that is confirmed and its services run elsewhere. The node is then powered
on again, unless it has after_fence = "off". This is also the way to try a fence
device for real. It asks first.`,
		Example: "  picket fence a",
	}, func(ctx context.Context, v *api.View, m *ledger.Member) error {
		op, held := ledger.Fence{Target: m.Name, Who: operator()}, v.State.Holds(m.Name)
		if _, err := v.State.Try(m.ID, op); err != nil {
			return err
		}
		a.warnOfFence(v, m)
		question := "Cut the power of " + m.Name
		if len(held) > 0 {
			question += ", which holds " + report.List(held)
		}
		if err := a.confirm(ctx, "%s?", question); err != nil {
			return err
		}
		v, err := a.order(ctx, v, op, fenced(v, m.Name, settled(held)))
		if err == nil {
			a.say("%s was confirmed to be off.", m.Name)
			a.sayWhere(v, held)
		}
		return err
	})
}

func (a *app) warnOfFence(v *api.View, m *ledger.Member) {
	if !v.MajorityWithout(m.Name) {
		a.warn("this would cost the majority: without %s, %d of %d voters are heard. Its services would stop, "+
			"and it could not be fenced until another voter is back.", m.Name, v.HeardBesides(m.Name), len(v.State.Members))
	} else if r := v.Model.Readiness(m, v.Fencers()); r.Problem != "" {
		a.warn("the fence may fail, and the node's services would then be down: %s", r.Problem)
	}
	if m.Name == v.Node {
		a.warn("%s is this very node, so you will not see the outcome here.", m.Name)
	}
}

// fenced is reached once the node has been off since the view, and then is too.
func fenced(from *api.View, node string, then goal) goal {
	confirmed := false
	return func(v *api.View) (string, error) {
		confirmed = confirmed || slices.ContainsFunc(v.State.Since(from.State.Index), func(e ledger.Event) bool {
			return e.Kind == ledger.Fenced && e.Node == node
		})
		switch m := v.State.Member(node); {
		case confirmed:
			return then(v)
		case m == nil || !m.Expulsion.Force:
			return "", fmt.Errorf("%s was not fenced: it restarted, or the order was called off", node)
		case m.Verdict.Failure != "" && m.Watchdog == 0:
			return "", fmt.Errorf("%s could not be fenced: %s\nPicket keeps trying. Call that off with `picket clear %[1]s`, "+
				"or power it off yourself and run `picket attest-off %[1]s`", node, report.Text(m.Verdict.Failure))
		}
		return node + " is not yet confirmed to be off", nil
	}
}

func (a *app) attestOff() *cobra.Command {
	return a.onNode(&cobra.Command{
		Use:   "attest-off NODE",
		Short: "Declare that a node is off, when its fence devices cannot",
		Long: `Takes your word in place of a fence device's, and lets the node's services start
elsewhere. Make sure first, at the machine or its console: if it still runs, two
nodes may write the same data. It is refused while the node answers, and asks
first.`,
		Example: "  picket attest-off a",
	}, func(ctx context.Context, v *api.View, m *ledger.Member) error {
		tolerance := v.State.Config.Tolerance
		v, err := a.await(ctx, v, min(a.timeout, 2*tolerance+10*time.Second), silenced(m.Name, time.Now().Add(tolerance)))
		if errors.Is(err, errUnfinished) {
			return fmt.Errorf("nothing was done: no majority has agreed that %s is silent; see `picket status` on the other nodes", m.Name)
		} else if err != nil {
			return err
		}
		if m = v.State.Member(m.Name); m.Verdict.Fenced {
			a.say("%s is already known to be off.", m.Name)
			return nil
		}
		held := v.State.Holds(m.Name)
		if len(held) > 0 {
			a.say("If %s still runs, %s may run twice, and data may be destroyed.", m.Name, report.List(held))
		}
		if err := a.confirm(ctx, "Have you made sure that %s is powered off?", m.Name); err != nil {
			return err
		}
		_, err = a.carryOut(ctx, v, ledger.Attest{Target: m.Name, Verdict: m.Verdict.Number, Who: operator()}, held...)
		return err
	})
}

// silenced is reached once a verdict stands against a node that does not answer.
// One that was switched off a moment ago counts as heard until quietBy at most.
func silenced(node string, quietBy time.Time) goal {
	return func(v *api.View) (string, error) {
		m, err := nodeOf(v, node)
		switch {
		case err != nil:
			return "", err
		case node == v.Node || v.Hears(node) && time.Now().After(quietBy):
			return "", fmt.Errorf("%s answers, so it is not off; power it off first, or run `picket fence %[1]s`", node)
		case v.Hears(node) || !m.Condemned():
			return "there is no verdict yet", nil
		}
		return "", nil
	}
}

func (a *app) admit() *cobra.Command {
	return a.waiting(&cobra.Command{
		Use:   "admit MEMBER",
		Short: "Give its vote back to a member that lost its state directory",
		Long: `A node or witness that starts with an empty state directory has no vote, since it
has forgotten its promises. Start its daemon, then run this on another node: the
old state's vote is given up, and the new one is admitted. A member that is new
to the configuration needs no such command.`,
		Example: "  picket admit w",
		Args:    asUsageSays, ValidArgsFunction: a.complete(memberNames),
		RunE: a.ordering(func(ctx context.Context, v *api.View, args []string) error {
			m, err := memberOf(v, args[0])
			others := len(v.State.Members) - 1
			switch {
			case err != nil:
				return err
			case !slices.Contains(v.Applicants, m.Name) && v.Hears(m.Name):
				return fmt.Errorf("%s has its vote, and needs no admission", m.Name)
			case !slices.Contains(v.Applicants, m.Name):
				return fmt.Errorf("%s is not asking for a vote; start its daemon with an empty state directory first", m.Name)
			case v.HeardBesides(m.Name) <= others/2:
				return fmt.Errorf("only %d of the other %d voters are heard, which is no majority; bring them back first", v.HeardBesides(m.Name), others)
			}
			_, err = a.order(ctx, v, ledger.Readmit{Epoch: v.State.Epoch, Name: m.Name, ID: m.ID}, func(v *api.View) (string, error) {
				if now := v.State.Member(m.Name); now == nil || now.ID == m.ID {
					return m.Name + " has yet to get its new vote", nil
				}
				return "", nil
			})
			if err == nil {
				a.say("%s has its vote again.", m.Name)
			}
			return err
		}),
	})
}
