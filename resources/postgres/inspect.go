package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/resources"
	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

const (
	standbySignal = "standby.signal"
	lostAndFound  = "lost+found"
	stateShutDown = "shut down"
)

// control is what pg_controldata says.
type control struct {
	lineage     string
	state       string
	checkpoint  wal.Position
	minRecovery wal.Position // how far replay must come before the data is consistent
	wal         wal.Dir
}

func parseControl(output string) (control, error) {
	fields := map[string]string{}
	for line := range strings.Lines(output) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	if warning, damaged := fields["WARNING"]; damaged {
		return control{}, errors.New(warning)
	}
	var errs []error
	number := func(name string) uint32 {
		n, err := strconv.ParseUint(fields[name], 10, 32)
		errs = append(errs, err)
		return uint32(n)
	}
	lsn := func(name string) wal.LSN {
		lsn, err := wal.ParseLSN(fields[name])
		errs = append(errs, err)
		return lsn
	}
	c := control{
		lineage:     fields["Database system identifier"],
		state:       fields["Database cluster state"],
		checkpoint:  wal.Position{Timeline: number("Latest checkpoint's TimeLineID"), LSN: lsn("Latest checkpoint location")},
		minRecovery: wal.Position{Timeline: number("Min recovery ending loc's timeline"), LSN: lsn("Minimum recovery ending location")},
		wal:         wal.Dir{SegmentSize: wal.LSN(number("Bytes per WAL segment")), PageSize: wal.LSN(number("WAL block size"))},
	}
	if c.lineage == "" || c.wal.PageSize < 1024 || c.wal.SegmentSize < c.wal.PageSize {
		errs = append(errs, errors.New("it states no system identifier or WAL sizes"))
	}
	return c, errors.Join(errs...)
}

func (d *driver) readControl(ctx context.Context) (control, error) {
	dir, err := d.findPrograms(d.dataMajor())
	if err != nil {
		return control{}, err
	}
	output, err := d.run(ctx, dir, "pg_controldata", nil, "-D", d.dataDir)
	if err != nil {
		return control{}, err
	}
	c, err := parseControl(output)
	if err != nil {
		return control{}, fmt.Errorf("the control file of %s cannot be used: %w", d.dataDir, err)
	}
	c.wal.Path = d.path("pg_wal")
	return c, nil
}

// holding is what the data directory holds.
type holding struct {
	control
	empty      bool
	rebuilding bool // a rewind or a clone was begun and not finished
	wasActive  bool
	consistent bool
	end        wal.Position
}

func (h holding) replica() resources.Replica {
	r := resources.Replica{
		Empty: h.empty, WasActive: h.wasActive, Promotable: h.consistent,
		Lineage: h.lineage, Epoch: uint64(h.end.Timeline), Offset: uint64(h.end.LSN),
	}
	switch {
	case h.rebuilding:
		r.Detail = "a rewind or a clone is unfinished; it needs a running primary"
	case h.empty:
		r.Detail = "no data yet"
	case !h.consistent:
		r.Detail = "not consistent yet; it needs more WAL from a primary"
	}
	return r
}

// isEmpty says whether there is no database yet. It refuses other files, unless
// they are what an interrupted clone left.
func (d *driver) isEmpty() (bool, error) {
	entries, err := os.ReadDir(d.dataDir)
	if err != nil || exists(d.path("global")) {
		return err != nil, ignoreMissing(err)
	}
	for _, entry := range entries {
		if entry.Name() != lostAndFound && !exists(d.path(stageName)) {
			return false, fmt.Errorf("%s holds %q but no PostgreSQL database; empty it, or choose another data_dir", d.dataDir, entry.Name())
		}
	}
	return true, nil
}

// stoppedCopy saves reading the WAL of a stopped server again. Every start
// rewrites the control file.
type stoppedCopy struct {
	controlWritten time.Time
	holding
}

