package agents_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/internal/param"
)

// fake is a device with no protocol. Its hooks may be nil.
type fake struct {
	host      *agenttest.Host
	identity  agents.Identity
	loginTime time.Duration
	preflight error
	read      func() agents.Power // in place of the host's answer
	set       func(agents.Power) error

	logins, logouts atomic.Int32
	epoch           atomic.Int32 // sessions of an earlier one are forgotten
}

func newFake() *fake { return &fake{host: &agenttest.Host{}} }

func (f *fake) configured(t *testing.T, name string) agents.Configured {
	return agents.Configured{
		Agent:  agents.Agent{Name: "fake", Params: []param.Spec{{Name: "password", Secret: true}}, Open: f.open},
		Values: param.Values{"ip": name, "password_file": agenttest.PasswordFile(t)},
	}
}

func (f *fake) open(ctx context.Context, v param.Values) (agents.Device, error) {
	f.logins.Add(1)
	s := session{f, f.epoch.Load(), v.String("password")}
	agents.Sleep(ctx, f.loginTime)
	return s, s.fault(ctx)
}

type session struct {
	*fake
	born     int32
	password string
}

type echo struct{ password string }

func (e echo) Error() string { return "cannot parse " + e.password }

func (s session) fault(ctx context.Context) error {
	switch fault := s.host.Fault(); {
	case fault == agenttest.Silent:
		<-ctx.Done()
	case fault == agenttest.Garbage:
		return echo{s.password}
	case fault == agenttest.Rejecting || s.password != agenttest.Password || s.born != s.epoch.Load():
		return agents.ErrCredentials
	}
	return ctx.Err()
}

func (s session) Read(ctx context.Context) (agents.Reading, error) {
	if err := s.fault(ctx); err != nil {
		return agents.Reading{Power: agents.Off}, err // as careless libraries do
	}
	read := s.host.Read
	if s.read != nil {
		read = s.read
	}
	power := read()
	return agents.Reading{Power: power, Raw: [...]string{"?", "on", "off", "changing"}[power]}, nil
}

func (s session) Set(ctx context.Context, to agents.Power) error {
	if err := s.fault(ctx); err != nil {
		return err
	}
	if s.set != nil {
		return s.set(to)
	}
	s.host.Set(to)
	return nil
}

func (s session) Identify(context.Context) (agents.Identity, error) { return s.identity, nil }

func (s session) Preflight(context.Context) error { return s.preflight }

func (s session) Close(context.Context) error {
	s.logouts.Add(1)
	return nil
}
