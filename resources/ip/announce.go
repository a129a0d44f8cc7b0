package ip

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// burst holds the gaps between the first announcements. A switch or router may
// miss the earliest, as one does whose port has only just come up.
var burst = []time.Duration{50 * time.Millisecond, 150 * time.Millisecond, 800 * time.Millisecond, time.Second, 3 * time.Second}

var (
	broadcastMAC = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	allNodesMAC  = net.HardwareAddr{0x33, 0x33, 0, 0, 0, 1}
)

// schedule is how far announcing has come. The zero value is due at once.
type schedule struct {
	sent int
	last time.Time
	next time.Time
}

// announceIfDue returns the time until the next announcement.
func (d *driver) announceIfDue(l *link) time.Duration {
	s, now := &d.announced, time.Now()
	if l.since.After(s.last) {
		*s = schedule{}
	}
	if now.Before(s.next) {
		return s.next.Sub(now)
	}
	if err := host.announce(l, d.address.Addr(), s.sent); err != nil {
		d.Log.Warn("cannot announce the address", "interface", l.name, "error", err)
	}
	gap := d.announceEvery
	if s.sent < len(burst) {
		gap = min(gap, burst[s.sent])
	}
	*s = schedule{sent: s.sent + 1, last: now, next: now.Add(gap)}
	return gap
}

func (k *kernel) openFrames() error {
	if k.frames != 0 {
		return nil
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("open a socket for announcements, which needs CAP_NET_RAW: %w", err)
	}
	// Room for every address's announcement at once, as far as the host allows.
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 2<<20) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 2<<20)
	}
	k.frames = fd
	return nil
}

// announce tells the link's neighbours, for the nth time, that addr is here.
func (k *kernel) announce(l *link, addr netip.Addr, nth int) error {
	if l.mac == nil {
		return nil
	}
	if err := k.openFrames(); err != nil {
		return err
	}
	if addr.Is6() {
		// Hosts drop their routes through an address that denies being a router.
		forwarding, _ := os.ReadFile("/proc/sys/net/ipv6/conf/" + l.name + "/forwarding")
		packet, err := neighbourAdvertisement(addr, l.mac, string(forwarding) == "1\n")
		if err != nil {
			return err
		}
		return k.send(l, unix.ETH_P_IPV6, allNodesMAC, packet)
	}
	const request, reply = 1, 2
	if err := k.send(l, unix.ETH_P_ARP, broadcastMAC, gratuitousARP(request, addr, l.mac)); err != nil || nth == 0 {
		return err
	}
	// Some equipment heeds only replies.
	return k.send(l, unix.ETH_P_ARP, broadcastMAC, gratuitousARP(reply, addr, l.mac))
}

func (k *kernel) send(l *link, protocol uint16, to net.HardwareAddr, packet []byte) error {
	dest := &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol)),
		Ifindex:  l.index,
		Halen:    uint8(len(to)),
	}
	copy(dest.Addr[:], to)
	return unix.Sendto(k.frames, packet, 0, dest)
}

func gratuitousARP(operation byte, addr netip.Addr, mac net.HardwareAddr) []byte {
	ipv4OverEthernet := []byte{0, 1, 8, 0, 6, 4}
	return slices.Concat(ipv4OverEthernet, []byte{0, operation}, mac, addr.AsSlice(), mac, addr.AsSlice())
}

// neighbourAdvertisement is the unsolicited kind of RFC 4861, with its IPv6 header.
func neighbourAdvertisement(addr netip.Addr, mac net.HardwareAddr, router bool) ([]byte, error) {
	const routerFlag, overrideFlag, targetLinkAddress, hopLimit = 0x80, 0x20, 2, 255
	flags := byte(overrideFlag)
	if router {
		flags |= routerFlag
	}
	from, to := addr.AsSlice(), net.IPv6linklocalallnodes
	message := icmp.Message{
		Type: ipv6.ICMPTypeNeighborAdvertisement,
		Body: &icmp.RawBody{Data: slices.Concat([]byte{flags, 0, 0, 0}, from, []byte{targetLinkAddress, 1}, mac)},
	}
	body, err := message.Marshal(icmp.IPv6PseudoHeader(from, to))
	header := []byte{ipv6.Version << 4, 0, 0, 0, 0, byte(len(body)), unix.IPPROTO_ICMPV6, hopLimit}
	return slices.Concat(header, from, to, body), err
}
