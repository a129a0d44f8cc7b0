package ocf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/picket-ha/picket/resources"
)

// exitCode is an agent's exit status.
type exitCode int

const (
	noExit           exitCode = -1 // it timed out, was killed or could not be run
	success          exitCode = 0
	badArguments     exitCode = 2
	notInstalled     exitCode = 5
	notConfigured    exitCode = 6
	notRunning       exitCode = 7
	runningPromoted  exitCode = 8
	failedPromoted   exitCode = 9
	cannotExecute    exitCode = 126 // from a shell, as when an interpreter is missing
	commandNotFound  exitCode = 127
	degraded         exitCode = 190
	degradedPromoted exitCode = 191
)

var meanings = map[exitCode]string{
	success: "running", 1: "failed", badArguments: "bad arguments", 3: "not implemented", 4: "no permission",
	notInstalled: "not installed", notConfigured: "misconfigured", notRunning: "not running",
	runningPromoted: "promoted", failedPromoted: "failed while promoted",
	cannotExecute: "cannot execute", commandNotFound: "command not found",
	degraded: "degraded", degradedPromoted: "promoted but degraded",
}

func (c exitCode) String() string {
	if meaning, ok := meanings[c]; ok {
		return fmt.Sprintf("exit %d (%s)", int(c), meaning)
	}
	return fmt.Sprintf("exit %d", int(c))
}

// refusal says that the agent cannot work on this host with these parameters.
func (c exitCode) refusal() bool {
	return slices.Contains([]exitCode{badArguments, notInstalled, notConfigured, cannotExecute, commandNotFound}, c)
}

// state reads the exit status of a monitor.
func (c exitCode) state(promotable bool) resources.State {
	switch running := c == success || c == degraded; {
	case c == notRunning:
		return resources.Stopped
	case running && promotable:
		return resources.Standby
	case running, promotable && (c == runningPromoted || c == degradedPromoted):
		return resources.Active
	}
	return resources.Unknown
}

// present says that a monitor saw the resource, in any role or condition.
func (c exitCode) present() bool {
	return c == failedPromoted || c.state(true) == resources.Standby || c.state(true) == resources.Active
}

const reasonPrefix = "ocf-exit-reason:"

// exitReason picks the agent's last stated reason, or else its last line.
func exitReason(stderr string) string {
	stderr = strings.TrimSpace(stderr)
	reason := stderr[strings.LastIndexByte(stderr, '\n')+1:]
	for line := range strings.Lines(stderr) {
		if stated, ok := strings.CutPrefix(line, reasonPrefix); ok {
			reason = stated
		}
	}
	return fmt.Sprintf("%.300s", strings.TrimSpace(reason))
}
