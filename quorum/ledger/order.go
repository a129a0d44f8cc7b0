package ledger

import (
	"fmt"
	"strings"
)

// Order is an op that only an operator gives.
type Order interface {
	Op
	order()
}

func (Configure) order() {}
func (Move) order()      {}
func (Run) order()       {}
func (Maintain) order()  {}
func (Drain) order()     {}
func (Clear) order()     {}
func (Promote) order()   {}
func (Fence) order()     {}
func (Attest) order()    {}
func (Readmit) order()   {}

// scope says whether an order may name services that are removed but still held.
type scope bool

const configuredOnly, retiredToo scope = false, true

// each runs edit on all the named services, or on none, and records the order.
func (c *change) each(names []string, in scope, text string, edit func(*Service)) error {
	for _, name := range names {
		if v := c.Service(name); v == nil || v.Retired && in != retiredToo {
			return fmt.Errorf("there is no service %q; `picket status` lists them", name)
		}
	}
	for _, name := range names {
		edit(c.Service(name))
		c.record(Event{Kind: Ordered, Service: name, Text: text})
	}
	return nil
}

// Move hands services over to a node, once. It leaves no rule behind.
type Move struct {
	Services []string
	Node     string
}

func (op Move) apply(c *change) error {
	if _, err := c.node(op.Node); err != nil {
		return err
	}
	return c.each(op.Services, configuredOnly, "move to "+op.Node, func(v *Service) {
		v.MoveTo = op.Node
		if v.Hold.Node == op.Node {
			v.MoveTo = ""
		}
		delete(v.Failures, op.Node)
	})
}

// RunMode is what Run does.
type RunMode string

// The modes of Run.
const (
	Start   RunMode = "start"
	Stop    RunMode = "stop"
	Restart RunMode = "restart"
)

// Run starts, stops or restarts services.
type Run struct {
	Services []string
	Mode     RunMode
}

func (op Run) apply(c *change) error {
	return c.each(op.Services, configuredOnly, string(op.Mode), func(v *Service) {
		if v.Stopped && !v.Held() {
			v.Last, v.Lost = "", false // it starts afresh, where it is preferred
		}
		v.Stopped = op.Mode == Stop
		v.Hold.Yield = v.Hold.Yield || v.Held() && op.Mode == Restart
		if op.Mode != Stop {
			v.Failures = nil
		}
	})
}

// Maintain begins or ends maintenance of the services, or of all if none is named.
type Maintain struct {
	Services []string
	On       bool
}

func (op Maintain) apply(c *change) error {
	// One that was removed during its maintenance is stopped when that ends.
	text, in := "end maintenance", retiredToo
	if op.On {
		text, in = "begin maintenance", configuredOnly
	}
	// Anything may have been started by hand meanwhile, so all nodes look again.
	reprobe := func(v *Service) {
		if !op.On && c.Unmanaged(v) {
			v.Since = c.Index
		}
	}
	if len(op.Services) == 0 {
		for _, v := range c.Services {
			reprobe(v)
		}
		c.Maintenance = op.On
		c.record(Event{Kind: Ordered, Text: text + " of the cluster"})
	}
	err := c.each(op.Services, in, text, func(v *Service) {
		reprobe(v)
		v.Maintenance = op.On
	})
	c.settle()
	return err
}

// Drain keeps services off a node, or lets them back.
type Drain struct {
	Node string
	On   bool
}

func (op Drain) apply(c *change) error {
	m, err := c.node(op.Node)
	if err != nil {
		return err
	}
	m.Drained = op.On
	text := "undrain"
	if op.On {
		text = "drain"
	}
	c.record(Event{Kind: Ordered, Node: m.Name, Text: text})
	return nil
}

// Clear forgets the failures and failovers of services, or a node's past fences,
// device checks and any operator's fence that has not happened.
type Clear struct {
	Services []string
	Node     string
}

func (op Clear) apply(c *change) error {
	if op.Node != "" {
		m, err := c.node(op.Node)
		if err != nil {
			return err
		}
		m.Fences, m.Stray, m.Checks = nil, 0, nil
		m.Expulsion.Force = m.Expulsion.Force && m.Expulsion.Service != ""
		c.record(Event{Kind: Ordered, Node: m.Name, Text: "forget past fences"})
	}
	return c.each(op.Services, configuredOnly, "forget past failures", func(v *Service) { v.Failures, v.Failovers, v.Streak = nil, nil, 0 })
}

// Promote declares a node's copy to be the current one, whatever it lacks.
type Promote struct {
	Service, Node string
	Token         Token // the latest grant that the operator knew of
	Who           string
}

func (op Promote) apply(c *change) error {
	if _, err := c.node(op.Node); err != nil {
		return err
	}
	v := c.Service(op.Service)
	switch {
	case v == nil || !v.Guarded:
		return fmt.Errorf("%q is not a service with replicated data", op.Service)
	case v.Held():
		return fmt.Errorf("%s still holds %s; use `picket move`, or see `picket why %s`", v.Hold.Node, v.Name, v.Name)
	case v.Token != op.Token:
		return ErrConcurrent
	}
	copied, known := v.Replicas[op.Node]
	if !known || copied.Empty {
		return fmt.Errorf("%s reports no copy of %s to promote", op.Node, v.Name)
	}
	text := fmt.Sprintf("%s on %s promotes %s and accepts the loss of data", op.Who, c.by.Name, op.Node)
	if len(v.InSync) > 0 {
		text += "; the current copies were on " + strings.Join(v.InSync, ", ")
	}
	c.record(Event{Kind: Ordered, Node: op.Node, Service: v.Name, Text: text})
	v.InSync, v.Approximate, v.Lineage, v.MoveTo = []string{op.Node}, false, copied.Lineage, op.Node
	delete(v.Failures, op.Node)
	return nil
}
