package agents

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// logoutTimeout is short because a device drops an idle session by itself.
const logoutTimeout = 2 * time.Second

// Session is a logged-in device whose calls are bounded in time, and whose
// errors carry no secret. A panic in the device's code becomes an error.
type Session struct {
	device  Device
	limit   Timing
	secrets []string
}

// Login reads the device's secret files, logs in, and refuses a device that
// identifies a machine other than want.
func Login(ctx context.Context, c Configured, want Identity) (*Session, error) {
	specs := c.Agent.AllParams()
	values, err := param.WithSecrets(specs, c.Values)
	if err != nil {
		return nil, err
	}
	s := &Session{limit: c.timing()}
	for _, spec := range specs {
		if spec.Secret && !c.Agent.OwnWords {
			s.secrets = append(s.secrets, values.String(spec.Name))
		}
	}
	err = s.call(ctx, s.limit.Login, func(ctx context.Context) error {
		device, err := c.Agent.Open(ctx, values)
		if err != nil {
			return err
		}
		s.device = device
		identifier, can := device.(Identifier)
		if !can || want == (Identity{}) {
			return nil
		}
		got, err := identifier.Identify(ctx)
		if err != nil {
			return err
		}
		return contradiction(want, got)
	})
	if err != nil {
		if s.device != nil {
			go s.Close() // the next level must not wait for a logout
		}
		return nil, err
	}
	return s, nil
}

// Read takes a fresh reading. With an error, the reading is Unknown.
func (s *Session) Read(ctx context.Context) (Reading, error) {
	var reading Reading
	err := s.call(ctx, s.limit.Read, func(ctx context.Context) (err error) {
		reading, err = s.device.Read(ctx)
		return err
	})
	if err != nil {
		return Reading{}, err
	}
	reading.Raw = oneLine(Redact(reading.Raw, s.secrets))
	return reading, nil
}

// Power is Read for callers to whom a state that means nothing is an error.
func (s *Session) Power(ctx context.Context) (Power, error) {
	reading, err := s.Read(ctx)
	if err == nil && reading.Power == Unknown {
		err = fmt.Errorf("%w: it reports the power as %q", ErrBadReply, reading.Raw)
	}
	return reading.Power, err
}

// List returns the machines that the device controls.
func (s *Session) List(ctx context.Context) (outlets []Outlet, err error) {
	lister, can := s.device.(Lister)
	if !can {
		return nil, errors.New("the device controls one machine and has no list")
	}
	err = s.call(ctx, s.limit.Power, func(ctx context.Context) (err error) {
		outlets, err = lister.List(ctx)
		return err
	})
	return outlets, err
}

// Interrupt sends the machine a non-maskable interrupt.
func (s *Session) Interrupt(ctx context.Context) error {
	interrupter, can := s.device.(Interrupter)
	if !can {
		return errors.New("this agent cannot send an interrupt")
	}
	return s.call(ctx, s.limit.Power, interrupter.Interrupt)
}

// Close logs out.
func (s *Session) Close() {
	_ = s.call(context.Background(), logoutTimeout, s.device.Close) // nothing depends on it
}

func (s *Session) set(ctx context.Context, to Power) error {
	return s.call(ctx, s.limit.Power, func(ctx context.Context) error { return s.device.Set(ctx, to) })
}

func (s *Session) call(ctx context.Context, limit time.Duration, do func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: it crashed the agent: %v", ErrBadReply, cause)
		}
		if err != nil {
			err = redacted{err, s.secrets}
		}
	}()
	return do(ctx)
}

// Health is the result of a periodic check.
type Health struct {
	Problem  string // cause and remedy; empty if the device is fit to fence
	Power    Power  // Unknown if it could not be read
	Mismatch bool   // the device identifies another machine
	Denied   bool   // it refuses the credentials, and more tries could lock the account
}

// Check logs in, compares identities, reads the power and asks whether a
// power-off would be allowed. It changes nothing, and examines a flagged
// device like any other so that the flag can be lifted.
func Check(ctx context.Context, c Configured, want Identity) Health {
	s, err := Login(ctx, c, want)
	if err != nil {
		return Health{Problem: Explain(err), Mismatch: errors.Is(err, ErrWrongMachine), Denied: errors.Is(err, ErrCredentials)}
	}
	defer s.Close()
	power, err := s.Power(ctx)
	if preflighter, can := s.device.(Preflighter); can && err == nil {
		err = s.call(ctx, s.limit.Power, preflighter.Preflight)
	}
	if err != nil {
		return Health{Problem: Explain(err), Power: power, Denied: errors.Is(err, ErrCredentials)}
	}
	return Health{Power: power}
}
