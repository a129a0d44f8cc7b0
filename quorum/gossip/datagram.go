package gossip

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// maxDatagram is the largest payload sent as a datagram. With the label and
	// the encryption it stays under maxPacket.
	maxDatagram = 1200
	maxPacket   = 1400
	maxName     = 128

	// After its label, a memberlist packet is this version byte and an AES-GCM
	// message whose first byte is its type.
	encryptionVersion = 1
	userMessage       = 8

	wrongKeyInterval = 10 * time.Minute // between warnings
)

// receive authenticates a packet as it comes off the socket, so that junk never
// takes a place in a queue. It delivers payloads itself: memberlist's hand-off
// is last in, first out, and costs two more goroutine switches.
func (g *Group) receive(packet, sealed []byte, from netip.AddrPort) {
	sender, l := g.linkFrom(from)
	plain, ok := g.unseal(sealed)
	if !ok {
		if l != nil && !g.wrongKey.within(wrongKeyInterval) {
			g.wrongKey.mark()
			g.log.Warn("packets from a member's address do not decrypt; give every member the same cluster key", "member", sender, "address", l.address)
		}
		g.noise.debug("dropped a packet that does not decrypt", "from", from)
		return
	}
	if l != nil {
		l.heard.mark()
	}
	if plain[0] == userMessage {
		g.hand(plain[1:])
		return
	}
	select {
	case g.transport.packets <- &memberlist.Packet{Buf: bytes.Clone(packet), From: net.UDPAddrFromAddrPort(from), Timestamp: time.Now()}:
	default:
	}
}

// seal makes the packet that memberlist would, without setting up a cipher for each.
func (g *Group) seal(payload []byte) []byte {
	aead := (*g.ciphers.Load())[0]
	plain := slices.Concat([]byte{userMessage}, payload)
	packet := make([]byte, 0, len(g.label)+1+len(plain)+aead.Overhead())
	packet = append(append(packet, g.label...), encryptionVersion)
	return aead.Seal(packet, nil, plain, []byte(g.cluster))
}

func (g *Group) unseal(sealed []byte) ([]byte, bool) {
	if len(sealed) == 0 || sealed[0] != encryptionVersion {
		return nil, false
	}
	plain, ok := g.ciphers.Load().open(sealed[1:], []byte(g.cluster))
	return plain, ok && len(plain) > 0
}

func (g *Group) linkFrom(from netip.AddrPort) (string, *link) {
	for _, p := range *g.peers.Load() {
		for _, l := range p.links {
			if r := l.route.Load(); r != nil && r.remote == from {
				return p.name, l
			}
		}
	}
	return "", nil
}

// broadcast sends a sealed packet over every link to a peer.
func (g *Group) broadcast(p *peer, packet []byte) {
	for _, l := range p.links {
		switch r := l.route.Load(); {
		case r == nil:
		case r.path == nil:
			g.reopenSoon()
		default:
			r.path.send(packet)
		}
	}
}
