package pgtest

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/lab"
)

// The account that clients log in with, to the database postgres.
const (
	User     = "app"
	Password = "lab-app-secret"
)

// Schema is what a superuser must run before any Client is used.
const Schema = `CREATE ROLE ` + User + ` LOGIN PASSWORD '` + Password + `';
	GRANT CREATE ON SCHEMA public TO ` + User + `;
	CREATE TABLE numbered (id bigint PRIMARY KEY);
	ALTER TABLE numbered OWNER TO ` + User

// Client reaches PostgreSQL from a lab host. It knows nothing of Picket.
type Client struct {
	From *lab.Host
	To   []netip.Addr // a virtual IP, or every node
}

// Connect makes one attempt at each address, and returns a session on the first
// server that takes writes.
func (c Client) Connect(ctx context.Context) (conn *pgconn.PgConn, err error) {
	for _, addr := range c.To {
		conn, failed := c.connect(ctx, addr, "target_session_attrs=read-write")
		if failed == nil {
			return conn, nil
		}
		err = errors.Join(err, failed)
	}
	return nil, err
}

func (c Client) connect(ctx context.Context, addr netip.Addr, options string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig("port=5432 dbname=postgres sslmode=disable user=" + User + " password=" + Password +
		" host=" + addr.String() + " " + options)
	if err != nil {
		return nil, err
	}
	config.DialFunc = c.dial
	return pgconn.ConnectConfig(ctx, config)
}

// dial gives up on a silent host at once, since the kernel would wait a second
// before it tried again. An open connection ends only by TCP's doing, so a slow
// commit is waited for and never cancelled.
func (c Client) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	const silenceMillis = 3000
	dialer := net.Dialer{
		Timeout:         25 * time.Millisecond,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second},
		Control: func(_, _ string, raw syscall.RawConn) (err error) {
			closed := raw.Control(func(fd uintptr) {
				err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, silenceMillis)
			})
			return errors.Join(closed, err)
		},
	}
	err = c.From.Do(func() (err error) {
		conn, err = dialer.DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Query runs one statement, and returns the first column of its rows.
func Query(ctx context.Context, conn *pgconn.PgConn, sql string) ([]string, error) {
	result := conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	column := make([]string, len(result.Rows))
	for i, row := range result.Rows {
		column[i] = string(row[0])
	}
	return column, result.Err
}

// Missing returns the acknowledged rows that the primary does not have.
func (c Client) Missing(ctx context.Context, acks []Ack) (missing []Ack, err error) {
	conn, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	ids, err := Query(ctx, conn, "SELECT id FROM numbered")
	if err != nil {
		return nil, err
	}
	found := make(map[string]bool, len(ids))
	for _, id := range ids {
		found[id] = true
	}
	for _, ack := range acks {
		if !found[strconv.FormatInt(ack.ID, 10)] {
			missing = append(missing, ack)
		}
	}
	return missing, nil
}

// keep calls use on a session, over and over with a pause between, until ctx
// ends. A session on which use fails is replaced.
func keep(ctx context.Context, pause time.Duration, connect func(context.Context) (*pgconn.PgConn, error), use func(*pgconn.PgConn) error) {
	const retryPause = 5 * time.Millisecond
	for ; ctx.Err() == nil; time.Sleep(max(pause, retryPause)) {
		if conn, err := connect(ctx); err == nil {
			for use(conn) == nil {
				time.Sleep(pause)
			}
			_ = conn.Close(ctx)
		}
	}
}
