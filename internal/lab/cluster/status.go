package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Status is what `picket status --json` promises to hold. It is declared apart
// from the daemon's own types so that a change to that promise fails a test.
type Status struct {
	Quorate  bool
	Survives bool // one more failure
	Members  map[string]Member
	Services map[string]Service
}

// Member is a node or witness in a Status.
type Member struct {
	State   string
	Voter   bool
	Version string
}

// Service is a service in a Status.
type Service struct {
	Node     string
	State    string
	Token    uint64
	Reason   string
	Standbys []Standby
}

// Standby is a copy of a Service that follows the active one.
type Standby struct {
	InSync bool `json:"in_sync"`
}

// Event is an entry of `picket history --json`.
type Event struct {
	Time    time.Time
	Kind    string
	Node    string
	Service string
	Token   uint64
	Text    string
}

// Picket runs the picket command on the node, as root.
func (n *Node) Picket(ctx context.Context, args ...string) (string, error) {
	return n.Run(ctx, append([]string{Command}, args...)...)
}

// Status asks the node's daemon how things stand.
func (n *Node) Status(ctx context.Context) (s Status, err error) {
	err = n.query(ctx, "status", &s)
	return s, err
}

// History asks the node's daemon what has happened.
func (n *Node) History(ctx context.Context) (events []Event, err error) {
	err = n.query(ctx, "history", &events)
	return events, err
}

// query goes by the output, because the exit status also reflects health.
func (n *Node) query(ctx context.Context, command string, result any) error {
	out, runErr := n.Picket(ctx, command, "--json")
	if err := json.Unmarshal([]byte(out), result); err != nil {
		return errors.Join(runErr, fmt.Errorf("read %s on %s: %w", command, n.Name, err))
	}
	return nil
}

// Await polls the node's status until it satisfies want, and returns it.
func (c *Cluster) Await(ctx context.Context, n *Node, want func(Status) bool) (s Status, err error) {
	var last error
	err = c.Lab.Wait(ctx, func() (err error) {
		s, err = n.Status(ctx)
		switch {
		case err == nil && want(s):
			return nil
		case err == nil:
			last = fmt.Errorf("status on %s is %+v", n.Name, s)
		case last == nil || ctx.Err() == nil: // a query cut short says nothing new
			last = err
		}
		return last
	})
	return s, err
}

// AwaitHealthy waits until every node's status is Healthy.
func (c *Cluster) AwaitHealthy(ctx context.Context) error {
	for _, n := range c.Nodes {
		_, err := c.Await(ctx, n, Status.Healthy)
		if err != nil {
			return fmt.Errorf("the cluster is not healthy: %w", err)
		}
	}
	return nil
}

// Healthy reports whether all members are up, all services run, and one more
// failure would be survived.
func (s Status) Healthy() bool {
	for _, m := range s.Members {
		if m.State != "up" {
			return false
		}
	}
	for _, service := range s.Services {
		if service.State != "running" {
			return false
		}
	}
	return s.Quorate && s.Survives
}