// examine reads the data directory, whatever state the server is in.
func (d *driver) examine(ctx context.Context) (holding, error) {
	if exists(d.markerPath()) {
		return holding{rebuilding: true}, nil
	}
	if empty, err := d.isEmpty(); empty || err != nil {
		return holding{empty: err == nil}, err
	}
	info, err := os.Stat(d.path("global", "pg_control"))
	if err != nil {
		return holding{}, err
	}
	server, running := d.findPostmaster()
	if !running {
		if err := d.checkTablespaces(); err != nil {
			return holding{}, err
		}
		if info.ModTime().Equal(d.stopped.controlWritten) {
			return d.stopped.holding, nil
		}
	}
	d.stopped = stoppedCopy{}
	var h holding
	if h.control, err = d.readControl(ctx); err != nil {
		return holding{}, err
	}
	var replayed wal.LSN
	if running && server.ours && server.accepts() {
		if r, err := d.askBriefly(ctx, "SELECT pg_last_wal_replay_lsn() WHERE pg_is_in_recovery()"); err == nil {
			replayed = r.lsn(0)
		}
	}
	if err := d.owner.do(func() (err error) { h.end, err = h.wal.End(ctx, h.checkpoint, replayed); return err }); err != nil {
		return holding{}, fmt.Errorf("read the WAL: %w", err)
	}
	// A fresh clone has its source's control file.
	unstarted := exists(d.path("backup_label"))
	h.wasActive = !unstarted && slices.Contains([]string{"in production", "in crash recovery", "shutting down", stateShutDown}, h.state)
	h.consistent = replayed != 0 || !unstarted && h.end.LSN >= h.minRecovery.LSN && h.end.LSN > h.checkpoint.LSN
	if !running {
		d.stopped = stoppedCopy{info.ModTime(), h}
	}
	return h, nil
}

// askBriefly runs a one-row query for a caller that can do without the answer.
func (d *driver) askBriefly(ctx context.Context, sql string) (row, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return only(d.query(ctx, sql))
}

// liveness is what a running server says of itself.
type liveness struct {
	primary          bool
	streaming        bool
	sender, conninfo string
	replica          resources.Replica
}

// askServer is the cheap way to inspect a primary or a streaming standby. It
// returns the zero value if the server cannot answer.
func (d *driver) askServer(ctx context.Context) liveness {
	if server, running := d.findPostmaster(); !running || !server.ours || !server.accepts() {
		return liveness{}
	}
	r, err := d.askBriefly(ctx, `SELECT NOT recovering, status = 'streaming', sender_host, current_setting('primary_conninfo'), `+systemID+`,
			CASE WHEN recovering THEN received_tli ELSE `+currentTimeline+` END,
			CASE WHEN recovering THEN greatest(flushed_lsn, pg_last_wal_replay_lsn()) ELSE pg_current_wal_flush_lsn() END
		FROM pg_is_in_recovery() recovering LEFT JOIN pg_stat_wal_receiver ON true`)
	if err != nil {
		return liveness{}
	}
	return liveness{r.bool(0), r.bool(1), r[2], r[3], resources.Replica{
		WasActive: r.bool(0), Following: r.bool(1), Promotable: true,
		Lineage: r[4], Epoch: uint64(r.int(5)), Offset: uint64(r.lsn(6)),
	}}
}

// Inspect says what this node holds, and changes nothing.
func (d *driver) Inspect(ctx context.Context) (resources.Replica, error) {
	if err := d.prepare(); err != nil {
		return resources.Replica{}, err
	}
	live := d.askServer(ctx)
	replica := live.replica
	if !live.primary && !live.streaming {
		h, err := d.examine(ctx)
		if err != nil {
			return resources.Replica{}, err
		}
		replica = h.replica()
	}
	if foreign := d.checkLineage(replica.Lineage, d.lineage); foreign != nil {
		replica.Promotable, replica.Detail = false, foreign.Error()
	}
	return replica, nil
}

// checkLineage refuses data that is not the service's.
func (d *driver) checkLineage(found, recorded string) error {
	if found == "" || recorded == "" || found == recorded {
		return nil
	}
	return fmt.Errorf("%s holds another database: its system identifier is %s and the service's is %s; move it away, and this node will be cloned",
		d.dataDir, found, recorded)
}
