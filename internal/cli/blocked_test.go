package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

// blockage is one way to keep the service "app" from running.
type blockage struct {
	services string
	block    func(*rig)
	cause    plan.Cause
	says     string
	// follow does what the advice asks, and is nil if the command is enough.
	advice  string
	follow  func(*rig)
	command string
}

func process(settings string) string { return apitest.Process("app", settings) }

var (
	onA      = process(`prefer = ["a"]`)
	onlyOnA  = process(`nodes = ["a"]`)
	database = apitest.Database("app")
)

func run(lines ...string) func(*rig) {
	return func(r *rig) {
		for _, line := range lines {
			r.picket(line, 0)
		}
	}
}

func steps(all ...func(*rig)) func(*rig) {
	return func(r *rig) {
		for _, step := range all {
			step(r)
		}
	}
}

func change(edit func(*faults)) func(*rig) { return func(r *rig) { r.Change(edit) } }

func silence(member string) func(*rig) { return change(func(f *faults) { f.Silent[member] = true }) }

// withhold keeps the member, or all if it is empty, from proposing ops of a type.
func withhold[Op ledger.Op](member string) func(*rig) {
	return change(func(f *faults) {
		f.Withhold = func(by string, op ledger.Op) bool {
			_, is := op.(Op)
			return is && (member == "" || by == member)
		}
	})
}

// heal ends every fault.
var heal = change(func(f *faults) {
	clear(f.Silent)
	clear(f.Device)
	clear(f.Start)
	f.Withhold, f.Copy, f.Edit = nil, nil, nil
})

// order gives a command that leaves a service blocked, and so may fail or wait.
func order(line string) func(*rig) {
	return func(r *rig) {
		r.Helper()
		before := r.View().State.Orders
		if _, out := r.run(line + " --timeout 10ms"); r.View().State.Orders == before {
			r.Fatalf("picket %s gave no order:\n%s", line, out)
		}
	}
}

func reconfigure(from, to, more string) func(*rig) {
	return func(r *rig) {
		r.edit(from, to, strings.ReplaceAll(more, "$DIR", r.Dir))
		order("apply --yes $DIR/next")(r)
	}
}

// expel has a ask to be fenced over a stop that failed.
func expel(service string) func(*rig) {
	return func(r *rig) {
		s := r.View().State
		r.Propose("a", ledger.Expel{
			Target: "a", Incarnation: s.Member("a").Incarnation, Service: service, Token: s.Service(service).Hold.Token, Reason: "it could not stop " + service,
		})
	}
}

func copies(edit func(node string, r *ledger.Replica)) func(*rig) {
	return change(func(f *faults) { f.Copy = edit })
}

const (
	nodeC    = "[node.c]\naddresses = [\"192.0.2.3\"]\n[[node.c.fence]]\nagent = \"fence_dummy\"\n"
	watchdog = "[[node.a.fence]]\nagent = \"watchdog\"\n"
)

var breakFence = change(func(f *faults) { f.Silent["a"], f.Device["a"] = true, "timeout" })

