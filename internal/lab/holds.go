package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// Hold is a span of time in which a host's kernel had an address. It ends when
// the address is removed or the host is dead.
type Hold struct {
	Host        *Host
	From, Until time.Time // Until is zero while it lasts
}

func (h Hold) String() string {
	const layout = "15:04:05.000000"
	if h.Until.IsZero() {
		return fmt.Sprintf("%s since %s", h.Host.Name, h.From.Format(layout))
	}
	return fmt.Sprintf("%s from %s to %s", h.Host.Name, h.From.Format(layout), h.Until.Format(layout))
}

// Holds returns every hold of addr so far, earliest first. The times may be
// slightly late, but are in the true order: among themselves, and against any
// time read after Host.PowerOff has returned. An IPv6 address counts from when
// the kernel announces it, which can be a moment after the call that added it.
func (l *Lab) Holds(addr netip.Addr) []Hold {
	o := l.observer
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain()
	return slices.Clone(o.holds[addr])
}

// Holders returns the hosts that have addr now.
func (l *Lab) Holders(addr netip.Addr) []*Host {
	var hosts []*Host
	for _, hold := range l.Holds(addr) {
		if hold.Until.IsZero() {
			hosts = append(hosts, hold.Host)
		}
	}
	return hosts
}

// OneHolder returns an error if two hosts ever had addr at the same time.
func (l *Lab) OneHolder(addr netip.Addr) error {
	holds := l.Holds(addr)
	for i, earlier := range holds {
		for _, later := range holds[i+1:] {
			if later.Host != earlier.Host && (earlier.Until.IsZero() || later.From.Before(earlier.Until)) {
				return fmt.Errorf("two hosts held %s: %v, and %v", addr, earlier, later)
			}
		}
	}
	return nil
}
