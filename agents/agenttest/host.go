// Package agenttest is the conformance suite that every fence device passes.
// A device's test supplies a fake that speaks its protocol on behalf of a Host;
// the suite makes the Host misbehave and judges what the agent concludes.
package agenttest

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/picket-ha/picket/agents"
)

// Password is the secret that fakes expect. The suite fails if it shows in any text.
const Password = "marker-7f3a9c"

// PasswordFile writes Password to a file that lasts as long as the test.
func PasswordFile(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(path, []byte(Password+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Fault is how a fake must treat the request that it has just received.
type Fault int

// The faults. Under any but Healthy, the fake leaves the power alone.
const (
	Healthy   Fault = iota // answer from Host.Read, and pass commands to Host.Set
	Garbage                // answer with bytes that are not valid in the protocol
	Silent                 // never answer
	Rejecting              // refuse the credentials as the real device would
)

// Host is the machine behind a fake device, and is safe for concurrent use.
// Set its exported fields before the first request.
type Host struct {
	// Lag is how many readings still show the old power after a command.
	Lag int
	// Stuck accepts commands and does nothing.
	Stuck bool
	// Transitional shows Changing in place of On after a power-off, during Lag or when Stuck.
	Transitional bool
	// After is the fault that sets in once a command has been accepted.
	After Fault

	mu       sync.Mutex
	fault    Fault
	off      bool
	goal     agents.Power // Unknown while no command is pending
	lagLeft  int
	commands int
}

// Fault says how to treat a request. A fake asks once for each.
func (h *Host) Fault() Fault {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fault
}

// SetFault changes how the fake treats requests from now on.
func (h *Host) SetFault(fault Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault = fault
}

// Read answers one status request with On, Off or Changing. A protocol with no
// word for Changing shows it as on.
func (h *Host) Read() agents.Power {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.advance()
	h.lagLeft--
	switch {
	case h.goal == agents.Off && h.Transitional:
		return agents.Changing
	case h.off:
		return agents.Off
	}
	return agents.On
}

// Set takes a command for On or Off.
func (h *Host) Set(to agents.Power) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commands++
	h.fault, h.goal, h.lagLeft = h.After, to, h.Lag
	h.advance()
}

func (h *Host) advance() {
	if h.goal != agents.Unknown && !h.Stuck && h.lagLeft <= 0 {
		h.off, h.goal = h.goal == agents.Off, agents.Unknown
	}
}

// IsOff is the truth, whatever a reading says.
func (h *Host) IsOff() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.off
}

// Commands counts the calls of Set.
func (h *Host) Commands() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.commands
}
