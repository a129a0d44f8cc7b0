package token

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strconv"
	"time"
)

// Schema creates the table that [Row] uses.
const Schema = `CREATE TABLE IF NOT EXISTS picket_fence (
	service text PRIMARY KEY,
	token   bigint NOT NULL
)`

// DefaultMaxIdle is used where [Row.MaxIdle] is not set.
const DefaultMaxIdle = 5 * time.Second

// The upsert locks the row until the transaction ends, whichever token wins.
const raise = `INSERT INTO picket_fence AS fence (service, token) VALUES ($1, $2)
ON CONFLICT (service) DO UPDATE SET token = GREATEST(fence.token, excluded.token)
RETURNING token, set_config('idle_in_transaction_session_timeout', $3, true)`

// Row guards one service's transactions with a row of the picket_fence table in
// PostgreSQL, through any database/sql driver.
type Row struct {
	DB      *sql.DB
	Service string
	// MaxIdle is how long a guarded transaction may wait between statements
	// before the server ends it. It bounds how long a holder that froze inside a
	// transaction keeps the row from its successor.
	MaxIdle time.Duration
}

// Claim shuts out every smaller token. A new holder calls it before it reads
// anything that it will act on.
func (r Row) Claim(ctx context.Context, token uint64) error {
	return r.Do(ctx, token, func(*sql.Tx) error { return nil })
}

// Do runs write in a transaction that holds the fence row, and commits unless
// write fails. If a larger token has committed, it returns [ErrStale] without
// calling write. Guarded transactions of one service run one at a time.
func (r Row) Do(ctx context.Context, token uint64, write func(*sql.Tx) error) error {
	if token == 0 {
		return errZero
	}
	if token > math.MaxInt64 {
		return fmt.Errorf("token %d does not fit the fence row's bigint", token)
	}
	maxIdle := r.MaxIdle
	if maxIdle <= 0 {
		maxIdle = DefaultMaxIdle
	}
	milliseconds := strconv.FormatInt(max(maxIdle.Milliseconds(), 1), 10)

	tx, err := r.DB.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("begin guarded transaction: %w", err)
	}
	defer tx.Rollback() //nolint:errcheck // it has nothing to undo after a commit
	var highest uint64
	if err := tx.QueryRowContext(ctx, raise, r.Service, int64(token), milliseconds).Scan(&highest, new(string)); err != nil {
		return fmt.Errorf("take fence row of %q: %w", r.Service, err)
	}
	if highest > token {
		return stale(token, highest)
	}
	if err := write(tx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("commit guarded transaction: %w", err)
	}
	return nil
}
