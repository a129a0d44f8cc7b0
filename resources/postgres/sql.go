package postgres

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/picket-ha/picket/resources/postgres/internal/wal"
)

// row holds a result's values as text. NULL is the empty string.
type row []string

func (r row) bool(i int) bool { return r[i] == "t" }

func (r row) int(i int) int {
	n, _ := strconv.Atoi(r[i])
	return n
}

func (r row) lsn(i int) wal.LSN {
	lsn, _ := wal.ParseLSN(r[i])
	return lsn
}

// currentTimeline is SQL for a primary's timeline. The control file names it
// only from the first checkpoint after a promotion.
const currentTimeline = `('x' || left(pg_walfile_name(pg_current_wal_flush_lsn()), 8))::bit(32)::int`

// systemID is SQL for the system identifier, unsigned as pg_controldata has it.
const systemID = `(SELECT mod(system_identifier + 18446744073709551616, 18446744073709551616) FROM pg_control_system())`

// session is a connection to a server.
type session struct{ *pgconn.PgConn }

func (o options) connect(ctx context.Context, host, user, password string, extra map[string]string) (session, error) {
	config, err := pgconn.ParseConfig(fmt.Sprintf("host=%s port=%d user=%s dbname=postgres sslmode=prefer target_session_attrs=any",
		quote(host), o.port, quote(user)))
	if err != nil {
		return session{}, err
	}
	config.Password = password
	// Whatever the user has made the default must not affect Picket's statements.
	config.RuntimeParams = map[string]string{
		"application_name": "picket", "search_path": "pg_catalog",
		"statement_timeout": "0", "idle_session_timeout": "0",
		"default_transaction_read_only": "off", "default_transaction_isolation": "read committed",
	}
	maps.Copy(config.RuntimeParams, extra)
	conn, err := pgconn.ConnectConfig(ctx, config)
	return session{conn}, err
}

func (o options) connectLocally(ctx context.Context) (session, error) {
	// Probes would flood the log, and one statement holds a password's hash.
	return o.connect(ctx, o.socketDir, o.user, "", map[string]string{
		"log_statement": "none", "log_min_duration_statement": "-1", "log_min_error_statement": "panic",
	})
}

func (s session) query(ctx context.Context, sql string, args ...string) ([]row, error) {
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = []byte(arg)
	}
	result := s.ExecParams(ctx, sql, values, nil, nil, nil).Read()
	rows := make([]row, len(result.Rows))
	for i, fields := range result.Rows {
		for _, field := range fields {
			rows[i] = append(rows[i], string(field))
		}
	}
	return rows, result.Err
}

// only returns the row of a query that always has exactly one.
func only(rows []row, err error) (row, error) {
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("the server answered with %d rows instead of one", len(rows))
	}
	return rows[0], nil
}

func (s session) close() {
	if s.PgConn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		_ = s.Close(ctx)
	}
}

// onLocal uses the connection that the driver keeps, which still works when
// clients have taken every other. One that has broken is replaced once.
func (d *driver) onLocal(ctx context.Context, use func(session) error) (err error) {
	if d.local.PgConn != nil && !d.local.IsClosed() {
		if err := use(d.local); err == nil || !d.local.IsClosed() || ctx.Err() != nil {
			return err
		}
	}
	if d.local, err = d.connectLocally(ctx); err != nil {
		return err
	}
	return use(d.local)
}

func (d *driver) query(ctx context.Context, sql string, args ...string) (rows []row, err error) {
	err = d.onLocal(ctx, func(s session) (err error) {
		rows, err = s.query(ctx, sql, args...)
		return err
	})
	return rows, err
}

// commitLocally runs statements in a transaction that waits for the disk and for
// no standby.
func (d *driver) commitLocally(ctx context.Context, statements string) error {
	return d.onLocal(ctx, func(s session) error {
		return s.Exec(ctx, "SET LOCAL synchronous_commit = local; "+statements).Close()
	})
}

// testWrite commits a WAL record that changes no table.
func (d *driver) testWrite(ctx context.Context) error {
	if err := d.commitLocally(ctx, "SELECT pg_logical_emit_message(true, 'picket', '')"); err != nil {
		return fmt.Errorf("commit a test write: %w", err)
	}
	return nil
}
