// Package agents cuts a host's power and proves that it is off. A Device only
// reads and sets power; what counts as proof is decided here, once.
package agents

import (
	"context"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// Power is what a device says of its host. The zero value proves nothing.
type Power int

// The power states. Only Off confirms a fence.
const (
	Unknown Power = iota
	On
	Off
	Changing // powering on or off, stopping, pending
)

// Reading is one fresh, authenticated answer from a device.
type Reading struct {
	Power Power
	Raw   string // the device's own word for the state, for the operator
}

// Identity tells one machine from another. Empty fields are unknown.
type Identity struct {
	SystemUUID string
	InstanceID string
}

// Device is an open session with whatever controls one host's power. Calls are
// made one at a time, and each returns soon after its context ends.
type Device interface {
	// Read asks the device anew. It never answers from a cache.
	Read(ctx context.Context) (Reading, error)
	// Set asks for a hard power-off or a power-on. Success means only that the
	// request was accepted.
	Set(ctx context.Context, to Power) error
	// Close logs out. It is safe after any error.
	Close(ctx context.Context) error
}

// Identifier is a Device that can say which machine it controls.
type Identifier interface {
	Identify(ctx context.Context) (Identity, error)
}

// Preflighter is a Device that can tell, without touching the power, whether a
// power-off would be allowed.
type Preflighter interface {
	Preflight(ctx context.Context) error
}

// Interrupter is a Device that can send its machine a non-maskable interrupt,
// for a crash dump. That is no fence.
type Interrupter interface {
	Interrupt(ctx context.Context) error
}

// Outlet is one thing that a device with several can switch.
type Outlet struct {
	ID, Alias string
	Power     Power
}

// Lister is a Device that controls several machines and can list them.
type Lister interface {
	List(ctx context.Context) ([]Outlet, error)
}

// Agent describes one kind of device.
type Agent struct {
	Name    string // as written in the configuration: "ipmi"
	Summary string
	Params  []param.Spec // ClusterLabs names; those common to all agents are added here
	// PowerTimeout, if set, replaces DefaultPowerTimeout. Poll is the shortest
	// pause between two readings.
	PowerTimeout, Poll time.Duration
	// Check finds what Params cannot express. It does no I/O and may be nil.
	Check func(param.Values) []param.Problem
	// Open logs in. Secrets are already in the values, and ctx bounds only the login.
	Open func(ctx context.Context, v param.Values) (Device, error)
	// NeedsAcceptance says that a reading of Off counts only after Set succeeded.
	// Without it, a host that refuses the command because it is already off is
	// confirmed by the reading alone.
	NeedsAcceptance bool
	// OwnWords says that errors never quote the device, so secrets need no masking
	// in them. Masking would give away a password that is also the user's name.
	OwnWords bool
	// Timing replaces the common parameters of an agent that passes them on to
	// another program. It is nil for all others.
	Timing func(param.Values) Timing
}
