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
	for _, h := range []*lab.Host{r.Witness, r.b.Host, r.a.Host} {
		r.Lab.Isolate(h, lab.LAN, lab.Management)
	}
	time.Sleep(length)

	// With nobody to ask, b has the last holder from its own disk.
	r.b.PowerOff()
	r.b.PowerOn()
	r.awaitStatus(func(s cluster.Status) bool { return !s.Quorate && s.Services["web"].Node == "a" })
	r.Lab.Heal()
	r.awaitHealthy()
	r.outlastTolerance()
	r.expectUntouched(r.Nodes...)
}

func TestFenceOrderLapsesWithTheMajority(t *testing.T) {
	r := newRig(t, cluster.Options{})
	r.a.Fence += "login_timeout = 1\n"
	r.start()

	r.a.BMC.SetReachable(false)
	r.Lab.Isolate(r.a.Host)
	r.awaitEvent("fence-failed")
	r.Lab.Isolate(r.Witness)
	r.awaitStatus(func(s cluster.Status) bool { return !s.Quorate })
	r.outlastTolerance()
	r.a.BMC.SetReachable(true)
	r.outlastTolerance()
	r.expectUntouched(r.Nodes...)
	r.expectNoTakeover()

	// With the majority back, a may still be fenced before it has rejoined.
	r.Lab.Heal()
	r.awaitHealthy()
	r.expectUntouched(r.b)
}

func TestBootsBehindAPartitionDisturbNothing(t *testing.T) { bootBehindPartition(t, 2) }

// bootBehindPartition boots the fenced node again and again, with its daemon
// enabled and the survivor's BMC within its reach.
func bootBehindPartition(t *testing.T, boots int) {
	r := newRig(t, cluster.Options{})
	r.start()
	r.Lab.Split([]*lab.Host{r.a.Host}, []*lab.Host{r.b.Host, r.Witness})
	moved := r.expectTakeoverAfter(r.a.BMC)
	r.awaitEvent("powered-on")
	for range boots {
		_, err := r.Await(r.ctx(), r.a, func(s cluster.Status) bool { return !s.Quorate })
		r.must(err)
		r.outlastTolerance()
		r.a.PowerOff()
		r.a.PowerOn()
	}
	r.expectRecovery()
	r.expectSteadySince(moved)
	r.expectUntouched(r.b)
	if holds, commands := r.Lab.Holds(r.vip), r.a.BMC.Commands(); len(holds) != 2 || len(commands) != 2 {
		t.Errorf("want one move and one power cycle; got %v and %+v", holds, commands)
	}
}

func TestNodeThatReconnectsDuringItsFenceIsGivenNothing(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.a.Host)
	r.a.Fence = r.redfish(redfishBMC(power, ""))
	r.start()

	power.linger(agents.Changing)
	r.Lab.Isolate(r.a.Host)
	r.await("the command", power.commanded)
	r.Lab.Heal()
	r.outlastTolerance()
	r.outlastTolerance()
	holds := r.Lab.Holds(r.vip)
	if slices.ContainsFunc(holds[1:], func(h lab.Hold) bool { return h.Host == r.a.Host }) {
		t.Errorf("a got the address again while its power was about to go: %v", holds)
	}

	power.finish()
	r.awaitAnswer(r.b)
	r.expectRecovery()
	r.expectUntouched(r.b)
}

func TestLateFenceResultLeavesTheNextBootAlone(t *testing.T) {
	r := newRig(t, cluster.Options{})
	power := cordOf(r.a.Host)
	service := redfishBMC(power, "")
	readOff, deliver := make(chan struct{}), make(chan struct{})
	noteReadOff, letThrough := sync.OnceFunc(func() { close(readOff) }), sync.OnceFunc(func() { close(deliver) })
	r.a.Fence = r.redfish(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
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

	r.a.Crash()
	select {
	case <-readOff:
	case <-r.ctx().Done():
		t.Fatal("a was never read to be off")
	}
	power.switchByHand(agents.On)
	r.awaitStatus(func(s cluster.Status) bool {
		return s.Members["a"].State == "up" && s.Services["web"].State == "running"
	})
	serving, err := r.probe.Await(r.ctx())
	r.must(err)
	daemon := r.a.Process(cluster.Daemon)

	letThrough()
	r.outlastTolerance()
	r.awaitHealthy()
	r.expectSteadySince(serving)
	if got := power.received(); len(got) != 1 || r.a.Process(cluster.Daemon) != daemon {
		t.Errorf("the new boot was disturbed; the device was told %v", got)
	}
}
