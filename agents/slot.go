package agents

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// staleAfter is below the time after which BMCs drop an idle session, 30 s at the least.
const staleAfter = 20 * time.Second

// slot keeps one device's session between the steps of a fence. Everything
// below turn belongs to whoever has put a value into it.
type slot struct {
	Configured
	want    Identity
	logouts *sync.WaitGroup
	turn    chan struct{}

	session   *Session
	used      time.Time // when the last login or call ended
	loginErr  error
	commanded bool // a power-off may have reached the device
}

// prepare starts a login unless the slot is busy.
func (s *slot) prepare(ctx, life context.Context) {
	select {
	case s.turn <- struct{}{}:
	default:
		return
	}
	go func() {
		defer s.release()
		if errors.Is(s.loginErr, ErrCredentials) && time.Since(s.used) < staleAfter {
			return // a flapping link must not get the account locked
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		if err := s.login(ctx); err != nil && ctx.Err() != nil {
			s.loginErr = nil // called off, which says nothing of the device
		}
	}()
}

func (s *slot) acquire(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *slot) release() { <-s.turn }

// join returns the failure of a login that was under way at since, or else logs in.
func (s *slot) join(ctx context.Context, since time.Time) error {
	if s.loginErr != nil && s.used.After(since) {
		return s.loginErr
	}
	return s.login(ctx)
}

// login makes sure of a session that is not stale.
func (s *slot) login(ctx context.Context) error {
	if s.Distrust != "" {
		return fmt.Errorf("%w: %s", errFlagged, s.Distrust)
	}
	if s.session != nil && time.Since(s.used) < staleAfter {
		return nil
	}
	s.logout()
	s.session, s.loginErr = Login(ctx, s.Configured, s.want)
	s.used = time.Now()
	return s.loginErr
}

// logout does not wait: the session is often dropped because the device is silent.
func (s *slot) logout() {
	if s.session != nil {
		s.logouts.Go(s.session.Close)
		s.session = nil
	}
}

// settle ends a call, and drops the session if the device may have forgotten it.
func (s *slot) settle(err error) {
	s.used = time.Now()
	if isSilence(err) || errors.Is(err, ErrCredentials) || errors.Is(err, ErrUntrusted) {
		s.logout()
	}
}

func (s *slot) read(ctx context.Context) (Reading, error) {
	if err := s.login(ctx); err != nil {
		return Reading{}, err
	}
	reading, err := s.session.Read(ctx)
	s.settle(err)
	return reading, err
}

// command asks for a power state, once more in a new session if the old one
// turns out to be dead.
func (s *slot) command(ctx context.Context, to Power, allowed func() error) error {
	send := func() error {
		if err := s.login(ctx); err != nil {
			return err
		}
		if err := allowed(); err != nil {
			return err
		}
		s.commanded = s.commanded || to == Off
		err := s.session.set(ctx, to)
		s.settle(err)
		return err
	}
	err := send()
	if err != nil && s.session == nil && s.loginErr == nil && ctx.Err() == nil {
		return send()
	}
	return err
}
