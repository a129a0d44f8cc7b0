package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/picket-ha/picket/internal/proc"
)

const (
	// quitPatience is how long processes get between SIGQUIT and SIGKILL.
	quitPatience = 250 * time.Millisecond
	// killPatience is how long a killed process may take to go.
	killPatience = 10 * time.Second
)

// Stop shuts the server down: cleanly, with the standbys receiving all of its
// WAL, unless it is urgent or the server has failed its probe.
func (d *driver) Stop(ctx context.Context, urgent bool) error {
	d.local.close()
	d.forgetServer()
	if !urgent && !d.broken {
		d.shutDown(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	// Every backend is told directly, since the postmaster may be dead or hung.
	processes, err := d.serverProcesses()
	if err != nil {
		return err
	}
	// The postmaster goes first, or it would take the others' exits for a crash.
	slices.SortStableFunc(processes, func(a, b proc.Info) int { return cmp.Compare(a.Start, b.Start) })
	signalAll(processes, syscall.SIGQUIT)
	signalAll(processes, syscall.SIGCONT)
	grace, endGrace := context.WithTimeout(ctx, quitPatience)
	defer endGrace()
	for _, p := range processes {
		_ = p.Wait(grace)
	}
	// A process that has begun to exit can no longer be recognised afresh.
	_, err = proc.KillAll(ctx, func(all []proc.Info) []proc.Info {
		known := slices.DeleteFunc(slices.Clone(all), func(p proc.Info) bool {
			return !slices.ContainsFunc(processes, func(q proc.Info) bool { return p.ID == q.ID })
		})
		return append(known, d.pickServer(all)...)
	})
	if err = errors.Join(err, proc.KillRecorded(ctx, d.host.RunDir)); err != nil {
		return fmt.Errorf("stop PostgreSQL in %s: %w", d.dataDir, err)
	}
	d.broken = false
	return nil
}

// signalAll ignores failures: what survives is killed, and that is checked.
func signalAll(processes []proc.Info, sig syscall.Signal) {
	for _, p := range processes {
		_ = p.Signal(sig)
	}
}

// shutDown asks for a fast shutdown, and waits while that is worth it.
func (d *driver) shutDown(ctx context.Context) {
	server, running := d.findPostmaster()
	if !running || server.Signal(syscall.SIGINT) != nil {
		return
	}
	processes, _ := d.serverProcesses()
	signalAll(processes, syscall.SIGCONT)
	limit := time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline) * 3 / 4
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// Once the last checkpoint is written, only a silent standby or a failing
	// archive can hold the server up. They get one more period.
	for written := false; ctx.Err() == nil; {
		period, endPeriod := context.WithTimeout(ctx, d.host.Tolerance())
		err := server.Wait(period)
		endPeriod()
		if err == nil || written {
			return
		}
		c, err := d.readControl(ctx)
		written = err == nil && c.state == stateShutDown
	}
}
