// Billing is an example of a service protected by tokens alone. It reads the
// jobs that are due from PostgreSQL and dispatches them one by one. An instance
// that is paused and replaced wakes with a list that its successor has already
// worked through; the fence row keeps it from charging those customers again.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/picket-ha/picket/quorum/token"
)

func main() {
	database := flag.String("database", "", "PostgreSQL connection string; the PG* variables fill in the rest")
	pace := flag.Duration("pace", 100*time.Millisecond, "pause between jobs")
	unguarded := flag.Bool("unguarded", false, "ignore the token, to see what goes wrong without it")
	flag.Parse()

	granted, err := token.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	db, err := sql.Open("pgx", *database)
	if err != nil {
		log.Fatal(err)
	}
	s := scheduler{
		fence:   token.Row{DB: db, Service: "billing", MaxIdle: 2 * time.Second},
		token:   granted,
		node:    os.Getenv("PICKET_NODE"),
		pace:    *pace,
		guarded: !*unguarded,
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	for ctx.Err() == nil {
		// After any other error the list is read afresh, since a commit that was
		// not acknowledged may still have happened.
		if err := s.dispatchDue(ctx); errors.Is(err, token.ErrStale) {
			log.Fatalf("replaced: %v", err)
		} else if err != nil && ctx.Err() == nil {
			log.Print(err)
		}
		pause(ctx, time.Second)
	}
}

type scheduler struct {
	fence   token.Row
	token   uint64
	node    string
	pace    time.Duration
	guarded bool
}

func (s scheduler) dispatchDue(ctx context.Context) error {
	// Claim first: a list read earlier could include jobs that the previous
	// holder is still dispatching.
	if err := s.claim(ctx); err != nil {
		return err
	}
	jobs, err := s.due(ctx)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if err := s.dispatch(ctx, job); err != nil {
			return err
		}
		log.Printf("dispatched job %d with token %d", job, s.token)
		pause(ctx, s.pace)
	}
	return nil
}

func (s scheduler) claim(ctx context.Context) error {
	if !s.guarded {
		return nil
	}
	if _, err := s.fence.DB.ExecContext(ctx, token.Schema); err != nil {
		return err
	}
	return s.fence.Claim(ctx, s.token)
}

func (s scheduler) due(ctx context.Context) ([]int64, error) {
	rows, err := s.fence.DB.QueryContext(ctx, `SELECT id FROM jobs
		WHERE due <= now() AND NOT EXISTS (SELECT FROM dispatches WHERE job = id) ORDER BY due, id`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var jobs []int64
	for rows.Next() {
		var job int64
		if err := rows.Scan(&job); err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, rows.Err()
}

func (s scheduler) dispatch(ctx context.Context, job int64) error {
	const insert = "INSERT INTO dispatches (job, node, token) VALUES ($1, $2, $3)"
	if !s.guarded {
		_, err := s.fence.DB.ExecContext(ctx, insert, job, s.node, s.token)
		return err
	}
	return s.fence.Do(ctx, s.token, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, insert, job, s.node, s.token)
		return err
	})
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
