package awsip

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/internal/clock"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

func TestMain(m *testing.M) {
	ec2test.Isolate()
	m.Run()
}

// vpc holds one secondary private address.
type vpc struct {
	mu           sync.Mutex
	owner, shown string // the interface that has it, and the one that descriptions name
	lag, lagLeft int    // how many descriptions miss a move
	refusal      string // error code for moves
	refusals     int
	silent       bool
	requests     int
}

func (v *vpc) with(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change()
}

func (v *vpc) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	action := r.FormValue("Action")
	var silent bool
	v.with(func() { v.requests++; silent = v.silent })
	if silent {
		<-r.Context().Done()
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case action == "DescribeNetworkInterfaces":
		if v.lagLeft--; v.lagLeft < 0 {
			v.shown = v.owner
		}
		addresses := ""
		if v.shown == r.FormValue("NetworkInterfaceId.1") {
			addresses = "<item><privateIpAddress>10.0.1.100</privateIpAddress></item>"
		}
		ec2test.Reply(w, r, fmt.Sprintf("<networkInterfaceSet><item><privateIpAddressesSet>%s</privateIpAddressesSet></item></networkInterfaceSet>", addresses))
	case v.refusals > 0:
		v.refusals--
		ec2test.Refuse(w, http.StatusBadRequest, v.refusal)
	case r.FormValue("AllowReassignment") != "true":
		ec2test.Refuse(w, http.StatusBadRequest, "InvalidParameterValue")
	default:
		v.owner, v.lagLeft = r.FormValue("NetworkInterfaceId"), v.lag
		ec2test.Reply(w, r, "")
	}
}

func (v *vpc) wantOwner(t *testing.T, eni string) {
	t.Helper()
	v.with(func() {
		if v.owner != eni {
			t.Errorf("%q has the address, want %q", v.owner, eni)
		}
	})
}

func parse(raw map[string]string) (param.Values, []param.Problem) {
	all := map[string]string{"mode": "private", "address": "10.0.1.100", "region": ec2test.Region, "interfaces": "a=eni-a,b=eni-b"}
	maps.Copy(all, raw)
	v, problems := param.CheckText(Kind.Params, all)
	_, more := Kind.Check(v)
	return v, append(problems, more...)
}

func values(t *testing.T, raw map[string]string) param.Values {
	v, problems := parse(raw)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return v
}

func serve(t *testing.T, v *vpc) param.Values {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := ec2test.Serve(l, v)
	t.Cleanup(server.Close)
	return values(t, map[string]string{"endpoint": server.URL})
}

func host(t *testing.T, node string) resources.Host {
	return resources.Host{Node: node, RunDir: t.TempDir(),
		LeaseUntil: func() clock.Instant { return clock.Never }, Note: func(text string) { t.Log(text) }}
}

func newDriver(h resources.Host, v param.Values) *driver {
	d := Kind.New(h, v).(*driver)
	d.pause = time.Millisecond
	return d
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func start(t *testing.T, d *driver, token uint64) error {
	return d.Start(within(t, Kind.Timing.Start), resources.Grant{Token: token})
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %q", err, text)
	}
}

func wantState(ctx context.Context, t *testing.T, d *driver, want resources.State) {
	t.Helper()
	if state, err := d.Probe(ctx); state != want || (err != nil) != (want == resources.Unknown) {
		t.Fatalf("the probe found %v, %v; want %v", state, err, want)
	}
}

func TestNodeThatDoesNotHoldItNeverAsksAWS(t *testing.T) {
	cloud := &vpc{owner: "eni-a"} // as after a reboot, before another node has taken over
	d := newDriver(host(t, "a"), serve(t, cloud))
	wantState(t.Context(), t, d, resources.Stopped)
	wantError(t, d.Stop(t.Context(), true), "")
	cloud.with(func() {
		if cloud.requests > 0 {
			t.Errorf("%d requests were made", cloud.requests)
		}
	})
}

func TestStartOutlastsThrottlingAndWaitsForTheReadBack(t *testing.T) {
	cloud := &vpc{owner: "eni-b", lag: 3, refusal: "RequestLimitExceeded", refusals: 4}
	wantError(t, start(t, newDriver(host(t, "a"), serve(t, cloud)), 1), "")
	cloud.with(func() {
		if cloud.shown != "eni-a" {
			t.Error("the start ended before the move could be seen")
		}
	})
}

