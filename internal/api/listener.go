package api

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// Each class of caller has connections of its own, so that no user can lock root out.
const (
	maxTrusted = 256
	maxGuests  = 64
)

// listener learns from the kernel who connects, and turns away those over the limit.
type listener struct {
	*net.UnixListener
	trusts          func(uid uint32) bool
	trusted, guests chan struct{}
}

// caller is a connection, and who made it.
type caller struct {
	net.Conn
	uid     uint32
	trusted bool
	release func()
}

func (c *caller) Close() error {
	c.release()
	return c.Conn.Close()
}

func listen(path string, trusts func(uint32) bool) (*listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return &listener{l, trusts, make(chan struct{}, maxTrusted), make(chan struct{}, maxGuests)}, nil
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("a file that is no socket is in the way; move it, or choose another --socket")
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		return errors.Join(errors.New("another daemon listens there; stop it, or choose another --socket"), conn.Close())
	} else if !errors.Is(err, unix.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if c := l.admit(conn); c != nil {
			return c, nil
		}
		_ = conn.Close() // nothing was written
	}
}

func (l *listener) admit(conn *net.UnixConn) *caller {
	uid, err := peerUID(conn)
	if err != nil {
		return nil
	}
	c, seats := &caller{Conn: conn, uid: uid, trusted: l.trusts(uid)}, l.guests
	if c.trusted {
		seats = l.trusted
	}
	select {
	case seats <- struct{}{}:
		c.release = sync.OnceFunc(func() { <-seats })
		return c
	default:
		return nil
	}
}

func peerUID(conn *net.UnixConn) (uint32, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var cred *unix.Ucred
	var credErr error
	err = raw.Control(func(fd uintptr) { cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, credErr); err != nil {
		return 0, err
	}
	return cred.Uid, nil
}
