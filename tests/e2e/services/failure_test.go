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
		first = r.awaitAnswer(n)
		r.killEcho(n)
		r.awaitEvent(n, "note", n.Name, "restarting in place (1 of 1)")
		if again := r.awaitAnswer(n); again.Started == first.Started || again.Token != first.Token {
			t.Errorf("%+v was restarted in place as %+v", first.Server, again.Server)
		}
		failed = time.Now()
		r.killEcho(n)
		r.awaitEvent(n, "failed", n.Name, "SIGKILL")
		return first, failed
	}
	onA, failedOnA := crashTwice(r.a)
	r.awaitAnswer(r.b)
	r.must(r.AwaitHealthy(r.ctx())) // only once a could take it again
	if waited := time.Since(failedOnA); waited < expiry {
		t.Errorf("the failure on a was forgotten after %v", waited)
	}

	onB, _ := crashTwice(r.b)
	back := r.awaitAnswer(r.a)
	if onA.Token >= onB.Token || onB.Token >= back.Token {
		t.Errorf("the tokens were %d, %d, %d", onA.Token, onB.Token, back.Token)
	}
	r.expectNobodyFenced()
}

func TestUnprovenStopIsFencedBeforeAnyStartElsewhere(t *testing.T) {
	for name, mishap := range map[string]string{"fails": "exit 1", "hangs": "sleep 600"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, lab.Options{}, cluster.Options{Disks: []string{agentDir}})
			r.installJournal()
			r.Services = journalService("web", `prefer = ["a"]`) + `stop_timeout = "2s"`
			r.start()
			r.sh(r.a.Host, "echo "+mishap+" >/run/mishap")
			r.run(r.b.Host, cluster.Command, "move", "web", "b", "--yes")

			r.awaitRunning("web", r.b)
			r.expectFencedBefore(r.a, "b started it", r.journaled(r.b, "start", "web"))
			r.awaitEvent(r.b, "expelled", "a", "stop failed")
			r.must(r.AwaitHealthy(r.ctx()))
		})
	}
}

func TestFailoverLimitHoldsAlertsAndIsCleared(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{})
	alerts := r.sharedFile("")
	r.b.Settings = `after_fence = "off"`
	r.Services = cluster.EchoService("web", address, "prefer = [\"a\"]\nmax_failovers = 1") +
		fmt.Sprintf("[[alert]]\ncommand = [\"sh\", \"-c\", \"cat >>$0\", %q]\n", alerts)
	r.start()
	r.a.Crash()
	r.awaitAnswer(r.b)
	r.awaitEvent(r.b, "powered-on", "a", "")
	status, err := r.Await(r.ctx(), r.b, func(s cluster.Status) bool { return s.Members["a"].State == "up" })
	if r.must(err); status.Survives {
		t.Error("at the limit, the status says that a failure would be survived")
	}

	r.b.Crash()
	r.wait(func() error {
		if text, _ := os.ReadFile(alerts); !strings.Contains(string(text), "picket clear web") {
			return fmt.Errorf("no alert says how to release it:\n%s", text)
		}
		return nil
	})
	r.awaitService(r.a, "web", func(s cluster.Service) bool { return s.State == "blocked" })
	if holds := r.Lab.Holds(vip); len(holds) != 2 {
		t.Fatalf("it moved beyond its limit: %v", holds)
	}
	r.sh(r.a.Host, "picket clear web")
	r.awaitAnswer(r.a)
}

func TestQuorumLossStopsOneServiceAndKeepsTheOther(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{Disks: []string{agentDir}})
	r.installJournal()
	r.Services = cluster.EchoService("kept", address, "prefer = [\"a\"]\non_quorum_loss = \"keep\"") +
		journalService("plain", `nodes = ["a"]`)
	r.start()
	first := r.awaitAnswer(r.a)

	r.Lab.Split([]*lab.Host{r.a.Host}, []*lab.Host{r.b.Host, r.Witness})
	r.Lab.Cut(r.b.Host, r.Witness)
	r.awaitOutput(r.a.Host, "ls /run/plain.up", "")
	time.Sleep(3 * time.Second) // an address with a lifetime would have expired
	r.awaitAnswer(r.a)

	r.Lab.Heal()
	r.must(r.AwaitHealthy(r.ctx()))
	r.awaitOutput(r.a.Host, "ls /run/plain.up", "/run/plain.up")
	r.awaitAnswer(r.a)
	if answers := r.probe.Since(first.At); len(answers.Servers()) != 1 || answers.Lost() > 0 {
		t.Errorf("the client lost %d questions, and was answered by %+v", answers.Lost(), answers.Servers())
	}
	r.expectNobodyFenced()

	// With a majority on the other side, only the fence ends the kept copy.
	r.Lab.Split([]*lab.Host{r.a.Host}, []*lab.Host{r.b.Host, r.Witness})
	r.expectFencedBefore(r.a, "b started it", time.Unix(0, r.awaitAnswer(r.b).Started))
}
