package ip

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// hangUpLimit keeps a host with very many connections from delaying a move.
const hangUpLimit = time.Second

// connection names a TCP socket to the kernel.
type connection struct {
	family uint8
	id     [48]byte // an inet_diag_sockid: two ports, the local address, and more
}

func (c connection) local() netip.Addr {
	if c.family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(c.id[4:]))
	}
	return netip.AddrFrom16([16]byte(c.id[4:])).Unmap()
}

// request carries an inet_diag_req_v2 for the states in which a client may be waiting.
func (c connection) request(kind, flags int) *nl.NetlinkRequest {
	const states = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE_WAIT
	req := nl.NewNetlinkRequest(kind, flags)
	req.AddRawData(slices.Concat([]byte{c.family, unix.IPPROTO_TCP, 0, 0}, nl.Uint32Attr(states), c.id[:]))
	return req
}

// census is the latest listing of the host's connections. Each one walks the
// kernel's whole table, so addresses that leave together share it.
var census struct {
	sync.Mutex
	began time.Time
	at    map[netip.Addr][]connection
	err   error
}

// connectionsAt returns the connections of addr, as listed after the call began.
func connectionsAt(addr netip.Addr) ([]connection, error) {
	asked := time.Now()
	census.Lock()
	defer census.Unlock()
	if census.began.After(asked) {
		return census.at[addr], census.err
	}
	census.began, census.at, census.err = time.Now(), map[netip.Addr][]connection{}, nil
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		dump := connection{family: family}.request(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
		census.err = errors.Join(census.err, dump.ExecuteIter(unix.NETLINK_INET_DIAG, nl.SOCK_DIAG_BY_FAMILY, func(message []byte) bool {
			c := connection{family, [48]byte(message[4:])}
			census.at[c.local()] = append(census.at[c.local()], c)
			return true
		}))
	}
	return census.at[addr], census.err
}

// hangUp resets the TCP connections that use addr. Once the address is gone no
// reset can leave, and a client that awaits an answer would wait for hours.
func hangUp(addr netip.Addr) error {
	deadline := time.Now().Add(hangUpLimit)
	connections, incomplete := connectionsAt(addr)
	for _, c := range connections {
		if time.Now().After(deadline) {
			return errors.New("there are too many")
		}
		_, err := c.request(nl.SOCK_DESTROY, unix.NLM_F_ACK).Execute(unix.NETLINK_INET_DIAG, 0)
		if err != nil && !errors.Is(err, unix.ENOENT) { // it may just have closed
			return err
		}
	}
	return incomplete
}
