package gossip

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/picket-ha/picket/internal/lab/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

// addInterface makes an Ethernet interface on which no neighbour answers.
func addInterface(t *testing.T, name string, prefixes ...string) {
	t.Helper()
	cable := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: name + "far"}
	must(t, netlink.LinkAdd(cable))
	t.Cleanup(func() { must(t, netlink.LinkDel(cable)) })
	far, err := netlink.LinkByName(cable.PeerName)
	must(t, err)
	must(t, netlink.LinkSetUp(far))
	must(t, netlink.LinkSetUp(cable))
	for _, prefix := range prefixes {
		address, err := netlink.ParseAddr(prefix)
		must(t, err)
		must(t, netlink.AddrAdd(cable, address))
	}
}

func TestAddressesThatComeUpLaterAreUsed(t *testing.T) {
	t.Parallel()
	peers := map[string][]string{"a": {"203.0.113.1:7846"}, "b": {"203.0.113.2:7846"}}
	a, b := start(t, "a", peers), start(t, "b", peers)
	a.Send("b", []byte("early"))
	addInterface(t, "late", "203.0.113.1/24", "203.0.113.2/24")
	reaches(t, a.Group, b.got, "later")
	reaches(t, a.Group, b.got, large)
}

// The kernel charges packets that wait for ARP to the socket that sent them.
func TestDeadNeighboursDoNotHoldUpALiveOne(t *testing.T) {
	t.Parallel()
	addInterface(t, "lan", "198.51.100.1/24", "198.51.100.2/24")
	peers := map[string][]string{"a": {"198.51.100.1:7846"}, "b": {"198.51.100.2:7846"}}
	for i := range 4 {
		peers["dead"] = append(peers["dead"], fmt.Sprintf("198.51.100.%d:7846", 10+i))
	}
	a, b := start(t, "a", peers), start(t, "b", peers)
	for range 1000 {
		a.Send("dead", make([]byte, maxDatagram))
	}
	a.Send("b", []byte("alive"))
	eventually(t, "the one datagram arrives", func() bool { return b.got.count("alive") == 1 })
}

func TestStreamsLeaveFromTheConfiguredAddress(t *testing.T) {
	t.Parallel()
	peers := pair(t, 1)
	outside, err := net.Listen("tcp", peers["b"][0])
	must(t, err)
	defer outside.Close()
	must(t, outside.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	start(t, "a", peers).Send("b", []byte(large))
	conn, err := outside.Accept()
	must(t, err)
	defer conn.Close()
	if want, _, _ := net.SplitHostPort(peers["a"][0]); sourceOf(conn.(*net.TCPConn)).String() != want {
		t.Errorf("the connection came from %s, not %s", conn.RemoteAddr(), want)
	}
}
