package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/report"
)

const maxSavedState = 256 << 20

func (a *app) simulate() *cobra.Command {
	var failed, cuts []string
	var from, save string
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Say what would happen if a member or a link failed",
		Long: `Runs the real planner and ledger on a copy of the state, and changes nothing.
Nodes are taken to do what they are told, and fence devices to behave as at their
last check. Members that are silent now stay so. A cut is of all links between
two members, who then talk through a third if they can.

A saved state holds the configuration, and can be examined on any machine.`,
		Example: "  picket simulate --fail a\n  picket simulate --cut a:b --cut a:w\n" +
			"  picket simulate --save state.json\n  picket simulate --from state.json --fail a,w",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			faults := len(failed) + len(cuts)
			if faults == 0 && save == "" {
				return usagef("name a failure with --fail or --cut, or save the state with --save")
			}
			v, err := a.liveOrSaved(cmd.Context(), from)
			if err == nil && save != "" {
				err = saveView(save, v)
			}
			if err != nil {
				return err
			} else if faults == 0 {
				a.say("Saved the state in %s.", save)
				return nil
			}
			result, err := simulation(v, failed, cuts)
			if err != nil {
				return err
			}
			return show(a, result, a.printSimulation)
		},
	}
	cmd.Flags().StringSliceVar(&failed, "fail", nil, "a `MEMBER` that fails")
	cmd.Flags().StringSliceVar(&cuts, "cut", nil, "two members, as `A:B`, that no longer reach each other")
	cmd.Flags().StringVar(&from, "from", "", "start from the state saved in this `FILE`")
	cmd.Flags().StringVar(&save, "save", "", "save the state in this new `FILE`")
	_ = cmd.RegisterFlagCompletionFunc("fail", a.completeAll(memberNames)) // fails only for an unknown flag
	return a.withJSON(cmd)
}

func saveView(path string, v *api.View) error {
	content, err := json.Marshal(api.SnapshotOf(v))
	if err != nil {
		return err
	}
	if err = createFile(path, content, 0o600); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; name a new file", path)
	}
	return err
}

func (a *app) liveOrSaved(ctx context.Context, path string) (*api.View, error) {
	if path == "" {
		return a.view(ctx)
	}
	content, err := param.ReadFile(path, maxSavedState)
	if err != nil {
		return nil, err
	}
	text, err := param.CleanText(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var s api.Snapshot
	if json.Unmarshal([]byte(text), &s) != nil || s.Ledger == nil || !s.Usable {
		return nil, fmt.Errorf("%s is no saved state; make one with `picket simulate --save FILE`", path)
	}
	return s.View(catalog.Catalog{}, nil)
}

// simulated is the end of a simulation.
type simulated struct {
	Quorate  bool                      `json:"quorate"`
	Steps    []string                  `json:"steps"`
	Services map[string]report.Service `json:"services"`
}

func simulation(v *api.View, failed, cuts []string) (simulated, error) {
	n, err := networkOf(v, failed, cuts)
	if err != nil {
		return simulated{}, err
	}
	isolated, steps := n.consequences(v.State.Majority())
	outcome, err := forecast(v, plan.Hypothesis{Down: slices.Concat(failed, isolated)})
	if err != nil {
		return simulated{}, err
	}
	end := &api.View{State: outcome.State, Model: v.Model, Plan: outcome.Plan, Quorate: outcome.Quorate, Lease: v.State.Config.Tolerance}
	result := simulated{Quorate: outcome.Quorate, Steps: []string{}, Services: report.ServicesOf(end)}
	for _, step := range append(steps, outcome.Steps...) {
		result.Steps = append(result.Steps, report.Text(step))
	}
	if outcome.Quorate {
		return result, nil
	}
	for name, s := range result.Services {
		c := v.Model.Config.Service(name)
		if c != nil && c.KeepRunning && s.Token != 0 && !slices.Contains(failed, s.Node) && v.Hears(s.Node) {
			result.Services[name] = report.Service{Node: s.Node, Token: s.Token, State: report.Running, Reason: "it is left running without a majority"}
		} else {
			result.Services[name] = report.Service{State: report.Blocked, Reason: "there is no majority"}
		}
	}
	return result, nil
}

// network is the voters that run, and which of them reach each other.
type network struct {
	live []string
	cuts [][2]string
}

func networkOf(v *api.View, failed, cuts []string) (network, error) {
	var n network
	named := slices.Clone(failed)
	for _, cut := range cuts {
		one, other, ok := strings.Cut(cut, ":")
		if !ok || one == other {
			return n, usagef("--cut %s does not name two members, as in a:b", cut)
		}
		n.cuts, named = append(n.cuts, [2]string{one, other}), append(named, one, other)
	}
	for _, name := range named {
		if _, err := memberOf(v, name); err != nil {
			return n, err
		}
	}
	for _, m := range v.State.Members {
		if v.Hears(m.Name) && !slices.Contains(failed, m.Name) {
			n.live = append(n.live, m.Name)
		}
		if v.Peers[m.Name].Relayed && n.direct(v.Node, m.Name) {
			n.cuts = append(n.cuts, [2]string{v.Node, m.Name})
		}
	}
	return n, nil
}

func (n network) direct(x, y string) bool {
	return !slices.Contains(n.cuts, [2]string{x, y}) && !slices.Contains(n.cuts, [2]string{y, x})
}

// relay returns a member that reaches both, which is one of them if they reach
// each other, or "".
func (n network) relay(x, y string) string {
	for _, via := range n.live {
		if n.direct(x, via) && n.direct(via, y) {
			return via
		}
	}
	return ""
}

// consequences returns the members that the cuts leave without a majority.
func (n network) consequences(majority int) (isolated, steps []string) {
	for _, cut := range n.cuts {
		if via := n.relay(cut[0], cut[1]); via != "" && slices.Contains(n.live, cut[0]) && slices.Contains(n.live, cut[1]) {
			steps = append(steps, fmt.Sprintf("%s and %s talk through %s", cut[0], cut[1], via))
		}
	}
	for _, x := range n.live {
		heard := slices.DeleteFunc(slices.Clone(n.live), func(y string) bool { return n.relay(x, y) == "" })
		if len(heard) < majority && len(n.live) >= majority {
			isolated, steps = append(isolated, x), append(steps, x+" is cut off from the majority, and loses its lease")
		}
	}
	return isolated, steps
}

func (a *app) printSimulation(s simulated) {
	var down []string
	rows := [][]string{{"SERVICE", "STATE", "NODE", ""}}
	for _, name := range sortedKeys(s.Services) {
		service := s.Services[name]
		if service.State == report.Blocked {
			down = append(down, name)
		}
		service.Standbys = nil
		rows = append(rows, slices.Delete(serviceRow(name, service), 3, 4))
	}
	if len(down) > 0 {
		a.say("%s would be down.", report.List(down))
	} else {
		a.say("No service would be left blocked.")
	}
	a.list("\nWhat would happen:", s.Steps)
	a.folded(rows, len(s.Services), "")
}
