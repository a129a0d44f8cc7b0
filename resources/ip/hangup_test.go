package ip

import (
	"errors"
	"net"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"github.com/picket-ha/picket/resources"
	dt "github.com/picket-ha/picket/resources/internal/drivertest"
)

// dialFromPeer connects from the peer's namespace.
func dialFromPeer(t *testing.T, host string, port int) net.Conn {
	var conn net.Conn
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so nothing else runs in that namespace
		peer, err := netns.GetFromName("peer")
		if err == nil {
			defer peer.Close()
			err = netns.Set(peer)
		}
		if err == nil {
			conn, err = net.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		}
		result <- err
	}()
	dt.Must(t, <-result)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestPlannedStopResetsOnlyTheConnectionsToTheAddress(t *testing.T) {
	for name, c := range map[string]struct{ network, address, bare string }{
		"IPv4":                   {"tcp4", "192.0.2.100/24", "192.0.2.100"},
		"IPv4 on an IPv6 socket": {"tcp", "192.0.2.100/24", "192.0.2.100"},
		"IPv6":                   {"tcp", "2001:db8::100/64", "2001:db8::100"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.reach(resources.RoleActive, c.address)
			listener, err := net.Listen(c.network, ":0")
			dt.Must(t, err)
			defer listener.Close()
			connect := func(host string) (client, server net.Conn) {
				client = dialFromPeer(t, host, listener.Addr().(*net.TCPAddr).Port)
				server, err := listener.Accept()
				dt.Must(t, err)
				t.Cleanup(func() { server.Close() })
				dt.Must(t, client.SetDeadline(time.Now().Add(10*time.Second)))
				return client, server
			}
			waiting, _ := connect(c.bare)
			bystander, server := connect("192.0.2.1")

			s.reach(resources.RoleOff, c.address)
			if _, err := waiting.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("the waiting client got %v, want a reset", err)
			}
			_, err = server.Write([]byte{1})
			dt.Must(t, err)
			_, err = bystander.Read(make([]byte, 1))
			dt.Must(t, err)
		})
	}
}
