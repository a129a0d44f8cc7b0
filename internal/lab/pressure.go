package lab

import (
	"context"
	"fmt"
	"strconv"
	"syscall"
	"time"
)

// BurnCPU runs that many busy loops on the host until stop, or its death.
func (h *Host) BurnCPU(loops int) (stop func()) { return h.hog(loops, "while :; do :; done") }

// ChurnMemory has the host take, write and give back that many MiB over and
// over until stop, or its death.
func (h *Host) ChurnMemory(mebibytes int) (stop func()) {
	return h.hog(1, fmt.Sprintf("while dd if=/dev/zero of=/dev/null bs=%dM count=1 status=none; do :; done", mebibytes))
}

func (h *Host) hog(copies int, script string) (stop func()) {
	var hogs []*Process
	for range copies {
		if p, err := h.Start(Program{Argv: []string{"sh", "-c", script}}); err == nil { // or the host is down
			hogs = append(hogs, p)
		}
	}
	return func() {
		for _, p := range hogs {
			p.Signal(syscall.SIGKILL)
		}
	}
}

// Pause is Freeze, a wait and Thaw, timed inside the host, in real time if
// this user may, so that a busy machine adds little. It returns a time that
// the pause did not exceed.
func (h *Host) Pause(ctx context.Context, d time.Duration) (time.Duration, error) {
	// In the host's PID namespace, -1 is every process of the host but init and the caller.
	const script = `chrt --fifo --pid 1 $$
from=${EPOCHREALTIME/./}; kill -STOP -1; sleep "$1"; kill -CONT -1; printf %dus $((${EPOCHREALTIME/./} - from))`
	h.note(fmt.Sprintf("paused for %v", d))
	out, err := h.Run(ctx, "bash", "-c", script, "pause", strconv.FormatFloat(d.Seconds(), 'f', 3, 64))
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(out)
}
