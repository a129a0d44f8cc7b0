package gossip

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// Memberlist buffers up to 20 MiB of a stream before it tries to decrypt it. So
// a caller first names its cluster and answers a challenge with that cluster's
// key, and only then does memberlist get the connection.
const (
	challengeSize = 16
	proofSize     = 28 // the nonce and tag of an empty AES-GCM message

	dialTimeout      = 2 * time.Second // for each link, handshake included
	handshakeTimeout = 5 * time.Second
	lobbySize        = 256
)

// proofContext is longer than any label, so no packet can pass for a proof.
func proofContext(challenge []byte) []byte {
	return append(make([]byte, memberlist.LabelMaxSize), challenge...)
}

// dial opens a stream over one link.
func (g *Group) dial(l *link) (net.Conn, error) {
	r := l.route.Load()
	if r == nil || !r.local.Addr().IsValid() {
		return nil, errors.New("no route")
	}
	ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPortFrom(r.local.Addr(), 0), r.remote)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = g.prove(conn)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("handshake: %w", err)
	}
	return conn, nil
}

func (g *Group) prove(conn net.Conn) error {
	if err := memberlist.AddLabelHeaderToStream(conn, g.cluster); err != nil {
		return err
	}
	challenge := make([]byte, challengeSize)
	if _, err := io.ReadFull(conn, challenge); err != nil {
		return err
	}
	_, err := conn.Write((*g.ciphers.Load())[0].Seal(nil, nil, nil, proofContext(challenge)))
	return err
}

// admit passes a connection to its group if the caller holds the key.
func (n *Network) admit(conn *net.TCPConn) {
	g, stream, err := n.challenge(conn)
	n.lobby.leave(conn)
	if err != nil {
		n.noise.debug("refused a connection", "from", conn.RemoteAddr(), "error", err)
		reset(conn)
		return
	}
	select {
	case g.transport.streams <- stream:
	case <-g.ctx.Done():
		reset(conn)
	}
}

func (n *Network) challenge(conn net.Conn) (*Group, net.Conn, error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, nil, err
	}
	stream, cluster, err := memberlist.RemoveLabelHeaderFromStream(conn)
	if err != nil {
		return nil, nil, err
	}
	g, ok := n.group(cluster)
	if !ok {
		return nil, nil, errors.New("its cluster is not served here")
	}
	challenge, proof := make([]byte, challengeSize), make([]byte, proofSize)
	_, _ = rand.Read(challenge) // which never fails
	if _, err := stream.Write(challenge); err != nil {
		return nil, nil, err
	}
	if _, err := io.ReadFull(stream, proof); err != nil {
		return nil, nil, err
	}
	if _, ok := g.ciphers.Load().open(proof, proofContext(challenge)); !ok {
		return nil, nil, errors.New("it has another key")
	}
	return g, stream, nil
}

// reset closes a connection so that the caller cannot take it for a receipt.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	conn.Close()
}

// lobby holds the connections that have proved nothing yet. When it is full the
// busiest source loses its oldest one, so a flood mostly displaces itself.
type lobby struct {
	mu      sync.Mutex
	waiting []*net.TCPConn // oldest first
	count   map[netip.Addr]int
	closed  bool
}

func sourceOf(conn *net.TCPConn) netip.Addr {
	address, _ := conn.RemoteAddr().(*net.TCPAddr)
	return address.AddrPort().Addr()
}

func (l *lobby) enter(conn *net.TCPConn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		reset(conn)
		return false
	}
	if l.count == nil {
		l.count = map[netip.Addr]int{}
	}
	if len(l.waiting) == lobbySize {
		victim := slices.MaxFunc(l.waiting, func(a, b *net.TCPConn) int { return l.count[sourceOf(a)] - l.count[sourceOf(b)] })
		l.remove(victim)
		reset(victim)
	}
	l.waiting = append(l.waiting, conn)
	l.count[sourceOf(conn)]++
	return true
}

func (l *lobby) leave(conn *net.TCPConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(conn)
}

func (l *lobby) remove(conn *net.TCPConn) {
	i := slices.Index(l.waiting, conn)
	if i < 0 {
		return
	}
	l.waiting = slices.Delete(l.waiting, i, i+1)
	source := sourceOf(conn)
	if l.count[source]--; l.count[source] == 0 {
		delete(l.count, source)
	}
}

func (l *lobby) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, conn := range l.waiting {
		reset(conn)
	}
}
