package ip

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// forever is the lifetime, in seconds, of an address that does not expire.
const forever = math.MaxUint32

// host is the one connection to the kernel that all addresses share. It opens
// on first use and lasts as long as the process.
var host = kernel{view: newView()}

// kernel keeps a view of the host's links and addresses, and changes them. The
// kernel queues an event before it acknowledges the change, so a view that has
// read every queued event is as good as a dump.
type kernel struct {
	mu sync.Mutex
	view
	requests, events int // netlink sockets
	frames           int // a packet socket that only sends; zero until needed
	buffer           []byte
	stale            bool // events were lost
}

// with runs use with the lock held and the view up to date.
func (k *kernel) with(use func() error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.buffer == nil {
		if err := k.open(); err != nil {
			return fmt.Errorf("open netlink: %w", err)
		}
	}
	if err := k.catchUp(); err != nil {
		return fmt.Errorf("read the host's addresses: %w", err)
	}
	return use()
}

func (k *kernel) open() (err error) {
	const flags = unix.SOCK_RAW | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	if k.events, err = unix.Socket(unix.AF_NETLINK, flags, unix.NETLINK_ROUTE); err != nil {
		return err
	}
	file := os.NewFile(uintptr(k.events), "netlink")
	conn, err := file.SyscallConn()
	if err == nil {
		groups := uint32(unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR)
		err = unix.Bind(k.events, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups})
	}
	if err == nil {
		k.requests, err = unix.Socket(unix.AF_NETLINK, flags, unix.NETLINK_ROUTE)
	}
	if err != nil {
		file.Close()
		return err
	}
	k.buffer, k.stale = make([]byte, 64<<10), true
	go func() {
		look := func(uintptr) bool {
			_ = k.with(func() error { return nil }) // the next probe meets the same error
			return false
		}
		for { // after an overflow, the poller may refuse the socket until its next event
			_ = conn.Read(look)
			time.Sleep(50 * time.Millisecond)
			look(0)
		}
	}()
	return nil
}

func (k *kernel) receive(socket int) ([]syscall.NetlinkMessage, error) {
	n, err := unix.Read(socket, k.buffer)
	if err != nil {
		return nil, err
	}
	return syscall.ParseNetlinkMessage(k.buffer[:n])
}

func (k *kernel) catchUp() error {
	for dumps := 0; ; {
		messages, err := k.receive(k.events)
		switch {
		case errors.Is(err, unix.ENOBUFS):
			k.stale = true
		case errors.Is(err, unix.EAGAIN) && !k.stale:
			return nil
		case errors.Is(err, unix.EAGAIN):
			if dumps++; dumps > 100 {
				return errors.New("they change too fast")
			}
			if err := k.dump(); err != nil {
				return err
			}
		case err != nil:
			k.stale = true
			return err
		case !k.stale:
			for _, m := range messages {
				k.apply(m)
			}
		}
	}
}

// dump rebuilds the view, unless a change interrupts it.
func (k *kernel) dump() error {
	var all []syscall.NetlinkMessage
	for _, what := range []int{unix.RTM_GETLINK, unix.RTM_GETADDR} {
		data, err := syscall.NetlinkRIB(what, unix.AF_UNSPEC)
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(data)
		if err != nil {
			return err
		}
		all = append(all, messages...)
	}
	for _, m := range all {
		if m.Header.Flags&unix.NLM_F_DUMP_INTR != 0 {
			return nil
		}
	}
	k.replace(all)
	k.stale = false
	return nil
}

// request has the kernel make a change. It has answered by the time the write returns.
func (k *kernel) request(kind, flags int, parts ...nl.NetlinkRequestData) error {
	req := nl.NewNetlinkRequest(kind, flags|unix.NLM_F_ACK)
	req.Data = parts
	if _, err := unix.Write(k.requests, req.Serialize()); err != nil {
		return err
	}
	for {
		messages, err := k.receive(k.requests)
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Seq != req.Seq || m.Header.Type != unix.NLMSG_ERROR {
				continue
			}
			if code := int32(nl.NativeEndian().Uint32(m.Data)); code != 0 {
				return unix.Errno(-code)
			}
			return k.catchUp()
		}
	}
}

func (p placement) message() []nl.NetlinkRequestData {
	addr := p.prefix.Addr().AsSlice()
	header := nl.NewIfAddrmsg(nl.GetIPFamily(addr))
	header.Index, header.Prefixlen = uint32(p.link), uint8(p.prefix.Bits())
	return []nl.NetlinkRequestData{header, nl.NewRtAttr(unix.IFA_LOCAL, addr), nl.NewRtAttr(unix.IFA_ADDRESS, addr)}
}

// put adds an address, or gives it a new lifetime.
func (k *kernel) put(p placement, seconds uint32) error {
	lifetime := nl.IfaCacheInfo{IfaCacheinfo: unix.IfaCacheinfo{Valid: seconds, Prefered: seconds}} //nolint:misspell // the kernel's spelling
	var flags uint32
	if p.prefix.Addr().Is6() {
		// A deprecated address answers, and is not chosen as a source.
		lifetime.IfaCacheinfo = unix.IfaCacheinfo{Valid: seconds}
		flags = unix.IFA_F_NODAD
	}
	if k.routed(p) {
		flags |= unix.IFA_F_NOPREFIXROUTE
	}
	err := k.request(unix.RTM_NEWADDR, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, append(p.message(),
		nl.NewRtAttr(unix.IFA_CACHEINFO, lifetime.Serialize()), nl.NewRtAttr(unix.IFA_FLAGS, nl.Uint32Attr(flags)))...)
	if err != nil {
		return err
	}
	if p.prefix.Addr().Is6() {
		k.add(p, false) // its event comes later
	}
	return k.spareOthers(p)
}

func (k *kernel) remove(p placement) error {
	if err := k.spareOthers(p); err != nil {
		return err
	}
	err := k.request(unix.RTM_DELADDR, 0, p.message()...)
	if errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENODEV) {
		k.stale = true // the view was wrong, or is only just behind
		return k.catchUp()
	}
	return err
}

// spareOthers keeps the kernel from dropping a whole IPv4 subnet's addresses when
// p, the first of them, is removed or expires.
func (k *kernel) spareOthers(p placement) error {
	link := k.links[p.link]
	if p.prefix.Addr().Is6() || k.secondary[p] || link == nil || link.promotes {
		return nil
	}
	const inetConf, promoteSecondaries = 1, 20 // IFLA_INET_CONF, IPV4_DEVCONF_PROMOTE_SECONDARIES
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(p.link)
	spec := nl.NewRtAttr(unix.IFLA_AF_SPEC, nil)
	spec.AddRtAttr(unix.AF_INET, nil).AddRtAttr(inetConf, nil).AddRtAttr(promoteSecondaries, nl.Uint32Attr(1))
	if err := k.request(unix.RTM_SETLINK, 0, header, spec); err != nil {
		return fmt.Errorf("turn on promote_secondaries for %s: %w", link.name, err)
	}
	link.promotes = true
	return nil
}

// watch has changed called, with the lock held, whenever addr comes or goes or its
// link changes, until the returned function is called.
func (k *kernel) watch(addr netip.Addr, changed func()) (stop func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.watchers[addr] = append(k.watchers[addr], &changed)
	k.classify(addr)
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		removeFrom(k.watchers, addr, &changed)
		k.classify(addr)
	}
}
