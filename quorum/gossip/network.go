// Package gossip is the encrypted transport between members, built on
// memberlist. It sends only to configured addresses, over every link, and
// serves any number of clusters on one port.
//
// Delivery is best effort: a payload may be lost, repeated or replayed, and
// nothing says who sent it beyond that the sender holds the cluster's key.
package gossip

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"
)

// errorPause keeps a socket that fails again and again from using a whole core.
const errorPause = 10 * time.Millisecond

// Network is a set of listening sockets, shared by the groups that join it.
type Network struct {
	log     *slog.Logger
	noise   *noise
	sockets []*socket
	lobby   lobby
	groups  sync.Map // cluster name to *Group
	running sync.WaitGroup

	mu     sync.Mutex
	paths  map[ends]*path
	closed bool
}

// Listen binds UDP and TCP on each host:port. An empty host means every
// address, and an address need not be up yet.
func Listen(addresses []string, log *slog.Logger) (*Network, error) {
	locals, err := localAddresses(addresses, log)
	if err != nil {
		return nil, err
	}
	n := &Network{log: log, noise: newNoise(log), paths: map[ends]*path{}}
	for _, local := range locals {
		s, err := bind(local)
		if err != nil {
			n.Close()
			if errors.Is(err, syscall.EADDRINUSE) {
				err = fmt.Errorf("%w; stop the program that uses the port, or give this member another one", err)
			}
			return nil, err
		}
		n.sockets = append(n.sockets, s)
		n.running.Go(func() { n.readDatagrams(s.udp.ReadFromUDPAddrPort) })
		n.running.Go(func() { n.acceptStreams(s.tcp) })
	}
	return n, nil
}

// localAddresses resolves addresses and leaves out those that another covers.
func localAddresses(addresses []string, log *slog.Logger) ([]netip.AddrPort, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no address to listen on")
	}
	var locals []netip.AddrPort
	for _, address := range addresses {
		local, err := resolve(context.Background(), address)
		if err != nil {
			return nil, fmt.Errorf("listen on %s: %w", address, err)
		}
		host, _, _ := net.SplitHostPort(address)
		if _, err := netip.ParseAddr(host); err != nil && host != "localhost" && local.Addr().IsLoopback() {
			log.Warn("this member's name resolves to a loopback address, which other hosts cannot reach; correct /etc/hosts or configure its IP address",
				"name", host, "address", local.Addr())
		}
		if !slices.ContainsFunc(locals, func(other netip.AddrPort) bool { return covers(other, local) }) {
			locals = slices.DeleteFunc(locals, func(other netip.AddrPort) bool { return covers(local, other) })
			locals = append(locals, local)
		}
	}
	return locals, nil
}

// Close closes every group and socket.
func (n *Network) Close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	for _, g := range n.groups.Range {
		g.(*Group).Close()
	}
	for _, s := range n.sockets {
		s.udp.Close()
		s.tcp.Close()
	}
	n.lobby.close()
	n.running.Wait()
}

func (n *Network) register(g *Group) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return net.ErrClosed
	}
	if _, taken := n.groups.LoadOrStore(g.cluster, g); taken {
		return errors.New("a cluster of that name is already served here")
	}
	return nil
}

func (n *Network) group(cluster string) (*Group, bool) {
	found, _ := n.groups.Load(cluster)
	g, ok := found.(*Group)
	return g, ok
}

func (n *Network) readDatagrams(read func([]byte) (int, netip.AddrPort, error)) {
	buffer := make([]byte, maxPacket)
	for {
		size, from, err := read(buffer)
		switch {
		case err == nil:
			n.dispatch(buffer[:size], unmapped(from))
		case errors.Is(err, net.ErrClosed):
			return
		case !errors.Is(err, syscall.ECONNREFUSED): // which only says that a peer is down
			time.Sleep(errorPause)
		}
	}
}

func (n *Network) dispatch(packet []byte, from netip.AddrPort) {
	sealed, cluster, err := memberlist.RemoveLabelHeaderFromPacket(packet)
	g, ok := n.group(cluster)
	if err != nil || !ok {
		n.noise.debug("dropped a packet for no cluster served here", "from", from)
		return
	}
	g.receive(packet, sealed, from)
}

func (n *Network) acceptStreams(listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			n.noise.debug("cannot accept a connection", "error", err)
			time.Sleep(errorPause)
		case n.lobby.enter(conn):
			n.running.Go(func() { n.admit(conn) })
		}
	}
}
