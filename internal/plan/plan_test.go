package plan_test

import (
	"crypto/ed25519"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// TestScenarios plays each file in testdata on the real ledger and planner.
// testdata/README.md describes the commands.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		s := &scenario{}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.t, s.transcript = t, nil
			s.happen(d)
			s.settle()
			s.summarize()
			return strings.Join(s.transcript, "\n")
		})
	})
}

// scenario is a cluster whose nodes do at once whatever the plan asks of them.
type scenario struct {
	t          *testing.T
	members    string // the part of the configuration that does not change
	model      *plan.Model
	state      *ledger.State
	transcript []string
}

const witness = "w"

var signingKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// anyKind accepts every device and resource. A resource's kind names its replication.
type anyKind struct{}

func (anyKind) Device(_ string, table map[string]any) (param.Values, []param.Problem) {
	table["timeout"] = time.Minute // of a watchdog
	return table, nil
}

func (anyKind) Resource(kind string, _ map[string]any) (param.Values, config.Traits, []param.Problem) {
	replication := map[string]config.Replication{
		"scored": config.Scored, "asynchronous": config.Asynchronous, "synchronous": config.Synchronous,
	}
	return nil, config.Traits{Replication: replication[kind]}, nil
}

func (s *scenario) say(format string, args ...any) {
	s.transcript = append(s.transcript, fmt.Sprintf(format, args...))
}

func (s *scenario) propose(by string, ops ...ledger.Op) {
	s.t.Helper()
	next, err := s.state.Try(s.state.Member(by).ID, ops...)
	if err != nil {
		s.t.Fatalf("the ledger rejects %+v: %v", ops, err)
	}
	s.state = next
}

// configure parses service tables, giving a resource to each that has none.
func (s *scenario) configure(services string, revision uint64) ledger.Sealed {
	for _, table := range regexp.MustCompile(`(?m)^\[service\.(\w+)\][^\[\n]*(\n[^\[\n].*)*`).FindAllStringSubmatch(services, -1) {
		if !strings.Contains(table[0], "resource") {
			services += fmt.Sprintf("\n[[service.%s.resource]]\nkind = 'plain'", table[1])
		}
	}
	c, err := config.Parse("scenario", []byte(s.members+services), anyKind{})
	if err != nil {
		s.t.Fatal(err)
	}
	s.model = plan.NewModel(c)
	return ledger.Seal(s.model.LedgerConfig(revision, "key"), signingKey)
}

func (s *scenario) found(d *datadriven.TestData) {
	lists := map[string][]string{}
	for _, arg := range d.CmdArgs {
		lists[arg.Key] = arg.Vals
	}
	s.members = "[cluster]\nname = 'test'\nkey_file = '/key'\n[witness.w]\naddresses = ['192.0.2.100']\n"
	seats := []ledger.Seat{{Name: witness, ID: 100, Version: ledger.Version}}
	for i, node := range lists["nodes"] {
		agent := "ipmi"
		if slices.Contains(lists["watchdog"], node) {
			agent = config.WatchdogAgent
		}
		s.members += fmt.Sprintf("[node.%s]\naddresses = ['192.0.2.%d']\n[[node.%[1]s.fence]]\nagent = '%[3]s'\nplug = '%[1]s'\n", node, i+1, agent)
		seats = append(seats, ledger.Seat{Name: node, ID: ledger.ID(i + 1), Version: ledger.Version})
	}
	var err error
	if s.state, err = ledger.Found(1, s.configure(d.Input, 1), seats, 0); err != nil {
		s.t.Fatal(err)
	}
	for _, node := range lists["nodes"] {
		if !slices.Contains(lists["late"], node) {
			s.join(node)
		}
	}
}

func (s *scenario) join(node string) {
	s.propose(node, ledger.Join{After: s.state.Member(node).Incarnation, Probed: s.state.Index, Boot: uint64(s.state.Index)})
}

func (s *scenario) condemn(node string) {
	for _, voter := range s.state.Members {
		if m := s.state.Member(node); voter.Name != node && !voter.Condemned() {
			s.propose(voter.Name, ledger.Accuse{Target: node, Incarnation: m.Incarnation, Number: m.Accusations[voter.Name].Number + 1})
		}
	}
}

func (s *scenario) fence(node string) {
	s.propose(witness, ledger.Confirm{Target: node, Verdict: s.state.Member(node).Verdict.Number, Evidence: "off"})
	if m := s.state.Member(node); m.Switching() {
		s.propose(witness, ledger.EndTurn{Target: node, Power: m.Power, Done: true})
	}
}

// happen carries out one command of a scenario.
func (s *scenario) happen(d *datadriven.TestData) {
	var words []string
	for _, arg := range d.CmdArgs {
		words = append(words, arg.Key)
	}
	switch d.Cmd {
	case "cluster":
		s.found(d)
	case "picket":
		s.order(words, d.Input)
	case "silent":
		s.condemn(words[0])
	case "fenced":
		s.fence(words[0])
	case "crash":
		s.condemn(words[0])
		s.fence(words[0])
	case "fence-fails":
		s.propose(witness, ledger.EndTurn{Target: words[0], Power: s.state.Member(words[0]).Power, Answer: d.Input})
	case "join":
		s.join(words[0])
	case "shutdown":
		s.propose(words[0], ledger.Leave{Incarnation: s.state.Member(words[0]).Incarnation, To: ledger.Leaving})
	case "armed":
		s.propose(words[0], ledger.Armed{Incarnation: s.state.Member(words[0]).Incarnation, Revision: s.state.Config.Revision, Timeout: time.Minute})
	case "fail":
		hold := s.state.Service(words[0]).Hold
		s.propose(hold.Node, ledger.Release{Service: words[0], Token: hold.Token, Reason: "it exited", Failed: true})
	case "failure-expires":
		s.propose(witness, ledger.ForgetFailure{Service: words[0], Node: words[1], Token: s.state.Service(words[0]).Failures[words[1]].Token})
	case "failover-expires":
		s.propose(witness, ledger.ForgetFailover{Service: words[0], Token: s.state.Service(words[0]).Failovers[0]})
	case "in-sync":
		v := s.state.Service(words[0])
		s.propose(v.Hold.Node, ledger.Sync{Service: v.Name, Token: v.Hold.Token, Version: v.SyncVersion, Standbys: words[1:]})
	case "copies":
		for line := range strings.Lines(d.Input) {
			s.reportCopy(words[0], strings.TrimSpace(line))
		}
	default:
		d.Fatalf(s.t, "unknown command %q", d.Cmd)
	}
}

