package lab_test

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// ports are not reused at once: see Host.ListenUDP.
var ports atomic.Uint32

// delivered sends count broadcasts, which need no ARP and so no way back, from
// each host on n. It returns how many arrived, under keys such as "a>b".
func delivered(t *testing.T, hosts []*lab.Host, n lab.Network, count int) map[string]int {
	t.Helper()
	port := uint16(1024 + ports.Add(1)%10000)
	var conns []*net.UDPConn
	for _, h := range hosts {
		conn, err := h.ListenUDP(netip.AddrPortFrom(netip.IPv4Unspecified(), port))
		labtest.Must(t, err)
		defer conn.Close()
		conns = append(conns, conn)
	}
	broadcast := hosts[0].Addr(n).As4()
	broadcast[3] = 255
	for i, conn := range conns {
		for range count {
			_, err := conn.WriteToUDPAddrPort([]byte(hosts[i].Name), netip.AddrPortFrom(netip.AddrFrom4(broadcast), port))
			labtest.Must(t, err)
		}
	}
	arrived, buf := map[string]int{}, make([]byte, 16)
	for i, conn := range conns {
		// A read that starts late fails without looking, so only a long silence is believed.
		for silences := 0; silences < 3; {
			labtest.Must(t, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
			if size, err := conn.Read(buf); err != nil {
				silences++
			} else if from := string(buf[:size]); from != hosts[i].Name {
				arrived[from+">"+hosts[i].Name]++
			}
		}
	}
	return arrived
}

func expectPaths(t *testing.T, l *lab.Lab, n lab.Network, want string) {
	t.Helper()
	labtest.Must(t, l.Wait(labtest.Context(t), func() error {
		var paths []string
		for path := range delivered(t, l.Hosts(), n, 1) {
			paths = append(paths, path)
		}
		slices.Sort(paths)
		if got := strings.Join(paths, " "); got != want {
			return fmt.Errorf("on %s, frames pass %q, want %q", n, got, want)
		}
		return nil
	}))
}

func TestFaultsDropExactlyWhatTheyName(t *testing.T) {
	t.Parallel()
	const all, withoutA, withoutAB = "a>b a>c b>a b>c c>a c>b", "b>c c>b", "a>c b>c c>a c>b"
	for name, tc := range map[string]struct {
		fault         func(l *lab.Lab, a, b, c *lab.Host)
		first, second string
	}{
		"isolate":  {func(l *lab.Lab, a, _, _ *lab.Host) { l.Isolate(a) }, withoutA, withoutA},
		"unplug":   {func(_ *lab.Lab, a, _, _ *lab.Host) { a.Unplug(1) }, all, withoutA},
		"cut":      {func(l *lab.Lab, a, b, _ *lab.Host) { l.Cut(a, b) }, withoutAB, withoutAB},
		"one link": {func(l *lab.Lab, a, b, _ *lab.Host) { l.Cut(a, b, lab.LAN) }, withoutAB, all},
		"one way":  {func(l *lab.Lab, a, b, _ *lab.Host) { l.CutOneWay(a, b, 1) }, all, "a>c b>a b>c c>a c>b"},
		"split":    {func(l *lab.Lab, a, b, c *lab.Host) { l.Split([]*lab.Host{a}, []*lab.Host{b, c}) }, withoutA, withoutA},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.New(t, lab.Options{Links: 2})
			h := addHosts(t, l, "a", "b", "c")
			tc.fault(l, h[0], h[1], h[2])
			h[0].PowerOff() // a fault outlasts a reboot
			h[0].PowerOn()
			expectPaths(t, l, lab.Management, all)
			expectPaths(t, l, lab.LAN, tc.first)
			expectPaths(t, l, 1, tc.second)
			l.Heal()
			expectPaths(t, l, lab.LAN, all)
			expectPaths(t, l, 1, all)
		})
	}
}

func TestLossDropsAboutItsShare(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, lab.Options{})
	hosts := addHosts(t, l, "a", "b")
	expectPaths(t, l, lab.LAN, "a>b b>a")
	l.Lose(hosts[0], 25)
	// The bounds are more than five standard deviations from 75.
	arrived := delivered(t, hosts, lab.LAN, 100)
	if min(arrived["a>b"], arrived["b>a"]) < 50 || max(arrived["a>b"], arrived["b>a"]) > 98 {
		t.Errorf("of 100 each way, %v arrived", arrived)
	}
}

func TestThirtyTwoHostsSplitInHalf(t *testing.T) {
	t.Parallel()
	l := labtest.New(t, lab.Options{})
	for i := range 32 {
		addHosts(t, l, fmt.Sprint("n", i))
	}
	hosts := l.Hosts()
	l.Split(hosts[:16], hosts[16:])
	labtest.Must(t, l.Wait(labtest.Context(t), func() error {
		if paths := len(delivered(t, hosts, lab.LAN, 1)); paths != 2*16*15 {
			return fmt.Errorf("%d paths work", paths)
		}
		return nil
	}))
}

func changeAddr(t *testing.T, h *lab.Host, change func(netlink.Link, *netlink.Addr) error, p netip.Prefix) {
	t.Helper()
	addr, err := netlink.ParseAddr(p.String())
	labtest.Must(t, err)
	addr.Flags = unix.IFA_F_NODAD
	labtest.Must(t, h.Do(func() error {
		link, err := netlink.LinkByName(lab.LAN.String())
		if err != nil {
			return err
		}
		return change(link, addr)
	}))
}

func TestObserverTellsAHandOverFromAnOverlap(t *testing.T) {
	t.Parallel()
	for name, vip := range map[string]netip.Prefix{"IPv4": lab.LAN.ServiceAddr(0), "IPv6": lab.LAN.ServiceAddr6(0)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := labtest.New(t, lab.Options{IPv6: true})
			hosts := addHosts(t, l, "a", "b", "client")
			a, b := hosts[0], hosts[1]
			labtest.Must(t, a.Enable(echo))
			add := func(h *lab.Host) {
				changeAddr(t, h, netlink.AddrAdd, vip)
				labtest.Must(t, l.Wait(labtest.Context(t), func() error {
					if !slices.Contains(l.Holders(vip.Addr()), h) {
						return fmt.Errorf("no hold by %s", h.Name)
					}
					return nil
				}))
			}

			add(b)
			changeAddr(t, b, netlink.AddrReplace, vip) // a refresh is no new hold
			changeAddr(t, b, netlink.AddrDel, vip)
			add(a)
			await(t, probe(t, hosts[2], vip.Addr()), a)
			a.PowerOff()
			off := time.Now()
			add(b)
			a.PowerOn()

			labtest.Must(t, l.OneHolder(vip.Addr()))
			holds := l.Holds(vip.Addr())
			if len(holds) != 3 || holds[1].Host != a || !holds[1].Until.Before(off) || !holds[2].From.After(off) {
				t.Fatalf("holds: %v; power off at %v", holds, off)
			}
			if holders := l.Holders(vip.Addr()); !slices.Equal(holders, []*lab.Host{b}) {
				t.Errorf("holders: %v", holders)
			}

			add(a)
			changeAddr(t, b, netlink.AddrDel, vip)
			if l.OneHolder(vip.Addr()) == nil {
				t.Errorf("a brief overlap went unseen: %v", l.Holds(vip.Addr()))
			}
		})
	}
}
