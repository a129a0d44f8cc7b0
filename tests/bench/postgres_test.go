//go:build bench

package bench

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
	"github.com/picket-ha/picket/internal/lab/pgtest"
)

// postgresAllowance is what a failover may take beyond the tolerance, and a
// switchover in all.
const postgresAllowance = 500 * time.Millisecond

func TestPostgres(t *testing.T) {
	t.Run("crash", func(t *testing.T) { measure(t, defaultTolerance+postgresAllowance, postgresCrash) })
	t.Run("switchover", func(t *testing.T) { measure(t, postgresAllowance, postgresSwitchover) })
}

func picketPostgres(t *testing.T) *pgtest.Cluster {
	// On a real disk, because syncs are on the path of a promotion.
	c := pgtest.NewCluster(t, lab.Options{Dir: t.TempDir()}, cluster.Options{})
	c.Create(t)
	return c
}

// postgresCrash is the time from the last write that a crashed primary
// acknowledged to the first on its standby.
func postgresCrash(t *testing.T) (time.Duration, []phase) {
	c := picketPostgres(t)
	before, after := c.App().Outage(t, func() {
		time.Sleep(time.Second + rand.N(defaultTolerance)) // to land anywhere between two heartbeats
		c.Nodes[0].Crash()
	})
	_, up := addressMove(t, c)
	off, fenced := c.Nodes[0].BMC.PoweredOff(before.At)
	if !fenced || !off.Before(up) {
		t.Fatalf("the address moved at %v, before the power was off: %+v", up, c.Nodes[0].BMC.Commands())
	}
	return after.At.Sub(before.At), []phase{
		{"silence to power off", off.Sub(before.At)},
		{"power off to address up", up.Sub(off)},
		{"address up to commit", after.At.Sub(up)},
	}
}

// postgresSwitchover is the longest pause in writes during `picket move`, with
// pgbench running flat out until the old primary ends its sessions.
func postgresSwitchover(t *testing.T) (time.Duration, []phase) {
	c := picketPostgres(t)
	pgbench := func(args ...string) lab.Program {
		return lab.Program{
			Argv: slices.Concat([]string{"pgbench", "-h", c.Address.Addr().String(), "-U", pgtest.User}, args, []string{"postgres"}),
			Env:  []string{"PGPASSWORD=" + pgtest.Password},
		}
	}
	_, err := c.Client.Output(labtest.Context(t), pgbench("--initialize", "--scale=4"))
	labtest.Must(t, err)
	_, err = c.Client.Start(pgbench("--client=4", "--time=60"))
	labtest.Must(t, err)
	time.Sleep(3 * time.Second) // to dirty the buffers
	c.AwaitRedundant(t)
	if done, err := pgtest.SQL(labtest.Context(t), c.Nodes[0], "SELECT count(*) > 0 FROM pgbench_history"); done != "t" {
		t.Fatalf("pgbench has committed nothing: %v", err)
	}
	before, after := c.App().Outage(t, func() {
		_, err := c.Nodes[0].Picket(labtest.Context(t), "move", "db", "b")
		labtest.Must(t, err)
	})
	down, up := addressMove(t, c)
	return after.At.Sub(before.At), []phase{
		{"address down to up", up.Sub(down)},
		{"address up to commit", after.At.Sub(up)},
	}
}

// addressMove returns when the address left the first node, and reached the second.
func addressMove(t *testing.T, c *pgtest.Cluster) (down, up time.Time) {
	labtest.Must(t, c.Lab.OneHolder(c.Address.Addr()))
	holds := c.Lab.Holds(c.Address.Addr())
	if len(holds) != 2 || holds[1].Host != c.Nodes[1].Host {
		t.Fatalf("the address did not move just once: %v", holds)
	}
	return holds[0].Until, holds[1].From
}
