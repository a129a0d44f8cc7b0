// Package bmc gives a lab host an emulated IPMI controller that really switches
// it off and on, keeps its own record, and misbehaves on request.
package bmc

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/picket-ha/picket/internal/lab"
)

// The account that every BMC starts with.
const (
	Username = "admin"
	Password = "lab-bmc-secret"
)

// Firmware is the program that speaks IPMI.
type Firmware int

const (
	// Simulator is OpenIPMI's ipmi_sim, which shares no code with Picket. It
	// offers cipher suite 3 and IPMI 1.5.
	Simulator Firmware = iota
	// Embedded is go-ipmi's server, which needs nothing installed.
	Embedded
)

// Command is a power command that a BMC received.
type Command struct {
	On      bool
	Ignored bool      // the power was stuck on
	At      time.Time // for off, when the host was dead
}

// Login is an RMCP+ login that a BMC answered to its end.
type Login struct {
	Began, Ended time.Time
	Refused      bool // as is an offer of a cipher suite that it lacks
}

// BMC is the management controller of one host. It is a host of its own on the
// management network, so it works while its server is off.
type BMC struct {
	Host *lab.Host

	lab      *lab.Lab
	server   *lab.Host
	firmware Firmware
	relay    *relay
	stop     func() // the firmware

	mu       sync.Mutex
	stuck    bool
	commands []Command
}

// Attach gives server a BMC, and returns once that answers.
func Attach(ctx context.Context, l *lab.Lab, server *lab.Host, firmware Firmware) (*BMC, error) {
	host, err := l.AddHost(lab.HostSpec{Name: server.Name + "-bmc", Networks: []lab.Network{lab.Management}})
	if err != nil {
		return nil, err
	}
	b := &BMC{Host: host, lab: l, server: server, firmware: firmware, stop: func() {}}
	if b.relay, err = newRelay(host, netip.AddrPortFrom(b.Addr(), ipmiPort)); err != nil {
		return nil, err
	}
	l.Defer(func() {
		b.relay.close()
		b.stop()
	})
	return b, b.SetPassword(ctx, Password)
}

// Addr is where the BMC listens, on the standard port.
func (b *BMC) Addr() netip.Addr { return b.Host.Addr(lab.Management) }

// SetPassword restarts the firmware with another password, which ends its
// sessions. Calls must not overlap.
func (b *BMC) SetPassword(ctx context.Context, password string) error {
	b.stop()
	b.stop = func() {}
	var stop func()
	var err error
	if b.firmware == Embedded {
		stop, err = b.startEmbedded(ctx, password)
	} else {
		stop, err = b.startSimulator(password)
	}
	if err != nil {
		return fmt.Errorf("start the BMC of %s: %w", b.server.Name, err)
	}
	b.stop = stop
	return b.lab.Wait(ctx, b.relay.ping)
}

// SetReachable makes the BMC answer, or drop every packet.
func (b *BMC) SetReachable(reachable bool) { b.relay.dropping.Store(!reachable) }

// SetLoginTime makes each RMCP+ login take that much longer.
func (b *BMC) SetLoginTime(d time.Duration) { b.relay.loginTime.Store(int64(d)) }

// SetStuckOn makes the BMC accept the command to power off, and do nothing.
func (b *BMC) SetStuckOn(stuck bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stuck = stuck
}

// Commands returns the BMC's own record, oldest first.
func (b *BMC) Commands() []Command {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.commands)
}

// Logins returns the logins that began after since, oldest first.
func (b *BMC) Logins(since time.Time) []Login {
	b.relay.mu.Lock()
	defer b.relay.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.relay.logins), func(l Login) bool { return l.Began.Before(since) })
}

// PoweredOff returns when the BMC first cut the power after since.
func (b *BMC) PoweredOff(since time.Time) (time.Time, bool) {
	for _, c := range b.Commands() {
		if !c.On && !c.Ignored && c.At.After(since) {
			return c.At, true
		}
	}
	return time.Time{}, false
}

func (b *BMC) setPower(on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case on:
		b.server.PowerOn()
	case !b.stuck:
		b.server.PowerOff()
	}
	b.commands = append(b.commands, Command{On: on, Ignored: !on && b.stuck, At: time.Now()})
}
