package ipmi

import (
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/picket-ha/picket/agents"
)

// A guard follows one session from its datagrams. It does no I/O.
type guard interface {
	// outgoing notes a request, and may change it in place. An error stops it.
	outgoing(datagram []byte) error
	// incoming returns nil for the genuine answer to the latest request, which it
	// may change in place. A dropped error has the datagram ignored; any other
	// ends the login.
	incoming(datagram []byte) error
	// silence says what it means that the latest request got no answer.
	silence() error
	// established reports whether the login has produced a session.
	established() bool
	// farewell is a datagram that frees what a failed login holds on the BMC, or nil.
	farewell() []byte
}

// dropped is why a datagram was ignored.
type dropped int

const (
	late      dropped = iota // it answers an earlier request, which is normal after a resend
	malformed                // it is not IPMI as far as it can be read
	forged                   // it is unsigned, wrongly signed or replayed
)

func (d dropped) Error() string { return [...]string{"late", "malformed", "forged"}[d] + " datagram" }

// link is the socket as the library sees it, with a guard in between.
type link struct {
	net.Conn
	mu      sync.Mutex
	guard   guard
	worst   dropped // since the last genuine answer
	verdict error   // why the guard ended the login
}

// Dial makes a link the library's "proxy", its one hook on the transport.
func (l *link) Dial(_, _ string) (net.Conn, error) { return l, nil }

func (l *link) Write(datagram []byte) (int, error) {
	out := append([]byte(nil), datagram...) // the library resends from its own copy
	if err := l.consult(l.guard.outgoing, out); err != nil {
		return 0, err
	}
	return l.Conn.Write(out)
}

func (l *link) Read(buffer []byte) (int, error) {
	for {
		n, err := l.Conn.Read(buffer)
		if err != nil {
			return 0, err
		}
		if err := l.consult(l.admit, buffer[:n]); !errors.As(err, new(dropped)) {
			return n, err
		}
	}
}

func (l *link) admit(datagram []byte) error {
	err := l.guard.incoming(datagram)
	if err == nil {
		l.worst = late
	}
	return err
}

func (l *link) consult(judge func([]byte) error, datagram []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := judge(datagram)
	var why dropped
	switch {
	case errors.As(err, &why):
		l.worst = max(l.worst, why)
	case err != nil:
		l.verdict = err
	}
	return err
}

// diagnosis says why the latest request failed.
func (l *link) diagnosis() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.verdict != nil:
		return l.verdict
	case l.worst == late:
		return l.guard.silence()
	case l.guard.established():
		return fmt.Errorf("%w: its replies are unsigned, wrongly signed or replayed", agents.ErrUntrusted)
	}
	return fmt.Errorf("%w: it is not IPMI", agents.ErrBadReply)
}

func (l *link) inSession() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.guard.established()
}

// abandon ends a failed login.
func (l *link) abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if datagram := l.guard.farewell(); datagram != nil {
		_, _ = l.Conn.Write(datagram) // if lost, the BMC frees the slot a minute later
	}
	_ = l.Close()
}
