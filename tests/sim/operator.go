package sim

import (
	"crypto/ed25519"
	"fmt"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/node/control"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// console returns a daemon that an operator could give a command through, or nil.
func (w *World) console() *daemon {
	nodes := w.nodes()
	first := w.rng.IntN(len(nodes))
	for i := range nodes {
		if d := nodes[(first+i)%len(nodes)].daemon; d != nil && d.pauses == 0 && d.member.HearsMajority(d.clock()) {
			return d
		}
	}
	return nil
}

// giveOrder is an operator's command, wise or not, though never a false attestation.
func giveOrder(w *World) (string, func()) {
	d := w.console()
	if d == nil {
		return "", nil
	}
	s, target := d.member.State(), pick(w, w.nodes())
	service := pick(w, s.Services).Name
	services := []string{service}
	if u := w.models[s.Config.Document].Unit(service); u != nil {
		services = u.Together()
	}
	op := pick(w, []ledger.Order{
		ledger.Move{Services: services, Node: target.name},
		ledger.Move{Services: services, Node: target.name},
		ledger.Run{Services: services[:1], Mode: ledger.Restart},
		ledger.Run{Services: services[:1], Mode: ledger.Stop},
		ledger.Drain{Node: target.name, On: true},
		ledger.Maintain{Services: services[:1], On: true},
		ledger.Fence{Target: target.name},
	})
	if m := s.Member(target.name); m != nil && !target.powered && m.Condemned() {
		op = ledger.Attest{Target: m.Name, Verdict: m.Verdict.Number}
	}
	d.order(op)
	return fmt.Sprintf("order %T%+v", op, op), nil
}

// reconfigure applies a changed file. Hosts that it adds are started by settle.
func reconfigure(w *World) (string, func()) {
	d := w.console()
	if d == nil {
		return "", nil
	}
	s := d.member.State()
	c := edited(w.models[s.Config.Document].Config)
	what, key := w.edit(c, s), s.Config.KeyID
	if w.chance(0.2) {
		what, key = what+" (new key)", map[string]string{"": "other"}[key]
		w.Reached["key rotation"]++
	}
	if what == "" {
		return "", nil
	}
	given := w.config
	sealed := ledger.Seal(w.adopt(c).LedgerConfig(s.Config.Revision+1, key), keys[key])
	w.config = given
	d.order(ledger.Configure{Sealed: sealed, Consent: ed25519.Sign(keys[s.Config.KeyID], sealed.Body), Summary: what})
	return "apply: " + what, w.followLedger
}

// followLedger hands the configuration in force to the hosts, and starts the new ones.
func (w *World) followLedger() {
	if s := w.state(); s != nil && s.Config.Revision > w.revision {
		w.config, w.revision = w.models[s.Config.Document].Config, s.Config.Revision
		for _, h := range w.members() {
			if h.boots == 0 {
				h.powerOn()
			}
		}
	}
}

func (w *World) edit(c *config.Config, s *ledger.State) string {
	voters := len(c.Nodes) + len(c.Witness)
	// With a state directory lost, one more missing voter could be the majority.
	mayChangeVoters := !w.lostState
	fresh := func(prefix string) string { return fmt.Sprint(prefix, "x", 100+len(w.hosts)) }
	switch w.rng.IntN(8) {
	case 7:
		if c.Service("kept") != nil {
			return ""
		}
		n := &c.Nodes[w.rng.IntN(len(c.Nodes))]
		n.Levels = node(n.Name).Levels
		if w.chance(0.5) {
			n.Levels = append(n.Levels, watchdogLevel(time.Duration(3+w.rng.IntN(4))*c.Cluster.Tolerance))
		}
		return fmt.Sprint("fence levels ", *n)
	case 0:
		c.Cluster.Tolerance = max(pick(w, []time.Duration{c.Cluster.Tolerance / 2, c.Cluster.Tolerance * 3 / 2}), 100*time.Millisecond)
		return fmt.Sprint("tolerance ", c.Cluster.Tolerance)
	case 1:
		web := c.Service("web")
		web.Digest += "'"
		return "change web"
	case 2:
		if c.Service("extra") == nil {
			AddService(c, "extra")
			return "add extra"
		}
		c.Services = slices.DeleteFunc(c.Services, func(s config.Service) bool { return s.Name == "extra" })
		return "remove extra"
	case 3, 4:
		if !mayChangeVoters || len(c.Witness) == 0 && voters >= 9 {
			return ""
		}
		name := fresh("w")
		c.Witness = append(c.Witness[min(1, len(c.Witness)):], config.Witness{Name: name, Addresses: []string{name}})
		w.changedVoters = true
		return "replace a witness by " + name
	case 5:
		if !mayChangeVoters || voters >= 9 {
			return ""
		}
		c.Nodes = append(c.Nodes, node(fresh("n")))
	default:
		idle := slices.IndexFunc(c.Nodes, func(n config.Node) bool { return n.Name != "n1" && len(s.Holds(n.Name)) == 0 })
		if !mayChangeVoters || voters <= 3 || len(c.Nodes) <= 2 || idle < 0 {
			return ""
		}
		c.Nodes = slices.Delete(c.Nodes, idle, idle+1)
	}
	for i := range c.Services {
		c.Services[i].Nodes = nodeNames(c)
	}
	w.changedVoters = true
	return fmt.Sprint("nodes ", nodeNames(c))
}

// loseState empties one state directory, once in a world, for settle to readmit.
func loseState(w *World) (string, func()) {
	h := w.victim()
	if w.lostState || w.changedVoters || !w.founded() {
		return "", nil
	}
	w.lostState = true
	h.killDaemon()
	h.wipe()
	h.memory, h.lease = control.Memory{}, 0
	return "lose the state of " + h.name, h.startDaemon
}

func (w *World) founded() bool {
	return !slices.ContainsFunc(w.members(), func(h *host) bool { return h.disk.Snapshot == nil })
}

// mend undoes one thing that an operator did, or that only an operator can undo.
func (w *World) mend() {
	w.followLedger()
	for _, h := range w.hosts {
		s := w.state()
		// A voter that is being removed is left running until it has been.
		if (slices.Contains(w.members(), h) || s != nil && s.Member(h.name) != nil) && (h.running || !h.powered) {
			h.revive()
		}
	}
	d := w.console()
	if d == nil {
		return
	}
	// One remedy may be refused until another has been given.
	if ops := w.remedies(d); len(ops) > 0 {
		op := pick(w, ops)
		w.logf("MEND  %T%+v", op, op)
		d.order(op)
	}
}

func (w *World) remedies(d *daemon) (ops []ledger.Order) {
	s := d.member.State()
	for _, v := range s.Services {
		if v.Maintenance {
			ops = append(ops, ledger.Maintain{Services: []string{v.Name}})
		} else if v.Stopped && !v.Retired {
			ops = append(ops, ledger.Run{Services: []string{v.Name}, Mode: ledger.Start})
		}
	}
	for _, m := range s.Members {
		h := w.byName[m.Name]
		levels, _ := w.models[s.Config.Document].Devices(m.Name)
		switch {
		case m.Drained:
			ops = append(ops, ledger.Drain{Node: m.Name})
		case m.AwaitsForcedFence(m.Boot) && h.daemon != nil && (len(levels) == 0 || w.lostState):
			// The fence that was ordered lacks a device, or the votes.
			ops = append(ops, ledger.Clear{Node: m.Name})
		case m.ID != h.disk.ID && len(levels) == 0 && s.NeedsFence(m) && m.Verdict.Failure != "" && !h.runsAnything():
			ops = append(ops, ledger.Attest{Target: m.Name, Verdict: m.Verdict.Number})
		case m.ID != h.disk.ID:
			ops = append(ops, ledger.Readmit{Epoch: s.Epoch, Name: m.Name, ID: m.ID})
		}
	}
	return ops
}

func (h *host) runsAnything() bool {
	for _, r := range h.resources {
		if r.active {
			return true
		}
	}
	return false
}

// unhealthy says what keeps the cluster from being whole, or "".
func (w *World) unhealthy() string {
	s := w.state()
	if s == nil {
		return "there is no cluster"
	}
	if len(s.Members) != len(s.Config.Members) {
		return fmt.Sprintf("%d of %d members vote", len(s.Members), len(s.Config.Members))
	}
	for _, m := range s.Members {
		d := w.byName[m.Name].daemon
		switch _, configured := s.Config.Member(m.Name); {
		case !configured || d == nil || d.member.ID() != m.ID || d.member.State() == nil:
			return m.Name + " is not in its seat"
		case !m.Witness && (s.MayHold(m) != nil || m.Drained || m.Boot != d.memory.Boot || len(s.Accusers(m)) > 0):
			return fmt.Sprintf("%s is not in good standing: %+v", m.Name, *m)
		case !d.leased():
			return m.Name + " has no lease"
		}
	}
	for i, d := range plan.Next(w.models[s.Config.Document], s) {
		v := s.Services[i]
		switch {
		case d.Action != plan.Keep || v.MoveTo != "":
			return fmt.Sprintf("%s is to %s: %s", d.Service, d.Action, d.Reason)
		case !w.byName[d.Node].resource(v.Name).up:
			return v.Name + " is not up on " + d.Node
		case v.Guarded && !slices.Equal(v.Standbys(), d.Standbys):
			return fmt.Sprintf("%s is in sync on %v only", v.Name, v.InSync)
		}
	}
	return ""
}
