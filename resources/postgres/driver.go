package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

// driver controls one data directory. All that it remembers can be found out
// again, so a new daemon takes over a running server as it is.
type driver struct {
	options
	host resources.Host

	owner    owner
	names    map[string][]string // peers' host names, resolved
	lineage  string              // the latest on record that a call has named
	logStart int64               // where the latest launch began to log
	broken   bool                // the latest probe failed
	diskTest chan error          // the answer of a disk test that is still out
	stopped  stoppedCopy

	// The rest concerns the running server.
	local        session
	layout       layout
	standbys     tracker
	attachedTo   string // the node that a standby was last told to follow
	rolePassword string
	reloadDue    bool
	nextUpkeep   clock.Instant
	lastTrouble  string
}

var (
	_ resources.Replicated   = (*driver)(nil)
	_ resources.Synchronizer = (*driver)(nil)
	_ resources.Watcher      = (*driver)(nil)
	_ resources.Preparer     = (*driver)(nil)
)

func (d *driver) forgetServer() {
	d.local, d.layout, d.standbys = session{}, layout{}, tracker{}
	d.attachedTo, d.rolePassword, d.reloadDue, d.nextUpkeep = "", "", false, 0
	clear(d.names)
}

// prepare does what New may not, because it can fail.
func (d *driver) prepare() error {
	if d.owner.Name != "" {
		return nil
	}
	account, err := proc.LookupAccount(d.user)
	if err != nil {
		return fmt.Errorf("find the user that runs PostgreSQL: %w", err)
	}
	d.owner, d.names = owner{account}, map[string][]string{}
	return nil
}

// addresses returns a node's addresses, one per link.
func (d *driver) addresses(node string) []string {
	for _, peer := range d.host.Peers() {
		if peer.Name == node {
			return peer.Addresses
		}
	}
	return nil
}

// reconfigure gives a running server a role's configuration.
func (d *driver) reconfigure(ctx context.Context, server postmaster, r role) error {
	changed, err := d.configure(ctx, r)
	if d.reloadDue = d.reloadDue || changed || err != nil; err != nil || !d.reloadDue {
		return err
	}
	d.reloadDue = false
	return server.Signal(syscall.SIGHUP)
}

// Probe has a primary accept a connection, commit a write and flush a file. It
// waits out a slow server, or one that is recovering from a backend's crash.
func (d *driver) Probe(ctx context.Context) (resources.State, error) {
	state, err := d.probe(ctx)
	if !errors.Is(ctx.Err(), context.Canceled) {
		d.broken = err != nil && !errors.Is(err, errNotOurs)
	}
	if err != nil {
		return resources.Unknown, err
	}
	return state, nil
}

var errNotOurs = errors.New("PostgreSQL was started by something other than Picket; disable the distribution's unit for this data directory")

func (d *driver) probe(ctx context.Context) (resources.State, error) {
	server, running := d.findPostmaster()
	if !running {
		left, err := d.serverProcesses()
		if err == nil && len(left) > 0 {
			err = fmt.Errorf("the postmaster is gone, and %d of its processes remain", len(left))
		}
		return resources.Stopped, err
	}
	if !server.ours {
		return resources.Unknown, errNotOurs
	}
	if err := d.prepare(); err != nil {
		return resources.Unknown, err
	}
	if exists(d.path(standbySignal)) && !d.meantAsPrimary() {
		return resources.Standby, d.testPostmaster(ctx)
	}
	var refusal error
	err := d.await(ctx, server.ID, func(server postmaster) (bool, error) {
		if refusal = d.testPrimary(ctx, server); isTransient(refusal) && server.status != "stopping" {
			return false, nil
		}
		return true, refusal
	})
	if err != nil {
		if !errors.Is(err, refusal) {
			err = errors.Join(err, refusal)
		}
		return resources.Unknown, err
	}
	return resources.Active, d.testDisk(ctx)
}

// misconfigured is the error of a server that answers, but whose settings will not do.
type misconfigured string

func (m misconfigured) Error() string { return string(m) }

// isTransient says whether an error may pass while the postmaster lives: a lost
// connection, a full house, or recovery from the crash of a backend.
func isTransient(err error) bool {
	const tooManyConnections, operatorIntervention = "53300", "57"
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code == tooManyConnections || answer.Code[:min(2, len(answer.Code))] == operatorIntervention
	}
	_, lasting := errors.AsType[misconfigured](err)
	return err != nil && !lasting
}

func (d *driver) testPrimary(ctx context.Context, server postmaster) error {
	if server.status == "stopping" {
		return errors.New("PostgreSQL is shutting down")
	}
	if err := d.testPostmaster(ctx); err != nil {
		return err
	}
	return d.testWrite(ctx)
}

// testPostmaster checks that new connections are answered: backends go on
// working under a postmaster that hangs. Asking for TLS costs no login.
func (d *driver) testPostmaster(ctx context.Context) error {
	if server, _ := d.findPostmaster(); server.status == "" {
		return nil // it has no socket yet
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", d.socketPath())
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
		_, err = conn.Write([]byte("\x00\x00\x00\x08\x04\xd2\x16\x2f")) // SSLRequest
	}
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil {
		return fmt.Errorf("the postmaster does not answer: %w", err)
	}
	return nil
}

// testDisk flushes a file in the data directory, which need not share a volume
// with the WAL. A write to a dead disk cannot be called off, so at most one is out.
func (d *driver) testDisk(ctx context.Context) error {
	if d.diskTest == nil {
		answer, owner, path := make(chan error, 1), d.owner, d.path(tempPrefix+"probe")
		d.diskTest = answer
		go func() {
			answer <- owner.do(func() error {
				file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_DSYNC, 0o600)
				if err != nil {
					return err
				}
				_, err = file.WriteString("probe\n")
				return errors.Join(err, file.Close())
			})
		}()
	}
	select {
	case err := <-d.diskTest:
		d.diskTest = nil
		return err
	case <-ctx.Done():
		return fmt.Errorf("the disk of %s does not answer: %w", d.dataDir, ctx.Err())
	}
}

// upkeep runs chores, at most every few seconds. Their failure is no reason to
// give up a working server, so it is only logged.
func (d *driver) upkeep(ctx context.Context, chores ...func(context.Context) error) {
	const interval, limit = 2 * time.Second, 5 * time.Second
	if clock.Now() < d.nextUpkeep {
		return
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := errors.Join(d.rotateLog(), d.claimLostAndFound())
	for _, chore := range chores {
		err = errors.Join(err, chore(limited))
	}
	d.nextUpkeep = clock.Now().Add(interval)
	if err == nil {
		d.lastTrouble = ""
	} else if ctx.Err() == nil && err.Error() != d.lastTrouble {
		d.lastTrouble = err.Error()
		d.host.Log.Warn("PostgreSQL upkeep failed", "error", err)
	}
}
