package gossip

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket listens on one local address.
type socket struct {
	local netip.AddrPort // with no IP address if it listens on all
	udp   *net.UDPConn
	tcp   *net.TCPListener
}

// covers reports whether a socket bound to local receives what is sent to address.
func covers(local, address netip.AddrPort) bool {
	return local == address || !local.Addr().IsValid() && local.Port() == address.Port()
}

func bind(local netip.AddrPort) (*socket, error) {
	address := net.TCPAddrFromAddrPort(local).String()
	// TCP goes first: it does not share its port, so it keeps a second daemon out.
	tcp, err := (&net.ListenConfig{Control: setOptions}).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	udp, err := (&net.ListenConfig{Control: setOptions}).ListenPacket(context.Background(), "udp", address)
	if err != nil {
		tcp.Close()
		return nil, err
	}
	return &socket{local: local, udp: udp.(*net.UDPConn), tcp: tcp.(*net.TCPListener)}, nil
}

// setOptions lets a socket bind an address that is not up, and a UDP socket
// share its port with the paths.
func setOptions(network, _ string, conn syscall.RawConn) error {
	var err error
	controlErr := conn.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1)
		if err == nil && (network == "udp4" || network == "udp6") {
			err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
		}
	})
	return errors.Join(controlErr, err)
}

// ends are the two addresses of a link.
type ends struct{ local, remote netip.AddrPort }

// path is a UDP socket connected across one link. Having its own buffers, it is
// affected neither by packets that wait for a dead neighbour on another link
// nor by a flood from elsewhere.
type path struct {
	ends
	conn  *net.UDPConn
	raw   syscall.RawConn
	users int // guarded by Network.mu
}

// openPath returns the path between two ends, which groups share.
func (n *Network) openPath(e ends) (*path, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, net.ErrClosed
	}
	if p := n.paths[e]; p != nil {
		p.users++
		return p, nil
	}
	conn, err := (&net.Dialer{Control: setOptions}).DialUDP(context.Background(), "udp", e.local, e.remote)
	if err != nil {
		return nil, err
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		conn.Close()
		return nil, err
	}
	p := &path{ends: e, conn: conn, raw: raw, users: 1}
	n.paths[e] = p
	n.running.Go(func() { n.readDatagrams(p.receive) })
	return p, nil
}

func (n *Network) closePath(e ends) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.paths[e]
	if p.users--; p.users == 0 {
		delete(n.paths, e)
		p.conn.Close()
	}
}

// send drops the packet rather than wait for room in the socket's buffer.
func (p *path) send(packet []byte) {
	_ = p.raw.Write(func(fd uintptr) bool {
		// An ICMP error about an earlier packet fails the next write in its place.
		if _, errno := transfer(unix.SYS_WRITE, fd, packet); errno != 0 && errno != unix.EAGAIN {
			_, _ = transfer(unix.SYS_WRITE, fd, packet)
		}
		return true
	})
}

// receive waits for a packet from the far end.
func (p *path) receive(buffer []byte) (size int, from netip.AddrPort, err error) {
	var errno syscall.Errno
	err = p.raw.Read(func(fd uintptr) bool {
		size, errno = transfer(unix.SYS_READ, fd, buffer)
		return errno != unix.EAGAIN
	})
	if err == nil && errno != 0 {
		err = errno
	}
	return size, p.remote, err
}

// transfer reads or writes a socket that never blocks. An ordinary system call
// would wake the Go runtime's monitor thread, which costs more than the packet.
func transfer(call, fd uintptr, data []byte) (int, syscall.Errno) {
	size, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	return int(size), errno
}

// routedSource returns the address from which the kernel would reach remote.
// Given a source, it says whether that one can be used. No packet is sent.
func routedSource(source netip.Addr, remote netip.AddrPort) (netip.Addr, bool) {
	conn, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(source, 0)), net.UDPAddrFromAddrPort(remote))
	if err != nil {
		return netip.Addr{}, false
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), true
}

func unmapped(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}
