//go:build linux

package token_test

import (
	"database/sql"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab/pgtest"
	"github.com/picket-ha/picket/quorum/token"
)

func TestFenceRowOnPostgreSQL(t *testing.T) {
	db, _ := pgtest.Start(t)
	_, err := db.Exec(token.Schema + "; CREATE TABLE writes (n serial, service text, token bigint)")
	must(t, err)
	insert := func(tx *sql.Tx, row token.Row, holder uint64) error {
		_, err := tx.Exec("INSERT INTO writes (service, token) VALUES ($1, $2)", row.Service, holder)
		return err
	}
	write := func(row token.Row, holder uint64) error {
		return row.Do(t.Context(), holder, func(tx *sql.Tx) error { return insert(tx, row, holder) })
	}
	written := func(row token.Row) (tokens string, ordered bool) {
		must(t, db.QueryRow(`SELECT coalesce(string_agg(token::text, ' ' ORDER BY n), ''),
			array_agg(token ORDER BY n) IS NOT DISTINCT FROM array_agg(token ORDER BY token)
			FROM writes WHERE service = $1`, row.Service).Scan(&tokens, &ordered))
		return tokens, ordered
	}

	t.Run("a claim shuts out smaller tokens of that service only", func(t *testing.T) {
		row := token.Row{DB: db, Service: "it's; --", MaxIdle: time.Minute}
		must(t, write(row, 4))
		must(t, row.Claim(t.Context(), 5))
		if err := write(row, 4); !errors.Is(err, token.ErrStale) {
			t.Errorf("stale write: %v", err)
		}
		must(t, write(row, 5))
		must(t, write(token.Row{DB: db, Service: "other"}, 1))
		if got, _ := written(row); got != "4 5" {
			t.Errorf("written: %s", got)
		}
	})

	t.Run("a failed write is rolled back", func(t *testing.T) {
		row, failure := token.Row{DB: db, Service: "failing"}, errors.New("failure")
		err := row.Do(t.Context(), 1, func(tx *sql.Tx) error { return errors.Join(insert(tx, row, 1), failure) })
		if got, _ := written(row); got != "" || !errors.Is(err, failure) {
			t.Errorf("written %q, error %v", got, err)
		}
	})

	t.Run("racing holders commit in token order", func(t *testing.T) {
		row := token.Row{DB: db, Service: "racing", MaxIdle: time.Minute}
		var holders sync.WaitGroup
		for holder := uint64(1); holder <= 6; holder++ {
			holders.Go(func() {
				for range 10 {
					if err := write(row, holder); err != nil && !errors.Is(err, token.ErrStale) {
						t.Error(err)
					}
				}
			})
		}
		holders.Wait()
		if got, ordered := written(row); !ordered || got == "" {
			t.Errorf("written: %s", got)
		}
	})

	t.Run("a holder frozen inside its transaction loses it", func(t *testing.T) {
		row := token.Row{DB: db, Service: "frozen", MaxIdle: time.Second}
		err := row.Do(t.Context(), 1, func(tx *sql.Tx) error {
			must(t, insert(tx, row, 1))
			must(t, write(token.Row{DB: db, Service: row.Service}, 2))
			return nil
		})
		if got, _ := written(row); got != "2" || err == nil {
			t.Errorf("written %q, error %v", got, err)
		}
	})
}
