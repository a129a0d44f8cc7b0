package fencing

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestFrozenNetworkPowersNobodyOff(t *testing.T) { freezeNetwork(t, 3*time.Second) }

// freezeNetwork stops all traffic for a while, that to the BMCs included.
func freezeNetwork(t *testing.T, length time.Duration) {
	r := newRig(t, cluster.Options{})
	r.start()
	// The holder goes last, so that no majority ever misses it.
	for _, h := range []*lab.Host{r.Witness, r.B.Host, r.A.Host} {
		r.Lab.Isolate(h, lab.LAN, lab.Management)
	}
	time.Sleep(length)

	// With nobody to ask, b has the last holder from its own disk.
	r.B.PowerOff()
	r.B.PowerOn()
	r.AwaitStatus(r.B, func(s cluster.Status) bool { return !s.Quorate && s.Services["web"].Node == "a" })
	r.Lab.Heal()
	r.AwaitHealthy()
	r.OutlastTolerance()
	r.ExpectNotFenced(r.Nodes...)
}

func TestFenceOrderLapsesWithTheMajority(t *testing.T) {
	r := newRig(t, cluster.Options{})
	r.A.Fence += "login_timeout = 1\n"
	r.start()

	r.A.BMC.SetReachable(false)
	r.Lab.Isolate(r.A.Host)
	r.AwaitEvent(r.B, "fence-failed", "a", "")
	r.Lab.Isolate(r.Witness)
	r.AwaitStatus(r.B, func(s cluster.Status) bool { return !s.Quorate })
	r.OutlastTolerance()
	r.A.BMC.SetReachable(true)
	r.OutlastTolerance()
	r.ExpectNotFenced(r.Nodes...)
	r.ExpectNoTakeover()

	// With the majority back, a may still be fenced before it has rejoined.
	r.Lab.Heal()
	r.AwaitHealthy()
	r.ExpectNotFenced(r.B)
}

func TestBootsBehindAPartitionDisturbNothing(t *testing.T) { bootBehindPartition(t, 2) }

// bootBehindPartition boots the fenced node again and again, with its daemon
// enabled and the survivor's BMC within its reach.
func bootBehindPartition(t *testing.T, boots int) {
	r := newRig(t, cluster.Options{})
	r.start()
	r.Lab.Split([]*lab.Host{r.A.Host}, []*lab.Host{r.B.Host, r.Witness})
	moved := r.expectTakeoverAfter(r.A.BMC)
	r.AwaitEvent(r.B, "powered-on", "a", "")
	for range boots {
		r.AwaitStatus(r.A, func(s cluster.Status) bool { return !s.Quorate })
		r.OutlastTolerance()
		r.A.PowerOff()
		r.A.PowerOn()
	}
	r.expectRecovery()
	r.ExpectSteadySince(moved)
	r.ExpectNotFenced(r.B)
	if holds, commands := r.Lab.Holds(r.VIP), r.A.BMC.Commands(); len(holds) != 2 || len(commands) != 2 {
		t.Errorf("want one move and one power cycle; got %v and %+v", holds, commands)
	}
}

func TestNodeThatReconnectsDuringItsFenceIsGivenNothing(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.A.Host)
	r.A.Fence = r.redfish(redfishBMC(power, ""))
	r.start()

	power.linger(agents.Changing)
	r.Lab.Isolate(r.A.Host)
	r.await("the command", power.commanded)
	r.Lab.Heal()
	r.OutlastTolerance()
	r.OutlastTolerance()
	r.AwaitSaying("wait; this passes by itself", r.B, "move", "web", "a")
	holds := r.Lab.Holds(r.VIP)
	if slices.ContainsFunc(holds[1:], func(h lab.Hold) bool { return h.Host == r.A.Host }) {
		t.Errorf("a got the address again while its power was about to go: %v", holds)
	}

	power.finish()
	r.AwaitAnswer(r.B.Host)
	r.expectRecovery()
	r.ExpectNotFenced(r.B)
}

func TestLateFenceResultLeavesTheNextBootAlone(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.A.Host)
	service := redfishBMC(power, "")
	readOff, deliver := make(chan struct{}), make(chan struct{})
	noteReadOff, letThrough := sync.OnceFunc(func() { close(readOff) }), sync.OnceFunc(func() { close(deliver) })
	r.A.Fence = r.redfish(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		off, answer := power.read() == agents.Off, httptest.NewRecorder()
		if service.ServeHTTP(answer, request); off {
			noteReadOff()
			<-deliver
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w) // the client may have gone
	})) + "shell_timeout = 60\npower_timeout = 60\n"
	defer letThrough()
	r.start()

	r.A.Crash()
	select {
	case <-readOff:
	case <-r.Ctx().Done():
		t.Fatal("a was never read to be off")
	}
	power.switchByHand(agents.On)
	r.AwaitStatus(r.B, func(s cluster.Status) bool {
		return s.Members["a"].State == "up" && s.Services["web"].State == "running"
	})
	serving := r.AwaitAnswer()
	daemon := r.A.Process(cluster.Daemon)

	letThrough()
	r.OutlastTolerance()
	r.AwaitHealthy()
	r.ExpectSteadySince(serving)
	if got := power.received(); len(got) != 1 || r.A.Process(cluster.Daemon) != daemon {
		t.Errorf("the new boot was disturbed; the device was told %v", got)
	}
}
