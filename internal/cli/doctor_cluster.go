package cli

import (
	"slices"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/report"
)

// cluster makes the checks that need the ledger.
func (e *exam) cluster(v *api.View) {
	s := report.StatusOf(v)
	e.check("members", "every member is up, with the same version and keys", func() { e.members(v, s) })
	e.check("links", "every link of "+v.Node+" carries traffic", func() { e.links(v, s) })
	e.check("fence", "every fence device works from every other node", func() { e.devices(v) })
	if v.Doubt() != "" {
		return
	}
	e.check("failover", "the loss of any one member would be survived", func() {
		for _, risk := range s.Risks {
			e.note(problem, "mend what is listed above, or see `picket why SERVICE` and `picket simulate --fail NODE`", "%s", risk)
		}
	})
}

func (e *exam) members(v *api.View, s report.Status) {
	for _, name := range sortedKeys(s.Members) {
		m := s.Members[name]
		switch {
		case slices.Contains(v.Applicants, name) && m.Voter:
			e.note(problem, "picket admit "+name, "%s runs with a new state directory, and has no vote", name)
		case m.State == report.Drained:
			e.note(warning, "picket undrain "+name, "%s is drained", name)
		case m.State == report.Fencing:
			e.note(problem, "see `picket history "+name+"`", "%s is being fenced", name)
		case m.State != report.Up && slices.ContainsFunc(m.Links, func(l report.LinkStatus) bool { return l.State == report.LinkUp }):
			e.note(problem, "if that lasts, read the log of its daemon", "%s is %s: %s", name, m.State, m.Detail)
		case m.State != report.Up:
			e.note(problem, "see that it is on and that its daemon runs, or remove it with `picket apply`", "%s is %s: %s", name, m.State, m.Detail)
		case m.Version != "" && m.Version != v.Version:
			e.note(warning, "finish the upgrade", "%s runs version %s, and this node %s", name, m.Version, v.Version)
		}
		if m.Fence != nil && m.Fence.Recent >= v.Model.Config.Cluster.MaxFences {
			e.note(warning, "find the cause with `picket history "+name+"`, then run `picket clear "+name+"`", "%s was fenced %d times lately, and stays off after a fence", name, m.Fence.Recent)
		}
		if keys := either(name == v.Node, v.KeyIDs, v.Peers[name].KeyIDs); len(keys) > 1 {
			e.note(warning, "finish the rotation; see `picket key --help`", "%s accepts %d keys", name, len(keys))
		}
	}
}

func (e *exam) links(v *api.View, s report.Status) {
	for _, name := range sortedKeys(s.Members) {
		m := s.Members[name]
		var down []string
		for _, l := range m.Links {
			if l.State == report.LinkDown {
				down = append(down, l.Address)
			}
		}
		if len(down) > 0 {
			e.note(problem, either(m.Reachable, "", "if its daemon runs, with the same key, ")+"check the cable, the route and the firewall on both sides, for UDP and TCP",
				"%s does not hear %s at %s%s", v.Node, name, report.List(down), either(m.Relayed, ", and reaches it only through another member", ""))
		}
	}
}

func (e *exam) devices(v *api.View) {
	for _, target := range v.State.Members {
		levels, watchdog := v.Model.Devices(target.Name)
		if watchdog != nil && target.Up() && target.Watchdog == 0 {
			e.note(problem, "run `picket doctor` on "+target.Name, "the watchdog of %s is not armed", target.Name)
		}
		// The driver has the last word on the timeout, which may be shorter than the file's.
		if least := config.MinWatchdogTimeout(v.State.Config.Tolerance); target.Watchdog != 0 && target.Watchdog < least {
			e.note(problem, "lower the tolerance, or use a watchdog that takes a timeout of "+config.Short(least),
				"the watchdog of %s runs with a timeout of %v, and would reset it during a pause within the tolerance", target.Name, target.Watchdog)
		}
		if v.State.NeedsFence(target) && target.Verdict.Failure != "" {
			e.note(problem, "repair the device, or power "+target.Name+" off yourself and run `picket attest-off "+target.Name+"`",
				"%s could not be fenced: %s", target.Name, target.Verdict.Failure)
		}
		for _, d := range slices.Concat(levels...) {
			for _, by := range v.Fencers() {
				switch k, checked := target.CheckOf(by, d.Digest); {
				case by == target.Name:
				case !checked:
					e.note(warning, "look again in a moment", "%s has yet to check the %s device of %s", by, d.Agent, target.Name)
				case k.Wrong:
					e.note(problem, "correct the device's address or plug with `picket apply`; if it is right, run `picket clear "+target.Name+"`",
						"%s is not the device of %s, says %s: %s", k.Label, target.Name, by, k.Problem)
				case k.Problem != "":
					e.note(problem, "mend it; `picket clear "+target.Name+"` then has it checked again", "%s cannot fence %s through %s: %s", by, target.Name, k.Label, k.Problem)
				}
			}
		}
	}
}