var blockages = map[string]blockage{
	"stopped": {
		services: onA, block: run("stop app"),
		cause: plan.CauseStopped, says: "an operator stopped it", command: "picket start app",
	},
	"after a stopped service": {
		services: web + process(`after = ["web"]`), block: run("stop web"),
		cause: plan.CauseStopped, says: "it comes after web, which an operator stopped", command: "picket start web",
	},
	"in maintenance": {
		services: onA, block: run("maintenance on app"),
		cause: plan.CauseMaintenance, says: "it is in maintenance", command: "picket maintenance off app",
	},
	"cluster in maintenance": {
		services: onA, block: run("maintenance on"),
		cause: plan.CauseMaintenance, says: "the cluster is in maintenance", command: "picket maintenance off",
	},

	"fence under way": {
		services: onA, block: steps(withhold[ledger.Confirm](""), silence("a")),
		cause: plan.CauseFencing, says: "a may still be running it, and is being fenced",
		advice: "wait", follow: change(func(f *faults) { f.Withhold = nil }),
	},
	"holder expelled": {
		services: onA, block: steps(withhold[ledger.Accuse](""), expel("app")),
		cause: plan.CauseFencing, says: "a is expelled (it could not stop app), and is fenced once its lease is over",
		advice: "wait", follow: heal,
	},
	"fence failed": {
		services: onA, block: breakFence,
		cause: plan.CauseFenceFailed, says: "a may still be running it, and cannot be fenced: timeout", command: "picket attest-off a",
	},
	"node has not probed": {
		services: web, block: steps(withhold[ledger.Probed]("a"), reconfigure("", "", onA)),
		cause: plan.CauseUnprobed, says: "a has yet to confirm that it is not running it", advice: "wait", follow: heal,
	},
	"new while a fence fails": {
		services: web, block: steps(breakFence, reconfigure("", "", onA)),
		cause: plan.CauseFenceFailed, says: "cannot be fenced: timeout", command: "picket attest-off a",
	},

	"after a blocked service": {
		services: web + apitest.Process("middle", `after = ["web"]`) + process(`after = ["middle"]`),
		block:    steps(run("stop middle"), change(func(f *faults) { f.Start["web"] = "no space" }), order("start middle")),
		cause:    plan.CauseDependency, says: "it comes after middle, which is not running.\nmiddle is blocked: it comes after web, which is not running.\nweb is blocked",
		advice: "mend the cause", follow: heal, command: "picket clear web",
	},
	"with a stopped instance": {
		services: apitest.Process("cache", "everywhere = true") + process("with = [\"cache\"]\nnodes = [\"b\"]"),
		block:    steps(run("stop app", "stop cache@b"), order("start app")),
		cause:    plan.CauseDependency, says: "app runs with cache, which does not run there.\ncache@b is stopped", command: "picket start cache@b",
	},
	"with a service that is not fenced": {
		services: web + process(`with = ["web"]`), block: steps(run("stop app"), breakFence, order("start app")),
		cause: plan.CauseDependency, says: "it runs with web, which has yet to leave a.\nweb is blocked", command: "picket attest-off a",
	},
	"apart": {
		services: onA + apitest.Process("web", `apart = ["app"]`), block: silence("a"),
		cause: plan.CauseApart, says: "app is kept apart from web, which runs there", command: "picket stop web",
	},
	"not allowed beside its companion": {
		services: web, block: steps(silence("b"), reconfigure("", "", process("with = [\"web\"]\nnodes = [\"b\"]")), withhold[ledger.Join]("b"), change(func(f *faults) { f.Silent["b"] = false })),
		cause: plan.CauseNotAllowed, says: "a cannot take it: app is not allowed there",
		advice: "add a to the service's `nodes`", follow: reconfigure(`nodes = ["b"]`, `nodes = ["a", "b"]`, ""),
	},

	"drained": {
		services: onlyOnA, block: steps(run("stop app", "drain a"), order("start app")),
		cause: plan.CauseDrained, says: "a: it is drained", command: "picket undrain a",
	},
	"node without a vote": {
		services: web, block: reconfigure("", "", nodeC+process(`nodes = ["c"]`)),
		cause: plan.CauseAbsent, says: "c: it has no vote yet",
		advice: "start picketd on c", follow: change(func(f *faults) { f.Empty["c"] = true }),
	},
	"node fenced": {
		services: onlyOnA, block: silence("a"),
		cause: plan.CauseAbsent, says: "a: it is fenced", advice: "bring a back", follow: heal,
	},
	"node silent": {
		services: onlyOnA, block: steps(run("stop app"), silence("a"), order("start app")),
		cause: plan.CauseAbsent, says: "a: it is silent", advice: "bring a back", follow: heal,
	},
	"watchdog not armed": {
		services: web, block: steps(withhold[ledger.Armed]("a"), reconfigure("[node.b]", watchdog+"[node.b]", onlyOnA)),
		cause: plan.CauseWatchdog, says: "a: its watchdog is not armed", advice: "`picket doctor` on a", follow: heal,
	},
	"failed everywhere": {
		services: onA, block: change(func(f *faults) { f.Start["app"] = "no space" }),
		cause: plan.CauseFailed, says: "b: app failed there: no space", advice: "mend the cause", follow: heal, command: "picket clear app",
	},
	"too many failovers": {
		services: process("prefer = [\"b\"]\nmax_failovers = 1"), block: steps(silence("b"), heal, silence("a")),
		cause: plan.CauseLimit, says: "app has reached its limit of failovers (1 within 1h)", command: "picket clear app",
	},

	"current copy lost": {
		services: database, block: loseTheCurrentCopy,
		cause: plan.CauseStale, says: "its copy is not known to hold every acknowledged write, as that on a does",
		command: "picket promote app b --accept-data-loss",
	},
	"no copy current after a recovery": {
		services: database, block: func(r *rig) { r.Recover() },
		cause: plan.CauseStale, says: "b: its copy is not known to hold every acknowledged write",
		command: "picket promote app b --accept-data-loss",
	},
	"copies not compared": {
		services: database, block: steps(withhold[ledger.Copied]("b"), run("stop app"), order("start app")),
		cause: plan.CauseComparing, says: "b has yet to say how much data it holds", advice: "wait", follow: heal,
	},
	"no copy can be promoted": {
		services: database,
		block:    steps(run("stop app"), copies(func(_ string, r *ledger.Replica) { r.Promotable, r.Detail = false, "bad control file" }), order("start app")),
		cause:    plan.CauseUnready, says: "no copy can be promoted: a (bad control file), b (bad control file)", advice: "mend one of them", follow: heal,
	},
	"first start with a node away": {
		services: web, block: steps(silence("a"), reconfigure("", "", database)),
		cause: plan.CauseComparing, says: "a has yet to say whether it holds data", advice: "bring a up", follow: heal,
	},
	"first start with two databases": {
		services: web,
		block: steps(copies(func(node string, r *ledger.Replica) { r.Empty, r.WasActive, r.Lineage = false, true, node }),
			reconfigure("", "", database)),
		cause: plan.CauseUnclear, says: `it is not clear which data is current: a has system "a"; b has system "b"`,
		command: "picket promote app a --accept-data-loss",
	},

	"no majority": {
		services: onA, block: steps(silence("w"), silence("a")),
		cause: report.CauseUnknown, says: "b has no majority: it hears 1 of 3 voters", advice: "start the missing members", follow: heal, command: "picket doctor",
	},
	"no lease": {
		services: onA, block: change(func(f *faults) { f.Edit = func(v *api.View) { v.Lease = 0 } }),
		cause: report.CauseUnknown, says: "b has no lease", advice: "UDP and TCP", follow: heal, command: "picket doctor",
	},
	"configuration unusable here": {
		services: onA, block: change(func(f *faults) {
			f.Edit = func(v *api.View) { v.Model, v.Plan, v.Waiting = nil, nil, "b lacks the key in force" }
		}),
		cause: report.CauseUnknown, says: "b lacks the key in force", advice: "reload picketd", follow: heal, command: "picket doctor",
	},
}

func TestWhyNamesEachBlockageAndTheWayOut(t *testing.T) {
	for name, b := range blockages {
		t.Run(name, func(t *testing.T) {
			r := start(t, b.services)
			b.block(r)
			var e report.Explanation
			r.must(json.Unmarshal([]byte(r.picket("why app --json", 0)), &e))
			if e.Cause != b.cause || e.Command != b.command {
				t.Fatalf("the cause is %q and the command %q, want %q and %q", e.Cause, e.Command, b.cause, b.command)
			}
			r.picket("why app", 0, b.says, b.advice, b.command)
			if b.follow != nil {
				b.follow(r)
			}
			if line, given := strings.CutPrefix(e.Command, "picket "); given {
				r.stdin = strings.NewReader("yes\n")
				r.picket(line, 0)
			}
			r.picket("why app", 0, "app is running")
		})
	}
}
