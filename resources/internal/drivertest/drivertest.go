// Package drivertest sets up one resource for a test of its driver.
package drivertest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// Settings are a resource's table in the configuration.
type Settings = map[string]any

// Resource is a configured resource on node a, b or c of the service "web".
type Resource struct {
	resources.Driver
	Host   resources.Host
	Values param.Values
	Notes  []string

	t    *testing.T
	kind resources.Kind
}

// New checks the settings and makes a driver.
func New(t *testing.T, kind resources.Kind, node string, settings Settings) *Resource {
	t.Helper()
	values, problems := param.Check(kind.AllParams(), settings)
	if _, more := kind.Check(values); len(problems)+len(more) > 0 {
		t.Fatal(problems, more)
	}
	r := &Resource{Values: values, t: t, kind: kind}
	r.Host = resources.Host{
		Node: node, Service: "web", Resource: kind.Name, RunDir: t.TempDir(), StateDir: t.TempDir(),
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Peers: func() []resources.Peer {
			return []resources.Peer{
				{Name: "a", Addresses: []string{"192.0.2.1"}},
				{Name: "b", Addresses: []string{"192.0.2.2"}},
				{Name: "c", Addresses: []string{"192.0.2.3"}},
			}
		},
		LeaseUntil: func() clock.Instant { return clock.Never },
		Note:       func(text string) { r.Notes = append(r.Notes, text) },
	}
	r.Restart()
	return r
}

// Restart replaces the driver as a new daemon would.
func (r *Resource) Restart() { r.Driver = r.kind.New(r.Host, r.Values) }

// Within returns a context with a deadline, as the runner gives to a driver.
func Within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// Patient returns a context whose deadline only a broken driver reaches.
func Patient(t *testing.T) context.Context { return Within(t, time.Minute) }

// Expect probes the resource.
func (r *Resource) Expect(want resources.State) {
	r.t.Helper()
	if got, err := r.Probe(Patient(r.t)); got != want || err != nil {
		r.t.Fatalf("probe: state %v, error %v; want state %v", got, err, want)
	}
}

// MustStart starts the resource and expects it to be active.
func (r *Resource) MustStart(token uint64) {
	r.t.Helper()
	Must(r.t, r.Start(Patient(r.t), resources.Grant{Token: token}))
	r.Expect(resources.Active)
}

// MustStop stops the resource and expects it to be stopped.
func (r *Resource) MustStop() {
	r.t.Helper()
	Must(r.t, r.Stop(Patient(r.t), false))
	r.Expect(resources.Stopped)
}

// Problems returns the traits, and all that `picket check` would find.
func Problems(t *testing.T, kind resources.Kind, settings Settings) (traits resources.Traits, err error) {
	values, problems := param.Check(kind.AllParams(), settings)
	if len(problems) == 0 {
		traits, problems = kind.Check(values)
	}
	if len(problems) == 0 {
		problems = kind.CheckHost(t.Context(), values)
	}
	for _, problem := range problems {
		err = errors.Join(err, problem)
	}
	return traits, err
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails expects an error that contains want.
func Fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

// Await waits for a condition.
func Await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
