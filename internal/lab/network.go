package lab

import (
	"fmt"
	"net"
	"net/netip"
)

// Network is one switch: a link numbered from 0, or Management.
type Network int

const (
	// LAN is the first link, where clients and service addresses belong.
	LAN Network = 0
	// Management is where fence devices listen. A fault affects it only when
	// it is named.
	Management Network = 255
)

// The last byte of an address is a host's number, or above maxHosts a service's.
const maxHosts = 199

// String is the name of the interface that a host has on n.
func (n Network) String() string {
	if n == Management {
		return "mgmt"
	}
	return fmt.Sprintf("lan%d", int(n))
}

// ServiceAddr returns the i-th address on n, from 0 to 54, that no host has.
func (n Network) ServiceAddr(i int) netip.Prefix { return n.ipv4(maxHosts + 1 + i) }

// ServiceAddr6 is ServiceAddr for IPv6.
func (n Network) ServiceAddr6(i int) netip.Prefix { return n.ipv6(maxHosts + 1 + i) }

func (n Network) ipv4(number int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 77, byte(n), byte(number)}), 24)
}

func (n Network) ipv6(number int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0: 0xfd, 1: 0x77, 3: byte(n), 15: byte(number)}), 64)
}

// mac is the same at every boot, as a real card's is.
func (n Network) mac(number int) net.HardwareAddr {
	return net.HardwareAddr{0x02, 0x77, 0, 0, byte(n), byte(number)}
}

// port names the switch's end of a host's cable.
func (n Network) port(number int) string { return fmt.Sprintf("h%d-%s", number, n) }
