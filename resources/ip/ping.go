package ip

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const (
	pingEvery = 200 * time.Millisecond
	// leastPings are sent even to a target that has long been silent: enough for
	// a neighbour look-up to be repeated.
	leastPings = 6
)

// reach returns an error once the ping target, if any, has been silent for the tolerance.
func (d *driver) reach(ctx context.Context, device string) error {
	if !d.ping.IsValid() {
		return nil
	}
	if d.silentSince.IsZero() {
		d.silentSince = time.Now()
	}
	// Counted in attempts, so that a pause of this host is not the target's silence.
	attempts := max(leastPings, int((d.Tolerance()-time.Since(d.silentSince))/pingEvery)+2)
	err := ping(ctx, device, d.ping, attempts)
	if err == nil || ctx.Err() != nil {
		d.silentSince = time.Time{}
	}
	if err != nil {
		return fmt.Errorf("ping %v through %s: %w", d.ping, device, err)
	}
	return nil
}

func ping(ctx context.Context, device string, target netip.Addr, attempts int) error {
	network, request, reply := "ip4:1", icmp.Type(ipv4.ICMPTypeEcho), icmp.Type(ipv4.ICMPTypeEchoReply)
	if target.Is6() {
		network, request, reply = "ip6:58", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply
	}
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		var bound error
		err := c.Control(func(fd uintptr) { bound = unix.BindToDevice(int(fd), device) })
		return errors.Join(err, bound)
	}}
	conn, err := config.ListenPacket(ctx, network, "")
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	nonce, buffer := []byte(rand.Text()), make([]byte, 256)
	for seq := 0; seq < attempts && ctx.Err() == nil; seq++ {
		packet, err := (&icmp.Message{Type: request, Body: &icmp.Echo{Seq: seq, Data: nonce}}).Marshal(nil)
		if err != nil {
			return err
		}
		_ = conn.SetDeadline(time.Now().Add(pingEvery))
		_, _ = conn.WriteTo(packet, &net.IPAddr{IP: target.AsSlice()}) // no route is silence too
		for {
			n, _, err := conn.ReadFrom(buffer)
			if err != nil {
				break
			}
			if m, err := icmp.ParseMessage(reply.Protocol(), buffer[:n]); err == nil && m.Type == reply && bytes.HasSuffix(buffer[:n], nonce) {
				return nil
			}
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.New("no answer")
}
