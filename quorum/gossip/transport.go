package gossip

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

var errNotConfigured = errors.New("not a configured member")

// placeholder is the address that every member advertises. Members are reached
// by name, so no address learnt from the network is ever used, and a member
// whose address changes does not conflict with its old self.
var placeholder = &net.UDPAddr{IP: net.IPv4zero.To4(), Port: 1}

// transport is the memberlist.NodeAwareTransport of one group.
type transport struct {
	group   *Group
	packets chan *memberlist.Packet
	streams chan net.Conn
	lent    sync.Map // ticket to the net.Conn that dialling it returns
}

func newTransport(g *Group) *transport {
	return &transport{group: g, packets: make(chan *memberlist.Packet, 128), streams: make(chan net.Conn)}
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }
func (t *transport) Shutdown() error                     { return nil }

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return placeholder.IP, placeholder.Port, nil
}

func (t *transport) WriteTo([]byte, string) (time.Time, error) {
	return time.Time{}, errNotConfigured
}

func (t *transport) DialTimeout(string, time.Duration) (net.Conn, error) {
	return nil, errNotConfigured
}

func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	// To a member that was removed the packet is lost, so that memberlist soon
	// finds it dead and forgets it.
	if p := t.group.peer(to.Name); p != nil {
		t.group.broadcast(p, packet)
	}
	return time.Now(), nil
}

func (t *transport) DialAddressTimeout(to memberlist.Address, _ time.Duration) (net.Conn, error) {
	if conn, ok := t.lent.Load(to.Name); ok {
		return borrowed{conn.(net.Conn)}, nil
	}
	var conn net.Conn
	err := t.group.overBestLink(to.Name, func(l *link) (err error) {
		conn, err = t.group.dial(l)
		return err
	})
	return conn, err
}

// writeMessage has memberlist encrypt a message onto conn, and leaves conn open.
func (t *transport) writeMessage(conn net.Conn, message []byte) error {
	ticket := fmt.Sprintf("/%p", conn)
	t.lent.Store(ticket, conn)
	defer t.lent.Delete(ticket)
	return t.group.list.SendReliable(&memberlist.Node{Name: ticket}, message)
}

// borrowed is a connection that its owner will close.
type borrowed struct{ net.Conn }

func (borrowed) Close() error { return nil }
