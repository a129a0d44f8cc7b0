//go:build bench

package bench

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

const (
	patientTolerance = 6 * time.Second
	hastyTolerance   = 100 * time.Millisecond
)

// outages are the jobs for a crash and a partition.
func outages(schedule func(string, int, trial) job, count int, name string, start contender) []job {
	return []job{
		schedule(name+"-crash", count, failover(start, byCrash)),
		schedule(name+"-partition", count, failover(start, byPartition)),
	}
}

func TestDefaults(t *testing.T) {
	inTurn(t, outages(allAtOnce, manyRuns(), "picket", picket(defaultTolerance))...)
	inTurn(t,
		allAtOnce("picket-slow-login-crash", manyRuns(), failover(picketWithSlowLogin, byCrash)),
		allAtOnce("picket-far-crash", moreRuns(), failover(picketFarAndSlow, byCrash)))
	sideBySide(t, outages(allAtOnce, *runs, "picket-6s", picket(patientTolerance))...)
}

// TestLongWaits holds all that is decided by timers of seconds, or counted in
// processor time, and so is not disturbed by idle neighbours.
func TestLongWaits(t *testing.T) {
	usual := picketLadder(defaultTolerance)
	sideBySide(t, append(outages(allAtOnce, moreRuns(), "pacemaker", pacemaker(defaultPacemaker)),
		allAtOnce("patroni-crash", *runs, patroniCrash),
		freezes("pacemaker", pacemaker(defaultPacemaker), ladder{[]float64{3, 6, 8, 12, 20}, 6 * time.Second}),
		freezes("patroni", patroni, ladder{[]float64{10, 18, 22, 30}, 4 * time.Second}),
		freezes("picket", picket(defaultTolerance), usual),
		freezes("picket-slow-login", picketWithSlowLogin, usual),
		freezes("picket-far", picketFarAndSlow, usual),
		freezes("picket-postgres", picketWithDatabase, usual),
		freezes("picket-6s", picket(patientTolerance), picketLadder(patientTolerance)),
		footprint("pacemaker", pacemaker(defaultPacemaker)),
		footprint("picket", picketWithProcess))...)
}

func TestTuned(t *testing.T) {
	inTurn(t, outages(repeated, *runs, "picket-500ms", picket(tunedTolerance))...)
	inTurn(t,
		repeated("pacemaker-tuned-crash", moreRuns(), failover(pacemaker(tunedPacemaker), byCrash)),
		oneByOne("pacemaker-tuned-partition", failover(pacemaker(tunedPacemaker), byPartition)))
	sideBySide(t,
		freezes("picket-500ms", picket(tunedTolerance), picketLadder(tunedTolerance)),
		freezes("pacemaker-tuned", pacemaker(tunedPacemaker), ladder{[]float64{0.2, 0.5, 0.8, 1.5, 3}, 2 * time.Second}))
}

func TestHasty(t *testing.T) {
	const advert = 100 * time.Millisecond
	inTurn(t, outages(repeated, moreRuns(), "picket-100ms", picket(hastyTolerance))...)
	inTurn(t, outages(allAtOnce, moreRuns(), "keepalived", keepalived(advert))...)
	sideBySide(t,
		freezes("picket-100ms", picket(hastyTolerance), picketLadder(hastyTolerance)),
		freezes("keepalived", keepalived(advert), ladder{[]float64{0.1, 0.2, 0.25, 0.3, 0.5}, time.Second}))
}

// patroniCrash is the time from the crash to the first write that commits.
func patroniCrash(t *testing.T) (time.Duration, []phase) {
	w := contender(patroni).ready(t).watch(t)
	ctx := patiently(t)
	config, err := pgx.ParseConfig(fmt.Sprintf("host=%s user=postgres sslmode=disable connect_timeout=1", w.address))
	labtest.Must(t, err)
	config.DialFunc = dialFrom(w.Client)
	execute := func(statement string) error {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		_, err = conn.Exec(ctx, statement)
		return err
	}
	labtest.Must(t, execute("CREATE TABLE writes ()"))
	crashed := time.Now()
	w.active.Crash()
	moved := w.handover(t).After.At
	labtest.Must(t, w.Lab.Wait(ctx, func() error { return execute("INSERT INTO writes DEFAULT VALUES") }))
	written := time.Now()
	return written.Sub(crashed), phasesFrom(crashed, milestone{"address", moved}, milestone{"write", written})
}

// dialFrom returns a function that connects from the host to an IP address.
func dialFrom(h *lab.Host) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = h.Do(func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
}

func TestMove(t *testing.T) {
	moves := func(name string, start contender, move func(*testing.T, *cluster.Node) error) job {
		return job{name, func(t *testing.T) {
			s := start.ready(t)
			repeat(t, moreRuns(), func(t *testing.T) (time.Duration, []phase) {
				w := s.watch(t)
				to := s.Nodes[0]
				if to == w.active {
					to = s.Nodes[1]
				}
				labtest.Must(t, move(t, to))
				gap := w.handover(t)
				labtest.Must(t, s.Lab.OneHolder(s.address))
				return gap.Duration(), nil
			})
		}}
	}
	inTurn(t,
		moves("picket-move", picket(defaultTolerance), func(t *testing.T, to *cluster.Node) error {
			_, err := to.Picket(patiently(t), "move", "web", to.Name)
			return err
		}),
		moves("pacemaker-move", pacemaker(tunedPacemaker), func(t *testing.T, to *cluster.Node) error {
			return tunedPacemaker.Move(patiently(t), to)
		}))
}

func TestColdStart(t *testing.T) {
	// From the start of the first daemon, with no state on any disk, to the first answer.
	coldStart := func(t *testing.T, c *cluster.Cluster, enable func() error) (time.Duration, []phase) {
		probe, err := c.Client.Probe(floating.Addr(), time.Millisecond)
		labtest.Must(t, err)
		began := time.Now()
		labtest.Must(t, enable())
		_, err = probe.Await(patiently(t))
		labtest.Must(t, err)
		return probe.Since(began)[0].At.Sub(began), nil
	}
	inTurn(t,
		oneByOne("picket-start", func(t *testing.T) (time.Duration, []phase) {
			c := newPicket(t, cluster.Options{})
			labtest.Must(t, c.Install(patiently(t)))
			return coldStart(t, c, c.Enable)
		}),
		oneByOne("pacemaker-start", func(t *testing.T) (time.Duration, []phase) {
			c := newPeer(t)
			labtest.Must(t, tunedPacemaker.Install(c))
			return coldStart(t, c, func() error { return tunedPacemaker.Launch(c) })
		}))
}
