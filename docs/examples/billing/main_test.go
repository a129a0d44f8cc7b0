package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/lab/pgtest"
	"github.com/picket-ha/picket/quorum/token"
)

func TestMain(m *testing.M) {
	if os.Getenv(token.Env) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestThawedSchedulerChargesTwiceOnlyWithoutTheGuard(t *testing.T) {
	db, connection := pgtest.Start(t)
	schema, err := os.ReadFile("schema.sql")
	if err != nil {
		t.Fatal(err)
	}
	const duplicates = "SELECT count(*) > count(DISTINCT job) FROM dispatches"
	holds := func(t *testing.T, query string) (answer bool) {
		t.Helper()
		if err := db.QueryRow(query).Scan(&answer); err != nil {
			t.Fatal(err)
		}
		return answer
	}
	await := func(t *testing.T, query string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !holds(t, query); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("never true: %s", query)
			}
		}
	}
	// freezeReplaceThaw returns the first instance and its log.
	freezeReplaceThaw := func(t *testing.T, flags ...string) (*exec.Cmd, *strings.Builder) {
		if _, err := db.Exec("DROP TABLE IF EXISTS dispatches, jobs, picket_fence;" + string(schema) +
			"INSERT INTO jobs (customer) SELECT 'customer ' || n FROM generate_series(1, 2000) n"); err != nil {
			t.Fatal(err)
		}
		start := func(granted string) (*exec.Cmd, *strings.Builder) {
			cmd, log := exec.CommandContext(t.Context(), os.Args[0], append(flags, "-database", connection, "-pace", "20ms")...), new(strings.Builder)
			cmd.Env, cmd.Stderr = []string{token.Env + "=" + granted}, log
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = cmd.Wait() })
			await(t, "SELECT count(*) >= 5 FROM dispatches WHERE token = "+granted)
			return cmd, log
		}
		first, log := start("1")
		_ = first.Process.Signal(syscall.SIGSTOP)
		start("2")
		_ = first.Process.Signal(syscall.SIGCONT)
		return first, log
	}

	t.Run("unguarded", func(t *testing.T) {
		freezeReplaceThaw(t, "-unguarded")
		await(t, duplicates)
	})
	t.Run("guarded", func(t *testing.T) {
		first, log := freezeReplaceThaw(t)
		defer time.AfterFunc(time.Minute, func() { _ = first.Process.Kill() }).Stop()
		if err := first.Wait(); err == nil || !strings.Contains(log.String(), "replaced: stale token") {
			t.Errorf("the thawed instance ended with %v:\n%s", err, log)
		}
		if holds(t, duplicates) {
			t.Error("a job was dispatched twice")
		}
		if !holds(t, "SELECT max(job) = count(*) FROM dispatches") {
			t.Error("a job was skipped")
		}
	})
}

func TestExampleConfigurationIsValid(t *testing.T) {
	if _, err := config.Load("picket.toml", catalog.Catalog{}); err != nil {
		t.Error(err)
	}
}
