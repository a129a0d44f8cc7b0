package systemd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"time"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/coreos/go-systemd/v22/util"
	"github.com/godbus/dbus/v5"
)

const (
	// Root's direct line to systemd, which needs no dbus daemon.
	privateSocket = "unix:path=/run/systemd/private"
	managerName   = "org.freedesktop.systemd1"
	redialPause   = 100 * time.Millisecond
	dialTimeout   = 3 * time.Second
)

var errNoSystemd = errors.New("this host does not run systemd")

func booted() bool { return util.IsRunningSystemd() }

// connection is one connection to systemd. It ends at a daemon-reexec.
type connection struct {
	*sd.Conn
	raw *dbus.Conn // for the calls that Conn lacks
}

func (c *connection) call(ctx context.Context, method string, args ...any) *dbus.Call {
	return c.raw.Object(managerName, "/org/freedesktop/systemd1").CallWithContext(ctx, managerName+".Manager."+method, 0, args...)
}

// bus shares one connection between all units, since systemd sends every event
// to every direct connection.
type bus struct {
	dialing chan struct{} // held while current is read or replaced
	current *connection

	mu        sync.Mutex
	listeners map[chan struct{}]string // to the unit's object path
}

var system = &bus{dialing: make(chan struct{}, 1), listeners: map[chan struct{}]string{}}

// do calls f, and calls it again on a new connection for as long as systemd is
// away or hangs up.
func (b *bus) do(ctx context.Context, f func(*connection) error) error {
	for {
		c, err := b.connect(ctx)
		if errors.Is(err, fs.ErrPermission) {
			return err
		}
		if err == nil {
			if err = f(c); err == nil || errors.As(err, new(dbus.Error)) {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("systemd does not answer: %w", err)
		case <-time.After(redialPause):
		}
	}
}

func (b *bus) connect(ctx context.Context) (*connection, error) {
	select {
	case b.dialing <- struct{}{}:
		defer func() { <-b.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b.current != nil && b.current.Connected() {
		return b.current, nil
	}
	if b.current != nil {
		b.current.Close()
	}
	var err error
	b.current, err = b.dial(ctx)
	return b.current, err
}

func (b *bus) dial(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// The connection outlives ctx, unless that ends during the handshake.
	life, hangUp := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, hangUp)()

	c := new(connection)
	var err error
	c.Conn, err = sd.NewConnection(func() (*dbus.Conn, error) {
		raw, err := dbus.Dial(privateSocket, dbus.WithContext(life))
		if err != nil {
			return nil, err
		}
		c.raw = raw
		return raw, raw.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Getuid()))})
	})
	if err != nil {
		hangUp()
		return nil, fmt.Errorf("connect to systemd: %w", err)
	}
	signals := make(chan *dbus.Signal, 256)
	c.raw.Signal(signals)
	go func() {
		defer hangUp()
		for signal := range signals {
			b.dispatch(signal)
		}
	}()
	return c, nil
}

func (b *bus) dispatch(signal *dbus.Signal) {
	var subject string
	switch {
	case signal.Name == "org.freedesktop.DBus.Properties.PropertiesChanged":
		subject = string(signal.Path)
	case signal.Name == managerName+".Manager.JobRemoved" && len(signal.Body) > 2:
		unit, _ := signal.Body[2].(string)
		subject = objectPath(unit)
	default:
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for events, path := range b.listeners {
		if path == subject {
			select {
			case events <- struct{}{}:
			default:
			}
		}
	}
}

// listen returns a channel that is ready whenever the unit may have changed.
func (b *bus) listen(unit string) (events <-chan struct{}, stop func()) {
	ch := make(chan struct{}, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners[ch] = objectPath(unit)
	return ch, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.listeners, ch)
	}
}

func objectPath(unit string) string {
	return "/org/freedesktop/systemd1/unit/" + sd.PathBusEscape(unit)
}
