package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// fabric is a network namespace that holds one bridge for each network.
type fabric struct {
	ns      netns.NsHandle
	netlink *netlink.Handle
	bridges map[Network]int // interface indexes
	serial  atomic.Int32
}

func newFabric(networks []Network) (*fabric, error) {
	f := &fabric{ns: netns.None(), bridges: map[Network]int{}}
	err := onSpareThread(func() (err error) {
		if f.ns, err = netns.New(); err != nil {
			return err
		}
		if f.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
			return err
		}
		// A switch sends nothing of its own.
		err = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, n := range networks {
			bridge := &netlink.Bridge{LinkAttrs: f.newLink(n.String()), MulticastSnooping: new(false)}
			bridge.Flags = net.FlagUp
			if err := f.netlink.LinkAdd(bridge); err != nil {
				return fmt.Errorf("add bridge %s: %w", n, err)
			}
			f.bridges[n] = bridge.Index
		}
		return nil
	})
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *fabric) close() {
	if f.netlink != nil {
		f.netlink.Close()
	}
	f.ns.Close()
}

// socket opens a raw socket among the switches.
func (f *fabric) socket(domain, protocol int) (fd int, err error) {
	err = onSpareThread(func() (err error) {
		if err := netns.Set(f.ns); err != nil {
			return err
		}
		fd, err = unix.Socket(domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
		return err
	})
	return fd, err
}

// newLink chooses an index that no host's interface has: when both ends of a
// veth have the same, the kernel reports its carrier up to a second late.
func (f *fabric) newLink(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.Index = name, 1000+int(f.serial.Add(1))
	return attrs
}

// connect runs a cable from n to the network namespace of pid, and returns the
// switch's end, still down.
func (f *fabric) connect(n Network, number, pid int) (netlink.Link, error) {
	cable := netlink.NewVeth(f.newLink(n.port(number)))
	// The cable of the last boot goes with its namespace, but not at once.
	if old, err := f.netlink.LinkByName(cable.Name); err == nil {
		if err := f.netlink.LinkDel(old); err != nil && !errors.Is(err, unix.ENODEV) {
			return nil, err
		}
	}
	cable.MasterIndex = f.bridges[n]
	cable.PeerName, cable.PeerHardwareAddr, cable.PeerNamespace = n.String(), n.mac(number), netlink.NsPid(pid)
	return cable, f.netlink.LinkAdd(cable)
}

func (f *fabric) setPort(port netlink.Link, up bool) error {
	if up {
		return f.netlink.LinkSetUp(port)
	}
	return f.netlink.LinkSetDown(port)
}

// configureInterface brings up an interface in the calling thread's namespace.
func configureInterface(name string, addresses ...netip.Prefix) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return err
	}
	for _, p := range addresses {
		ipnet := &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
		if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: ipnet, Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("add %s to %s: %w", p, name, err)
		}
	}
	return nil
}
