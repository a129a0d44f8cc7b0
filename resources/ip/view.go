package ip

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

type link struct {
	index    int
	name     string
	mac      net.HardwareAddr // nil unless it has neighbours to tell
	up       bool             // and has carrier
	since    time.Time        // when up last changed
	promotes bool             // promote_secondaries has been turned on
}

// placement is an address on a link.
type placement struct {
	link   int
	prefix netip.Prefix
}

// view is what netlink messages have said of the host.
type view struct {
	links     map[int]*link
	placed    map[netip.Addr][]placement
	secondary map[placement]bool
	own       map[netip.Addr]bool // placed and not watched: the host's, not a service's
	watchers  map[netip.Addr][]*func()
}

func newView() view {
	return view{
		links:     map[int]*link{},
		placed:    map[netip.Addr][]placement{},
		secondary: map[placement]bool{},
		own:       map[netip.Addr]bool{},
		watchers:  map[netip.Addr][]*func(){},
	}
}

// replace starts afresh from a dump, keeping only how long links have been up or down.
func (v *view) replace(dump []syscall.NetlinkMessage) {
	fresh := newView()
	for _, m := range dump {
		fresh.apply(m)
	}
	for index, l := range fresh.links {
		if old := v.links[index]; old != nil && old.up == l.up {
			l.since = old.since
		}
	}
	fresh.watchers = v.watchers
	*v = fresh
	for addr := range v.watchers {
		v.classify(addr)
		v.notify(addr)
	}
}

func (v *view) apply(m syscall.NetlinkMessage) {
	attrs, err := syscall.ParseNetlinkRouteAttr(&m)
	if err != nil {
		return // it is about neither a link nor an address
	}
	attr := func(kind uint16) []byte {
		for _, a := range attrs {
			if a.Attr.Type == kind {
				return a.Value
			}
		}
		return nil
	}
	switch m.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		// A bridge reports on its ports in the same messages, under its own family.
		if header := nl.DeserializeIfInfomsg(m.Data); header.Family == unix.AF_UNSPEC {
			v.applyLink(m.Header.Type, header, unix.ByteSliceToString(attr(unix.IFLA_IFNAME)), attr(unix.IFLA_ADDRESS))
		}
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		header := nl.DeserializeIfAddrmsg(m.Data)
		addr, ok := netip.AddrFromSlice(attr(unix.IFA_LOCAL))
		if !ok {
			addr, _ = netip.AddrFromSlice(attr(unix.IFA_ADDRESS))
		}
		p := placement{int(header.Index), netip.PrefixFrom(addr, int(header.Prefixlen))}
		if m.Header.Type == unix.RTM_NEWADDR {
			v.add(p, addr.Is4() && header.Flags&unix.IFA_F_SECONDARY != 0)
			return
		}
		removeFrom(v.placed, addr, p)
		delete(v.secondary, p)
		v.classify(addr)
		v.notify(addr)
	}
}

func (v *view) applyLink(kind uint16, header *nl.IfInfomsg, name string, mac []byte) {
	const running = unix.IFF_UP | unix.IFF_LOWER_UP
	now := &link{index: int(header.Index), name: name, up: header.Flags&running == running, since: time.Now()}
	if header.Type == unix.ARPHRD_ETHER && header.Flags&unix.IFF_NOARP == 0 && len(mac) == len(broadcastMAC) {
		now.mac = bytes.Clone(mac)
	}
	old := v.links[now.index]
	switch {
	case kind == unix.RTM_DELLINK:
		delete(v.links, now.index)
	case old != nil && old.up == now.up && old.name == name && bytes.Equal(old.mac, now.mac):
		return
	default:
		v.links[now.index] = now
	}
	for addr := range v.watchers {
		if on := v.placed[addr]; len(on) > 0 && on[0].link == now.index {
			v.notify(addr)
		}
	}
}

func (v *view) add(p placement, secondary bool) {
	v.secondary[p] = secondary
	if addr := p.prefix.Addr(); !slices.Contains(v.placed[addr], p) {
		v.placed[addr] = append(v.placed[addr], p)
		v.classify(addr)
		v.notify(addr)
	}
}

func (v *view) classify(addr netip.Addr) {
	if len(v.placed[addr]) > 0 && len(v.watchers[addr]) == 0 {
		v.own[addr] = true
	} else {
		delete(v.own, addr)
	}
}

func (v *view) notify(addr netip.Addr) {
	for _, changed := range v.watchers[addr] {
		(*changed)()
	}
}

// subnetsOf returns the host's own addresses whose subnets contain addr.
func (v *view) subnetsOf(addr netip.Addr) (found []placement) {
	for own := range v.own {
		for _, p := range v.placed[own] {
			if own != addr && p.prefix.Contains(addr) && v.links[p.link] != nil {
				found = append(found, p)
			}
		}
	}
	return found
}

// routed reports whether the host's own route covers p's subnet, so that a route
// for p would only displace it, lending it p's lifetime or p as its source. An
// IPv4 address in the very same subnet is a secondary, and brings no route.
func (v *view) routed(p placement) bool {
	return slices.ContainsFunc(v.subnetsOf(p.prefix.Addr()), func(own placement) bool {
		wider := p.prefix.Bits() - own.prefix.Bits()
		return own.link == p.link && (wider > 0 || wider == 0 && p.prefix.Addr().Is6())
	})
}

// findLink returns the named link or, with no name, the one in addr's subnet.
func (v *view) findLink(name string, addr netip.Addr) (*link, error) {
	if name != "" {
		for _, l := range v.links {
			if l.name == name {
				return l, nil
			}
		}
		return nil, fmt.Errorf("this host has no interface %s", name)
	}
	nearest, bits := map[string]bool{}, 0
	for _, p := range v.subnetsOf(addr) {
		if p.prefix.Bits() > bits {
			clear(nearest)
			bits = p.prefix.Bits()
		}
		if p.prefix.Bits() == bits {
			nearest[v.links[p.link].name] = true
		}
	}
	switch names := slices.Sorted(maps.Keys(nearest)); len(names) {
	case 0:
		return nil, fmt.Errorf("no interface has an address in the subnet of %v", addr)
	case 1:
		return v.findLink(names[0], addr)
	default:
		return nil, fmt.Errorf("interfaces %s are all in the subnet of %v", strings.Join(names, ", "), addr)
	}
}

func removeFrom[T comparable](lists map[netip.Addr][]T, addr netip.Addr, item T) {
	lists[addr] = slices.DeleteFunc(lists[addr], func(other T) bool { return other == item })
	if len(lists[addr]) == 0 {
		delete(lists, addr)
	}
}
