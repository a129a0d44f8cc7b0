package gossip

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

const resolveTimeout = 10 * time.Second

// resolve turns host:port into one address, or into a bare port if the host
// stands for all addresses. Of a name's addresses it takes the lowest, IPv4
// first, so that the member that listens and those that send agree.
func resolve(ctx context.Context, address string) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return netip.AddrPort{}, fmt.Errorf("port %q is not a number from 1 to 65535", portText)
	}
	ip, err := netip.ParseAddr(host)
	if host == "" || ip.IsUnspecified() {
		return netip.AddrPortFrom(netip.Addr{}, uint16(port)), nil
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
		defer cancel()
		ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return netip.AddrPort{}, err
		}
		ip = slices.MinFunc(ips, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) })
	}
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), nil
}

// lookup is what is known of one configured address. Group.mu guards it.
type lookup struct {
	address netip.AddrPort // the last answer; kept while the resolver fails
	literal bool
	busy    bool
	failing bool
	due     time.Time
}

func newLookup(configured string) *lookup {
	address, err := netip.ParseAddrPort(configured)
	return &lookup{address: unmapped(address), literal: err == nil}
}

// resolveDue starts the look-ups that are due, each on its own, so that a slow
// name holds up no other. The caller holds g.mu.
func (g *Group) resolveDue() {
	for configured, l := range g.lookups {
		if l.literal || l.busy || time.Now().Before(l.due) {
			continue
		}
		l.busy = true
		g.running.Go(func() {
			address, err := g.resolve(g.ctx, configured)
			g.mu.Lock()
			defer g.mu.Unlock()
			if g.ctx.Err() != nil {
				return
			}
			if err != nil && !l.failing {
				g.log.Warn("cannot resolve a member's address; its last known address, if any, stays in use", "address", configured, "error", err)
			}
			l.busy, l.failing = false, err != nil
			if err == nil {
				l.address, l.due = address, time.Now().Add(refreshInterval)
				g.reroute()
			}
		})
	}
}