func (s *scenario) reportCopy(service, line string) {
	node, args, err := datadriven.ParseLine(line)
	if err != nil {
		s.t.Fatal(err)
	}
	d, v := datadriven.TestData{CmdArgs: args}, s.state.Service(service)
	r := ledger.Replica{
		Final: !v.Held(), After: v.Token, Lineage: "first",
		Empty: d.HasArg("empty"), WasActive: d.HasArg("was-active"), Promotable: !d.HasArg("broken"),
	}
	for key, field := range map[string]any{"system": &r.Lineage, "epoch": &r.Epoch, "offset": &r.Offset} {
		if d.HasArg(key) {
			d.ScanArgs(s.t, key, field)
		}
	}
	s.propose(node, ledger.Copied{Service: service, Incarnation: s.state.Member(node).Incarnation, Digest: v.Digest, Replica: r})
}

// order gives an operator's command, in the words that obstacles suggest.
func (s *scenario) order(words []string, input string) {
	var op ledger.Order
	switch verb, name := words[0], words[min(1, len(words)-1)]; verb {
	case "apply":
		sealed := s.configure(input, s.state.Config.Revision+1)
		op = ledger.Configure{Sealed: sealed, Consent: sealed.Signature}
	case "move":
		if o := plan.Refusal(s.model, s.state, s.model.Unit(name), words[2]); o != nil {
			s.say("refused for %s: %s", words[2], o.Reason)
			return
		}
		op = ledger.Move{Services: s.model.Unit(name).Together(), Node: words[2]}
	case "start", "stop", "restart":
		op = ledger.Run{Services: s.model.Units(name), Mode: ledger.RunMode(verb)}
	case "drain", "undrain":
		op = ledger.Drain{Node: name, On: verb == "drain"}
	case "maintenance":
		op = ledger.Maintain{Services: words[2:], On: name == "on"}
	case "clear":
		op = ledger.Clear{Services: s.model.Units(name)}
	case "attest-off":
		op = ledger.Attest{Target: name, Verdict: s.state.Member(name).Verdict.Number}
	case "promote":
		op = ledger.Promote{Service: name, Node: words[2], Token: s.state.Service(name).Token}
	default:
		s.t.Fatalf("unknown order %q", verb)
	}
	s.propose(witness, op)
}

// settle carries out plans until one asks for nothing. Steps of one plan, which
// happen in parallel, share a number.
func (s *scenario) settle() {
	for round := 1; ; round++ {
		for _, m := range s.state.Members {
			if m.Up() {
				s.propose(m.Name, ledger.Probed{Incarnation: m.Incarnation, Index: s.state.Index})
			}
		}
		before := s.state.Index
		s.carryOut(round, plan.Next(s.model, s.state))
		if s.state.Index == before {
			break
		}
		if round > 30 {
			s.t.Fatalf("the plan never settles:\n%s", strings.Join(s.transcript, "\n"))
		}
	}
	for _, m := range s.state.Members {
		if m.Presence == ledger.Leaving && len(s.state.Holds(m.Name)) == 0 {
			s.propose(m.Name, ledger.Leave{Incarnation: m.Incarnation, To: ledger.Left})
		}
	}
}

func (s *scenario) carryOut(round int, p plan.Plan) {
	for _, d := range p {
		v := s.state.Service(d.Service)
		if d.Withdraw != "" {
			s.say("%d. call off the move of %s: %s", round, d.Service, d.Withdraw)
			s.propose(witness, ledger.Withdraw{Service: d.Service, Orders: s.state.Orders, Reason: d.Withdraw})
		}
		switch d.Action {
		case plan.Grant:
			s.say("%d. grant %s to %s: %s", round, d.Service, d.Node, d.Reason)
		case plan.Start:
			s.say("%d. start %s on %s", round, d.Service, d.Node)
			s.propose(d.Node, ledger.Started{Service: d.Service, Token: v.Hold.Token, Lineage: "first"})
		case plan.Stop:
			s.say("%d. stop %s on %s: %s", round, d.Service, d.Node, d.Reason)
			s.propose(d.Node, ledger.Release{Service: d.Service, Token: v.Hold.Token, Reason: d.Reason})
		}
	}
	if claim, some := p.Claim(s.state); some {
		s.propose(witness, claim)
	}
}

// summarize says where each service has come to rest.
func (s *scenario) summarize() {
	for _, d := range plan.Next(s.model, s.state) {
		text := fmt.Sprintf("%s runs on %s, token %d", d.Service, d.Node, s.state.Service(d.Service).Token)
		if o := d.Obstacle; o != nil && d.Action != plan.Keep {
			text = fmt.Sprintf("%s [%s] %s", d.Service, o.Cause, d.Reason)
			if o.Command != "" {
				text += "; try `" + o.Command + "`"
			}
		} else if len(d.Standbys) > 0 {
			text += ", followed by " + strings.Join(d.Standbys, " and ")
		}
		s.say("= %s", text)
	}
}
