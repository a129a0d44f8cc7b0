package lab

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// HostSpec describes a host.
type HostSpec struct {
	Name     string
	Networks []Network // all of them, Management included, if empty
	// Disks are directories of the host's own that outlast its reboots. They
	// start empty, hide what the machine has there, and need not exist on it.
	Disks []string
}

// Host has network, PID, mount, IPC and UTS namespaces, all new at each boot.
// It has its own /run, /dev/shm and disks, and shares the machine's other files.
type Host struct {
	Name string

	lab      *Lab
	number   int
	networks []Network
	disks    []string
	log      *os.File
	powered  atomic.Bool

	// mu is held for the whole of a boot or a death.
	mu        sync.Mutex
	boot      *boot // nil while the host is dead
	enabled   []Program
	unplugged map[Network]bool
}

// AddHost boots a new host that runs nothing yet. A host with only the
// Management network is the place for an emulated fence device.
func (l *Lab) AddHost(spec HostSpec) (*Host, error) {
	h := &Host{Name: spec.Name, lab: l, networks: spec.Networks, disks: spec.Disks, unplugged: map[Network]bool{}}
	if len(h.networks) == 0 {
		h.networks = append(l.Links(), Management)
	}
	if err := l.register(h); err != nil {
		return nil, fmt.Errorf("add host %s: %w", h.Name, err)
	}
	l.Defer(func() {
		h.PowerOff()
		h.log.Close()
	})
	for _, disk := range h.disks {
		if err := os.MkdirAll(h.Path(disk), 0o755); err != nil {
			return nil, err
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.powered.Store(true)
	return h, h.start()
}

func (l *Lab) register(h *Host) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.hosts) == maxHosts {
		return fmt.Errorf("a lab has room for %d hosts", maxHosts)
	}
	// O_EXCL refuses a name that is taken.
	h.log, err = os.OpenFile(filepath.Join(l.dir, h.Name+".log"), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	h.number = len(l.hosts) + 1
	l.hosts = append(l.hosts, h)
	return nil
}

// Addr is the host's IPv4 address on n.
func (h *Host) Addr(n Network) netip.Addr { return n.ipv4(h.number).Addr() }

// Addr6 is the host's IPv6 address on n, in a lab with Options.IPv6.
func (h *Host) Addr6(n Network) netip.Addr { return n.ipv6(h.number).Addr() }

// Path is where a path on one of the host's disks is found from outside, also
// while the host is off.
func (h *Host) Path(path string) string { return filepath.Join(h.lab.dir, h.Name, path) }

// WriteFile writes a file on one of the host's disks, making its directory.
func (h *Host) WriteFile(path, content string, perm fs.FileMode) error {
	if !slices.ContainsFunc(h.disks, func(disk string) bool {
		rel, err := filepath.Rel(disk, path)
		return err == nil && filepath.IsLocal(rel)
	}) {
		return fmt.Errorf("%s is on none of the disks of %s, which are %v", path, h.Name, h.disks)
	}
	if err := os.MkdirAll(filepath.Dir(h.Path(path)), 0o755); err != nil {
		return err
	}
	if perm&0o111 != 0 {
		// A child forked meanwhile would hold the program open, and unfit to run.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	return os.WriteFile(h.Path(path), []byte(content), perm)
}

// Do calls f on a thread inside the host: the paths and sockets that f opens
// are the host's. Goroutines that f starts are outside again.
func (h *Host) Do(f func() error) error {
	b, err := h.current()
	if err != nil {
		return err
	}
	return b.do(f)
}

// Listen opens a TCP socket on the host, which works until the host dies.
func (h *Host) Listen(at netip.AddrPort) (l *net.TCPListener, err error) {
	err = h.Do(func() (err error) {
		l, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
		return err
	})
	return l, err
}

// ListenUDP is Listen for UDP. The zero address means any address and port.
// With either, a port may stay taken for a moment after Close, if some program
// was being started just then and has yet to drop its copy of the socket.
func (h *Host) ListenUDP(at netip.AddrPort) (c *net.UDPConn, err error) {
	err = h.Do(func() (err error) {
		c, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
		return err
	})
	return c, err
}

// Dial is net.DialTimeout from the host. The address must not be a name.
func (h *Host) Dial(network, address string, timeout time.Duration) (c net.Conn, err error) {
	err = h.Do(func() (err error) {
		c, err = net.DialTimeout(network, address, timeout)
		return err
	})
	return c, err
}

// Log returns what the host's programs have printed in all its boots, mixed
// with what the lab did to it.
func (h *Host) Log() string {
	log, err := os.ReadFile(h.log.Name())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (h *Host) note(event string) {
	fmt.Fprintf(h.log, "%s [lab] %s\n", time.Now().Format("15:04:05.000"), event)
}

func (h *Host) current() (*boot, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot == nil {
		return nil, fmt.Errorf("host %s is down", h.Name)
	}
	return h.boot, nil
}
