package services

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestServiceRestartsInPlaceThenMovesAndTheFailureExpires(t *testing.T) {
	const expiry = 4 * time.Second
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.Services = cluster.EchoService("web", address, fmt.Sprintf("prefer = [\"a\"]\nrestarts = 1\nfailure_expiry = %q", expiry))
	r.start()
	crashTwice := func(n *cluster.Node) (first lab.Answer, failed time.Time) {
		first = r.AwaitAnswer(n.Host)
		r.killEcho(n)
		r.AwaitEvent(n, "note", n.Name, "restarting in place (1 of 1)")
		if again := r.AwaitAnswer(n.Host); again.Started == first.Started || again.Token != first.Token {
			t.Errorf("%+v was restarted in place as %+v", first.Server, again.Server)
		}
		failed = time.Now()
		r.killEcho(n)
		r.AwaitEvent(n, "failed", n.Name, "SIGKILL")
		return first, failed
	}
	onA, failedOnA := crashTwice(r.A)
	r.AwaitAnswer(r.B.Host)
	r.AwaitHealthy() // only once a could take it again
	if waited := time.Since(failedOnA); waited < expiry {
		t.Errorf("the failure on a was forgotten after %v", waited)
	}

	onB, _ := crashTwice(r.B)
	back := r.AwaitAnswer(r.A.Host)
	if onA.Token >= onB.Token || onB.Token >= back.Token {
		t.Errorf("the tokens were %d, %d, %d", onA.Token, onB.Token, back.Token)
	}
	r.ExpectNotFenced(r.Nodes...)
}

func TestUnprovenStopIsFencedBeforeAnyStartElsewhere(t *testing.T) {
	for name, mishap := range map[string]string{"fails": "exit 1", "hangs": "sleep 600"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lab.Options{}, cluster.Options{Disks: []string{agentDir}})
			r.installJournal()
			r.Services = journalService("web", `prefer = ["a"]`) + `stop_timeout = "2s"`
			r.start()
			r.sh(r.A.Host, "echo "+mishap+" >/run/mishap")
			r.run(r.B.Host, cluster.Command, "move", "web", "b", "--yes")

			r.awaitRunning("web", r.B)
			r.expectFencedBefore(r.A, "b started it", r.journaled(r.B, "start", "web"))
			r.AwaitEvent(r.B, "expelled", "a", "stop failed")
			r.AwaitHealthy()
		})
	}
}

func TestFailoverLimitHoldsAlertsAndIsCleared(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{})
	alerts := r.sharedFile("")
	r.B.Settings = `after_fence = "off"`
	r.Services = cluster.EchoService("web", address, "prefer = [\"a\"]\nmax_failovers = 1") +
		fmt.Sprintf("[[alert]]\ncommand = [\"sh\", \"-c\", \"cat >>$0\", %q]\n", alerts)
	r.start()
	r.A.Crash()
	r.AwaitAnswer(r.B.Host)
	r.AwaitEvent(r.B, "powered-on", "a", "")
	if r.AwaitStatus(r.B, func(s cluster.Status) bool { return s.Members["a"].State == "up" }).Survives {
		t.Error("at the limit, the status says that a failure would be survived")
	}

	r.B.Crash()
	r.Wait(func() error {
		if text, _ := os.ReadFile(alerts); !strings.Contains(string(text), "picket clear web") {
			return fmt.Errorf("no alert says how to release it:\n%s", text)
		}
		return nil
	})
	r.awaitService(r.A, "web", func(s cluster.Service) bool { return s.State == "blocked" })
	if holds := r.Lab.Holds(r.VIP); len(holds) != 2 {
		t.Fatalf("it moved beyond its limit: %v", holds)
	}
	r.Picket(r.A, "clear", "web")
	r.AwaitAnswer(r.A.Host)
}

func TestQuorumLossStopsOneServiceAndKeepsTheOther(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{Disks: []string{agentDir}})
	r.installJournal()
	r.Services = cluster.EchoService("kept", address, "prefer = [\"a\"]\non_quorum_loss = \"keep\"") +
		journalService("plain", `nodes = ["a"]`)
	r.start()
	first := r.AwaitAnswer(r.A.Host)

	r.Lab.Split([]*lab.Host{r.A.Host}, []*lab.Host{r.B.Host, r.Witness})
	r.Lab.Cut(r.B.Host, r.Witness)
	r.awaitOutput(r.A.Host, "ls /run/plain.up", "")
	time.Sleep(3 * time.Second) // an address with a lifetime would have expired
	r.AwaitAnswer(r.A.Host)

	r.Lab.Heal()
	r.AwaitHealthy()
	r.awaitOutput(r.A.Host, "ls /run/plain.up", "/run/plain.up")
	r.ExpectSteadySince(first)
	r.ExpectNotFenced(r.Nodes...)

	// With a majority on the other side, only the fence ends the kept copy.
	r.Lab.Split([]*lab.Host{r.A.Host}, []*lab.Host{r.B.Host, r.Witness})
	r.expectFencedBefore(r.A, "b started it", time.Unix(0, r.AwaitAnswer(r.B.Host).Started))
}
