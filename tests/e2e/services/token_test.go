package services

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/pgtest"
	"github.com/picket-ha/picket/internal/lab/repo"
)

func TestWatchShowsTheTokenThatTheProcessGets(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.start()
	stream, err := request(r.Ctx(), r.B.Host, "unix", api.DefaultSocket, "/v1/watch")
	r.Must(err)
	defer stream.Body.Close()
	lines := json.NewDecoder(stream.Body)
	watchUntilOn := func(n *cluster.Node) uint64 {
		t.Helper()
		for {
			var s cluster.Status
			r.Must(lines.Decode(&s))
			if web := s.Services["web"]; web.Node == n.Name && web.State == "running" {
				if answer := r.AwaitAnswer(n.Host); answer.Token != web.Token {
					t.Errorf("the API shows token %d, and the process has %d", web.Token, answer.Token)
				}
				return web.Token
			}
		}
	}
	before := watchUntilOn(r.A)
	r.A.Crash()
	if after := watchUntilOn(r.B); after <= before {
		t.Errorf("the token went from %d to %d", before, after)
	}
}

func TestThawedSchedulerChargesTwiceOnlyWithoutTheGuard(t *testing.T) {
	t.Run("guarded", func(t *testing.T) { freezeScheduler(t, true) })
	t.Run("unguarded", func(t *testing.T) { freezeScheduler(t, false) })
}

// freezeScheduler runs the service of the billing example on three hosts that
// have no fence device, and freezes its holder until it has been replaced.
func freezeScheduler(t *testing.T, guarded bool) {
	const example = "docs/examples/billing"
	r := newRig(t, lab.Options{Programs: labtest.Build(t, "../"+example)}, threeNodes)
	for _, n := range r.Nodes {
		n.Fence = ""
	}
	db, connection := pgtest.Start(t)
	_, err := db.Exec(repo.Read(t, example, "schema.sql") + "INSERT INTO jobs (customer) SELECT 'customer ' || n FROM generate_series(1, 10000) n")
	r.Must(err)
	ask := func(query string) (answer string, err error) {
		err = db.QueryRow(query).Scan(&answer)
		return answer, err
	}
	await := func(query string) {
		t.Helper()
		r.awaitExactly(query, "true", func() (string, error) { return ask(query) })
	}
	const duplicates = "SELECT count(*) > count(DISTINCT job) FROM dispatches"

	file := repo.Read(t, example, "picket.toml")
	r.Services = file[strings.Index(file, "[service."):strings.Index(file, "command =")] +
		fmt.Sprintf(`command = ["billing", "-database", %q, "-pace=20ms", "-unguarded=%t"]`, connection, !guarded)
	r.start()
	await("SELECT count(*) >= 5 FROM dispatches")
	name, err := ask("SELECT node FROM dispatches")
	r.Must(err)
	old := r.Node(name)
	scheduler := r.sh(old.Host, "pgrep -x billing")
	r.sh(old.Host, "kill -STOP "+scheduler)
	old.Process(cluster.Daemon).Signal(syscall.SIGSTOP)
	await("SELECT count(*) >= 5 FROM dispatches WHERE node <> '" + name + "'")

	// Its daemon stays frozen, so nothing but the token is in the scheduler's way.
	r.sh(old.Host, "kill -CONT "+scheduler)
	if guarded {
		r.awaitOutput(old.Host, "grep -c 'replaced: stale token' "+cluster.StateDir+"/resources/scheduler/process/output.log", "1")
	} else {
		await(duplicates)
	}
	old.Process(cluster.Daemon).Signal(syscall.SIGCONT)
	r.AwaitHealthy()
	r.awaitOutput(old.Host, "pgrep -x billing", "")
	if twice, err := ask(duplicates); guarded && twice != "false" {
		t.Errorf("a job was dispatched twice: %s, %v", twice, err)
	}
	await("SELECT max(job) = count(DISTINCT job) FROM dispatches")
	r.ExpectNotFenced(r.Nodes...)
}
