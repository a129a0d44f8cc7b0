package lab

import (
	"fmt"
	"net/netip"
	"syscall"
)

// Powered reports whether the host has power. It has while it boots and after
// a crash; it has not only once nothing in it runs.
func (h *Host) Powered() bool { return h.powered.Load() }

// PowerOn starts a boot, unless the host has power already. It returns at
// once, as a switch does; whatever is next asked of the host waits for the boot.
func (h *Host) PowerOn() {
	h.mu.Lock()
	if h.powered.Swap(true) {
		h.mu.Unlock()
		return
	}
	go func() {
		defer h.mu.Unlock()
		h.lab.Check(h.start())
	}()
}

// PowerOff cuts the power, and returns when every process is dead. Unlike a
// real power cut, it keeps writes that were never synced.
func (h *Host) PowerOff() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kill()
	// Whatever any host did up to here is on record before the power reads off.
	h.lab.observer.catchUp()
	h.powered.Store(false)
	h.note("power off")
}

// Crash stops the host dead, like a kernel panic. It still has power, so it
// boots again only after PowerOff and PowerOn.
func (h *Host) Crash() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kill()
	h.note("crashed")
}

// Freeze stops every process of the host at once. Its kernel carries on: it
// answers ARP, queues packets and expires addresses.
func (h *Host) Freeze() { h.signalAll(syscall.SIGSTOP, "frozen") }

// Thaw ends a Freeze. A host that has died meanwhile stays as it is.
func (h *Host) Thaw() { h.signalAll(syscall.SIGCONT, "thawed") }

func (h *Host) signalAll(sig syscall.Signal, event string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.boot != nil {
		h.lab.Check(h.boot.ask(sig))
		h.note(event)
	}
}

// Unplug pulls the host's cables from the given networks, or from all Links,
// until Heal. Its interfaces lose their carrier.
func (h *Host) Unplug(from ...Network) {
	h.note("unplugged")
	h.setCables(h.lab.orAllLinks(from), false)
}

func (h *Host) setCables(networks []Network, plugged bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, n := range networks {
		h.unplugged[n] = !plugged
		if h.boot != nil && h.boot.ports[n] != nil {
			h.lab.Check(h.lab.fabric.setPort(h.boot.ports[n], plugged))
		}
	}
}

// start boots the host, with h.mu held.
func (h *Host) start() (err error) {
	defer func() {
		if err != nil {
			h.kill()
			err = fmt.Errorf("boot %s: %w", h.Name, err)
		}
	}()
	h.note("booting")
	if h.boot, err = newBoot(h.log); err != nil {
		return err
	}
	spec := bootSpec{Name: h.Name, DiskRoot: h.Path("/"), Disks: h.disks, Programs: h.lab.opts.Programs}
	if err := h.boot.ask(spec); err != nil {
		return err
	}
	if err := h.lab.observer.watch(h, h.boot.init.Process.Pid); err != nil {
		return fmt.Errorf("watch addresses: %w", err)
	}
	if err := h.boot.do(func() error { return configureInterface("lo") }); err != nil {
		return err
	}
	for _, n := range h.networks {
		if err := h.connect(n); err != nil {
			return fmt.Errorf("connect %s: %w", n, err)
		}
	}
	for _, p := range h.enabled {
		if _, err := h.startLogged(p); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) connect(n Network) error {
	port, err := h.lab.fabric.connect(n, h.number, h.boot.init.Process.Pid)
	if err != nil {
		return err
	}
	h.boot.ports[n] = port
	if err := h.lab.fabric.setPort(port, !h.unplugged[n]); err != nil {
		return err
	}
	addresses := []netip.Prefix{n.ipv4(h.number)}
	if h.lab.opts.IPv6 {
		addresses = append(addresses, n.ipv6(h.number))
	}
	return h.boot.do(func() error { return configureInterface(n.String(), addresses...) })
}

// kill ends the current boot, if any, with h.mu held.
func (h *Host) kill() {
	if h.boot == nil {
		return
	}
	// Links first: a dead machine does not close its connections.
	for _, port := range h.boot.ports {
		h.lab.Check(h.lab.fabric.setPort(port, false))
	}
	h.boot.kill()
	h.boot = nil
	h.lab.observer.died(h)
}
