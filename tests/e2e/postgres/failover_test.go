package postgres

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/pgtest"
)

func TestMultiHostStringFollowsThePrimaryWithoutAnAddress(t *testing.T) {
	r := newRig(t, 2)
	r.db.Address = netip.Prefix{}
	r.start()
	uri := fmt.Sprintf("postgresql://%s@%s,%s/postgres?target_session_attrs=read-write&connect_timeout=2",
		pgtest.User, r.A.Addr(lab.LAN), r.B.Addr(lab.LAN))
	expectPsqlOn := func(n *cluster.Node) {
		t.Helper()
		r.awaitText(func(ctx context.Context) (string, error) {
			return r.Client.Output(ctx, lab.Program{
				Argv: []string{"psql", "-XAt", uri, "-c", "SELECT inet_server_addr(), pg_is_in_recovery()"},
				Env:  []string{"PGPASSWORD=" + pgtest.Password},
			})
		}, n.Addr(lab.LAN).String()+"|f")
	}
	expectPsqlOn(r.A)
	r.A.Crash()
	expectPsqlOn(r.B)
	r.expectIntactOn(r.B)
	expectPsqlOn(r.B) // past a, which now answers as a standby
	r.Picket(r.A, "move", "db", "a")
	expectPsqlOn(r.A)
	r.expectIntactOn(r.A)
}

func TestPrimaryWithoutALeaseEndsItsConnections(t *testing.T) {
	r := newRig(t, 2)
	r.db.Address = netip.Prefix{} // losing it would end the connections anyway
	r.start()
	idle, busy := r.session(), r.session()
	_, err := pgtest.Query(r.Ctx(), idle, "BEGIN READ ONLY")
	r.Must(err)

	// Clients still reach a, and nobody can cut its power.
	r.A.BMC.SetReachable(false)
	r.Lab.Split([]*lab.Host{r.A.Host}, []*lab.Host{r.B.Host, r.Witness})
	ctx := r.Ctx()
	if _, err := pgtest.Query(ctx, busy, "SELECT pg_sleep(3600)"); err == nil || ctx.Err() != nil {
		t.Fatalf("a running query was not ended: %v", err)
	}
	r.Must(r.Lab.Wait(ctx, func() error {
		if _, err := pgtest.Query(ctx, idle, "SELECT count(*) FROM numbered"); err == nil {
			return fmt.Errorf("an open transaction on %s still reads", r.A.Name)
		}
		return nil
	}))
	if _, err := pgtest.SQL(ctx, r.A, "SELECT 1"); err == nil {
		t.Error("a takes new connections")
	}
	if r.sql(r.B, "SELECT pg_is_in_recovery()") != "t" {
		t.Error("b was promoted with no fence")
	}

	r.A.BMC.SetReachable(true)
	r.awaitWrite()
	r.Lab.Heal()
	r.expectIntactOn(r.B)
}

func TestDaemonRestartsKeepThePostmasterAndItsConnections(t *testing.T) {
	r := newRig(t, 2).start()
	session, failures := r.session(), len(r.writers.Failures())
	postmasters := func() string { return r.postmaster(r.A) + " " + r.postmaster(r.B) }
	before := postmasters()
	for _, h := range r.Members() {
		daemon := cluster.Daemon
		if h == r.Witness {
			daemon = cluster.WitnessDaemon
		}
		r.Must(h.Restart(daemon))
		r.OutlastTolerance()
		r.expectIntactOn(r.A)
		h.Process(daemon).Signal(syscall.SIGHUP)
		r.OutlastTolerance()
		r.expectIntactOn(r.A)
	}
	if after := postmasters(); after != before {
		t.Errorf("the postmasters were %s, and are %s", before, after)
	}
	if _, err := pgtest.Query(r.Ctx(), session, "SELECT 1"); err != nil {
		t.Errorf("an idle connection was lost: %v", err)
	}
	if failed := r.writers.Failures()[failures:]; len(failed) > 0 {
		t.Errorf("writes failed: %v", failed)
	}
	r.ExpectNotFenced(r.Nodes...)
}

// strandStandby leaves b running and a off, with writes that only a has.
func (r *rig) strandStandby() {
	r.Helper()
	r.B.PowerOff()
	r.awaitAlone(r.A)
	r.A.PowerOff()
	r.Witness.PowerOff()
	r.Witness.PowerOn()
	r.B.PowerOn()
	r.expectStandbyRefused()
}

// expectStandbyRefused checks that b is not promoted for a that stays off, and
// that Picket says which node is needed.
func (r *rig) expectStandbyRefused() {
	r.Helper()
	r.awaitSays(r.B, "why db", "bring a back", "picket promote db b --accept-data-loss")
	r.OutlastTolerance()
	r.awaitTrue(r.B, "pg_is_in_recovery()")
}

func TestStaleStandbyWaitsForTheNodeWithNewerData(t *testing.T) {
	r := newRig(t, 2)
	r.A.Settings = `after_fence = "off"`
	r.start().strandStandby()
	if _, err := r.B.Picket(r.Ctx(), "move", "db", "b"); err == nil {
		t.Error("move accepted a stale copy")
	}
	out, err := r.B.Picket(r.Ctx(), "promote", "--yes", "db", "b")
	if err == nil || !strings.Contains(out, "will be lost") {
		t.Errorf("promote without --accept-data-loss: %v\n%s", err, out)
	}
	r.A.PowerOn()
	r.expectIntactOn(r.A)
}
