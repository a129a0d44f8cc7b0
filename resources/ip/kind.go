// Package ip is the resource kind for a virtual IPv4 or IPv6 address.
package ip

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// Kind is the "ip" kind.
var Kind = resources.Kind{
	Name: "ip",
	Params: []param.Spec{
		{Name: "address", Required: true, Help: "The address with its prefix length, such as 192.0.2.100/24."},
		{Name: "interface", Help: "The network interface; by default the one with an address in the same subnet."},
		{Name: "ping", Help: "An address that must answer pings through that interface, such as the gateway's."},
		{Name: "announce_interval", Type: param.Duration, Default: "30s", Help: "The time between routine announcements."},
	},
	Timing:    resources.Timing{Start: 20 * time.Second, Stop: 20 * time.Second, Probe: 10 * time.Second, Interval: 10 * time.Second},
	Light:     true,
	Check:     check,
	CheckHost: checkHost,
	New:       newDriver,
}

type settings struct {
	address       netip.Prefix
	device        string
	ping          netip.Addr // invalid if there is none
	announceEvery time.Duration
}

func parse(v param.Values) (s settings, problems []param.Problem) {
	bad := func(key, cause, remedy string) {
		problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
	}
	var err error
	s.address, err = netip.ParsePrefix(v.String("address"))
	switch addr := s.address.Addr(); {
	case err != nil || s.address.Bits() == 0:
		bad("address", fmt.Sprintf("%q is not an address with a prefix length", v.String("address")),
			`write it as "192.0.2.100/24" or "2001:db8::100/64"`)
	case !addr.IsGlobalUnicast() && !addr.IsLinkLocalUnicast() || addr.Is4In6():
		bad("address", addr.String()+" cannot be given to a host", "choose a free unicast address")
	case addr.Is4() && s.address.Bits() < 31 && (addr == s.address.Masked().Addr() || !s.address.Contains(addr.Next())):
		bad("address", addr.String()+" is its subnet's network or broadcast address", "choose a free address inside the subnet")
	case addr.Is6() && addr.IsLinkLocalUnicast():
		bad("address", "a link-local IPv6 address is not supported", "choose a global or unique local address")
	}
	s.device = v.String("interface")
	if len(s.device) >= unix.IFNAMSIZ || strings.ContainsAny(s.device, "/: \t\r\n\x00") {
		bad("interface", fmt.Sprintf("%q is not an interface name", s.device), "use a name that `ip link` shows")
	}
	if v.Has("ping") {
		s.ping, err = netip.ParseAddr(v.String("ping"))
		if err != nil || s.ping.Zone() != "" || s.ping == s.address.Addr() || !s.ping.IsGlobalUnicast() && !s.ping.IsLinkLocalUnicast() {
			bad("ping", fmt.Sprintf("%q is not the address of another host", v.String("ping")), "give the gateway's IP address, or leave it out")
		}
	}
	if s.announceEvery = v.Duration("announce_interval"); s.announceEvery < time.Second {
		bad("announce_interval", "it is shorter than a second", `use "1s" or more`)
	}
	return s, problems
}

func check(v param.Values) (resources.Traits, []param.Problem) {
	s, problems := parse(v)
	traits := resources.Traits{NeedsFence: true}
	if s.address.IsValid() {
		traits.Exclusive = "address " + s.address.Addr().String()
	}
	return traits, problems
}

func checkHost(_ context.Context, v param.Values) []param.Problem {
	s, _ := parse(v)
	err := host.with(func() error { _, err := host.findLink(s.device, s.address.Addr()); return err })
	if err != nil {
		return []param.Problem{{Key: "interface", Cause: err.Error(), Remedy: "set interface to a name that `ip link` shows"}}
	}
	return nil
}