func TestStaleDescriptionDoesNotPreventTheMove(t *testing.T) {
	cloud := &vpc{owner: "eni-b", shown: "eni-a", lagLeft: 2}
	wantError(t, start(t, newDriver(host(t, "a"), serve(t, cloud)), 1), "")
	cloud.wantOwner(t, "eni-a")
}

func TestMoveThatNeverShowsFailsTheStart(t *testing.T) {
	d := newDriver(host(t, "a"), serve(t, &vpc{lag: 1000}))
	if d.Start(within(t, 300*time.Millisecond), resources.Grant{Token: 1}) == nil {
		t.Fatal("the start succeeded")
	}
	wantState(t.Context(), t, d, resources.Stopped)
}

func TestRefusalEndsTheStart(t *testing.T) {
	cloud := &vpc{refusal: "UnauthorizedOperation", refusals: 1}
	wantError(t, start(t, newDriver(host(t, "a"), serve(t, cloud)), 1), "UnauthorizedOperation")
}

func TestNodeWithoutAnInterfaceIsNamed(t *testing.T) {
	wantError(t, start(t, newDriver(host(t, "c"), serve(t, &vpc{})), 1), "interfaces does not name c")
}

func TestOutageDisturbsNothingButATakeover(t *testing.T) {
	cloud, h := &vpc{}, host(t, "a")
	var notes int
	h.Note = func(string) { notes++ }
	v := serve(t, cloud)
	d := newDriver(h, v)
	wantError(t, start(t, d, 1), "")
	cloud.with(func() { cloud.silent = true })

	const short = 200 * time.Millisecond
	wantState(within(t, short), t, d, resources.Active)
	wantState(within(t, short), t, d, resources.Active)
	if notes != 1 {
		t.Errorf("the outage was noted %d times, want once", notes)
	}
	wantState(within(t, short), t, newDriver(h, v), resources.Active) // a restarted daemon
	if problems := Kind.CheckHost(within(t, short), v); len(problems) > 0 {
		t.Errorf("the host check found %v", problems)
	}

	wantError(t, d.Stop(t.Context(), false), "")
	wantState(t.Context(), t, d, resources.Stopped)
	wantError(t, start(t, d, 1), "") // a restart in place
	wantError(t, d.Stop(t.Context(), false), "")
	if d.Start(within(t, short), resources.Grant{Token: 2}) == nil {
		t.Error("a new grant started unverified")
	}
}

func TestAddressTakenAwayIsRepairedOnlyUnderLease(t *testing.T) {
	cloud, h := &vpc{}, host(t, "a")
	lease := clock.Never
	h.LeaseUntil = func() clock.Instant { return lease }
	d := newDriver(h, serve(t, cloud))
	wantError(t, start(t, d, 1), "")

	cloud.with(func() { cloud.shown, cloud.lagLeft = "eni-b", 2 })
	wantState(t.Context(), t, d, resources.Active)
	cloud.with(func() { cloud.owner = "eni-b" })
	wantState(t.Context(), t, d, resources.Unknown)

	lease = clock.Now()
	wantError(t, d.Repair(t.Context(), resources.Grant{Token: 1}), "lease has ended")
	cloud.wantOwner(t, "eni-b")
	lease = clock.Never
	wantError(t, start(t, d, 1), "")
	cloud.wantOwner(t, "eni-a")
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		key string
		raw map[string]string
	}{
		{"address", map[string]string{"address": "10.0.1.100/24"}},
		{"route_tables", map[string]string{"mode": "route"}},
		{"route_tables", map[string]string{"route_tables": "rtb-1"}},
		{"route_tables", map[string]string{"mode": "route", "route_tables": "main"}},
		{"interfaces", map[string]string{"interfaces": "a=eth0"}},
		{"interfaces", map[string]string{"interfaces": "a=eni-1,b=eni-1"}},
	} {
		if _, problems := parse(c.raw); len(problems) != 1 || problems[0].Key != c.key {
			t.Errorf("%v gives %v, want one problem with %s", c.raw, problems, c.key)
		}
	}
}
