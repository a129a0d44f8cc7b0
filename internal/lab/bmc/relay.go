package bmc

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/picket-ha/picket/internal/lab"
)

const ipmiPort = 623

// firmwareAddr is where the firmware listens, behind the relay.
var firmwareAddr = netip.MustParseAddrPort("127.0.0.1:6230")

// relay passes datagrams between clients and the firmware, adding the faults
// that neither firmware can be told to have.
type relay struct {
	host      *lab.Host
	front     *net.UDPConn
	dropping  atomic.Bool
	loginTime atomic.Int64

	mu      sync.Mutex
	clients map[netip.AddrPort]*net.UDPConn
	logins  []Login
	stopped chan struct{}
}

func newRelay(host *lab.Host, at netip.AddrPort) (*relay, error) {
	front, err := host.ListenUDP(at)
	if err != nil {
		return nil, err
	}
	r := &relay{host: host, front: front, clients: map[netip.AddrPort]*net.UDPConn{}, stopped: make(chan struct{})}
	go r.forwardRequests()
	return r, nil
}

func (r *relay) close() {
	r.front.Close()
	<-r.stopped
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, back := range r.clients {
		back.Close()
	}
}

func (r *relay) dial() (conn *net.UDPConn, err error) {
	err = r.host.Do(func() (err error) {
		conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(firmwareAddr))
		return err
	})
	return conn, err
}

// forwardRequests drops what it cannot deliver, as a network would.
func (r *relay) forwardRequests() {
	defer close(r.stopped)
	buf := make([]byte, 2048)
	for {
		n, client, err := r.front.ReadFromUDPAddrPort(buf)
		if err != nil {
			return
		}
		if r.dropping.Load() {
			continue
		}
		if back, err := r.connFor(client); err == nil {
			_, _ = back.Write(buf[:n])
		}
	}
}

// connFor returns the socket that stands for client at the firmware.
func (r *relay) connFor(client netip.AddrPort) (*net.UDPConn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	back, ok := r.clients[client]
	if !ok {
		var err error
		if back, err = r.dial(); err != nil {
			return nil, err
		}
		r.clients[client] = back
		go r.forwardReplies(back, client)
	}
	// Sessions expire after a minute, so nobody misses the socket after two.
	return back, back.SetReadDeadline(time.Now().Add(2 * time.Minute))
}

func (r *relay) forwardReplies(back *net.UDPConn, client netip.AddrPort) {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.clients, client)
		back.Close()
	}()
	buf := make([]byte, 2048)
	for began := time.Now(); ; {
		n, err := back.Read(buf)
		if errors.Is(err, syscall.ECONNREFUSED) {
			continue // the firmware is restarting
		}
		if err != nil {
			return
		}
		reply := bytes.Clone(buf[:n])
		send := func() {
			r.noteLogin(reply, began)
			_, _ = r.front.WriteToUDPAddrPort(reply, client)
		}
		if delay := time.Duration(r.loginTime.Load()); delay > 0 && isLoginReply(reply) {
			time.AfterFunc(delay/3, send)
		} else {
			send()
		}
	}
}

// The three replies of an RMCP+ login, and where a reply has its kind and its status.
const (
	openSessionResponse, rakp2, rakp4 = 0x11, 0x13, 0x15
	kindAt, statusAt                  = 5, 17
)

func isLoginReply(packet []byte) bool {
	const rmcpPlus = 0x06
	return len(packet) > statusAt && packet[4] == rmcpPlus && slices.Contains([]byte{openSessionResponse, rakp2, rakp4}, packet[kindAt])
}

// noteLogin records the reply that ends a login, well or badly.
func (r *relay) noteLogin(reply []byte, began time.Time) {
	if isLoginReply(reply) && (reply[kindAt] == rakp4 || reply[statusAt] != 0) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.logins = append(r.logins, Login{Began: began, Ended: time.Now(), Refused: reply[statusAt] != 0})
	}
}

// ping returns nil if the firmware answers.
func (r *relay) ping() error {
	// Get Channel Authentication Capabilities needs no session.
	const request = "\x06\x00\xff\x07" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x09" + "\x20\x18\xc8\x81\x00\x38\x0e\x04\x35"
	conn, err := r.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	deadlineErr := conn.SetDeadline(time.Now().Add(time.Second))
	_, writeErr := conn.Write([]byte(request))
	_, readErr := conn.Read(make([]byte, 256))
	if err := errors.Join(deadlineErr, writeErr, readErr); err != nil {
		return fmt.Errorf("%s does not answer: %w", r.host.Name, err)
	}
	return nil
}
