package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// observer records the address changes of all hosts. It hears them on a single
// netlink socket, because only one queue keeps their order across hosts.
type observer struct {
	fabric *fabric
	fail   func(error)
	socket *os.File

	mu    sync.Mutex
	fd    int // of socket; -1 once that is closed
	buf   []byte
	hosts map[int]*Host // the living, by the id of their network namespace
	holds map[netip.Addr][]Hold
	open  map[assignment]int // index into holds
}

// assignment is an address on an interface.
type assignment struct {
	host *Host
	link uint32
	addr netip.Addr
}

func newObserver(f *fabric, fail func(error)) (*observer, error) {
	o := &observer{
		fabric: f, fail: fail, buf: make([]byte, 8<<10),
		hosts: map[int]*Host{}, holds: map[netip.Addr][]Hold{}, open: map[assignment]int{},
	}
	var err error
	if o.fd, err = f.socket(unix.AF_NETLINK, unix.NETLINK_ROUTE); err != nil {
		return nil, err
	}
	o.socket = os.NewFile(uintptr(o.fd), "netlink")
	// Only real root may ask for more room. An overflow is reported either way.
	_ = unix.SetsockoptInt(o.fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20)
	conn, err := o.socket.SyscallConn()
	err = errors.Join(err,
		unix.SetsockoptInt(o.fd, unix.SOL_NETLINK, unix.NETLINK_LISTEN_ALL_NSID, 1),
		unix.Bind(o.fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR}))
	if err != nil {
		o.close()
		return nil, err
	}
	go func() {
		_ = conn.Read(func(uintptr) (done bool) { // returns when the socket is closed
			o.catchUp()
			return false
		})
	}()
	return o, nil
}

func (o *observer) close() {
	o.mu.Lock()
	o.fd = -1
	o.mu.Unlock()
	o.socket.Close()
}

// watch attributes the network namespace of pid to h.
func (o *observer) watch(h *Host, pid int) error {
	id := int(o.fabric.serial.Add(1))
	o.mu.Lock()
	o.hosts[id] = h
	o.mu.Unlock()
	return o.fabric.netlink.SetNetNsIdByPid(pid, id)
}

// died ends the holds of h.
func (o *observer) died(h *Host) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain()
	for id, host := range o.hosts {
		if host == h {
			delete(o.hosts, id)
		}
	}
	for a := range o.open {
		if a.host == h {
			o.record(a, false)
		}
	}
}

// catchUp records every change that has happened so far.
func (o *observer) catchUp() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain()
}

// drain is catchUp with o.mu held.
func (o *observer) drain() {
	control := make([]byte, unix.CmsgSpace(4))
	for o.fd >= 0 {
		n, controlLen, _, _, err := unix.Recvmsg(o.fd, o.buf, control, 0)
		if err == nil && controlLen > 0 { // the switches' own changes name no namespace
			id := binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])
			err = o.handle(o.hosts[int(id)], o.buf[:n])
		}
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		if err != nil {
			o.fail(fmt.Errorf("the observer missed an address change: %w", err))
			return
		}
	}
}

func (o *observer) handle(h *Host, datagram []byte) error {
	messages, err := syscall.ParseNetlinkMessage(datagram)
	if err != nil || h == nil {
		return err
	}
	for _, m := range messages {
		attrs, err := syscall.ParseNetlinkRouteAttr(&m)
		if err != nil {
			return err
		}
		for _, attr := range attrs {
			if addr, ok := netip.AddrFromSlice(attr.Value); ok && attr.Attr.Type == unix.IFA_ADDRESS {
				o.record(assignment{h, nl.DeserializeIfAddrmsg(m.Data).Index, addr}, m.Header.Type == unix.RTM_NEWADDR)
			}
		}
	}
	return nil
}

func (o *observer) record(a assignment, present bool) {
	switch i, held := o.open[a]; {
	case present && !held: // a refreshed lifetime is announced like a new address
		o.open[a] = len(o.holds[a.addr])
		o.holds[a.addr] = append(o.holds[a.addr], Hold{Host: a.host, From: time.Now()})
	case held && !present:
		o.holds[a.addr][i].Until = time.Now()
		delete(o.open, a)
	}
}
