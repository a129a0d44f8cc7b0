package services

import (
	"fmt"
	"testing"
	"time"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestDeletedAddressIsRestoredAndADeadInterfaceIsLeft(t *testing.T) {
	r := newRig(t, lab.Options{Links: 2, IPv6: true}, cluster.Options{})
	address6 := lab.LAN.ServiceAddr6(0)
	r.Services += fmt.Sprintf(`[[service.web.resource]]
kind = "ip"
address = %q
interface = "lan0"
`, address6)
	r.start()
	first := r.AwaitAnswer(r.A.Host)
	expectSameProcess := func(after string) {
		t.Helper()
		r.awaitHolders(r.VIP, r.A.Host)
		r.awaitOutput(r.A.Host, fmt.Sprintf("ip -o address show to %v | wc -l", address6.Addr()), "1")
		if answer := r.AwaitAnswer(r.A.Host); answer.Server != first.Server {
			t.Errorf("after %s, %+v gave way to %+v", after, first.Server, answer.Server)
		}
	}

	r.sh(r.A.Host, fmt.Sprintf("ip address delete %v dev lan0", address))
	r.AwaitEvent(r.A, "note", "a", "repaired")
	expectSameProcess("a deletion")

	// The kernel drops IPv6 addresses with the link.
	r.sh(r.A.Host, `printf 'link set lan0 down\nlink set lan0 up\n' | ip -batch -`)
	expectSameProcess("a bounce")

	r.A.Unplug(lab.LAN)
	r.AwaitAnswer(r.B.Host)
	r.AwaitEvent(r.A, "failed", "a", "carrier")
	r.awaitHolders(address6.Addr(), r.B.Host)
	r.ExpectNotFenced(r.Nodes...)
}

// burst is how long a new holder goes on announcing its address.
const burst = 5 * time.Second

func (r *rig) mac(h *lab.Host) string { return r.sh(h, "cat /sys/class/net/lan0/address") }

// startAnnouncing starts a cluster in which only an announcement can correct the
// client: its cache lasts four hours, and no node has to ask for its address.
func startAnnouncing(t *testing.T, period time.Duration) (*rig, lab.Answer) {
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.Services += fmt.Sprintf("announce_interval = %q\n", period)
	r.sh(r.Client, "ip ntable change name arp_cache dev lan0 base_reachable 14400000")
	for _, n := range r.Nodes {
		r.sh(n.Host, fmt.Sprintf("ip neigh replace %v dev lan0 lladdr %s nud permanent", r.Client.Addr(lab.LAN), r.mac(r.Client)))
	}
	r.start()
	return r, r.AwaitAnswer(r.A.Host)
}

func (r *rig) misleadClient(to *cluster.Node) {
	r.sh(r.Client, fmt.Sprintf("ip neigh replace %v dev lan0 lladdr %s nud reachable", r.VIP, r.mac(to.Host)))
}

func (r *rig) awaitClientsCache(want *cluster.Node) {
	r.Helper()
	r.awaitOutput(r.Client, fmt.Sprintf("ip neigh show %v | grep -c %s", r.VIP, r.mac(want.Host)), "1")
}

func TestAddressIsAnnouncedAfterAHealedPartition(t *testing.T) {
	r, first := startAnnouncing(t, time.Hour)
	r.Lab.Isolate(r.B.Host)
	r.AwaitEvent(r.A, "verdict", "b", "")
	time.Sleep(time.Until(first.At.Add(burst + tolerance)))
	r.misleadClient(r.B)
	r.awaitClientsCache(r.B)

	r.Lab.Heal()
	r.awaitClientsCache(r.A)
	if again := r.AwaitAnswer(r.A.Host); again.Server != first.Server {
		t.Errorf("%+v gave way to %+v", first.Server, again.Server)
	}
}

func TestWrongARPCacheRecoversWithinOnePeriod(t *testing.T) {
	const period = 2 * time.Second
	r, first := startAnnouncing(t, period)
	// The client is cut off from the holder until it is known to be misled.
	expectRecovery := func(wrong, holder *cluster.Node) lab.Answer {
		t.Helper()
		r.awaitClientsCache(wrong)
		r.Lab.Heal()
		healed := time.Now()
		answer := r.AwaitAnswer(holder.Host)
		// A daemon that stalls for longer than the tolerance loses the service.
		if took := answer.At.Sub(healed); took > period+tolerance {
			t.Errorf("the client needed %v to find %s", took, holder.Name)
		}
		return answer
	}

	time.Sleep(time.Until(first.At.Add(burst)))
	r.Lab.Cut(r.Client, r.A.Host)
	r.misleadClient(r.B)
	if again := expectRecovery(r.B, r.A); again.Server != first.Server {
		t.Errorf("%+v gave way to %+v", first.Server, again.Server)
	}

	// The first announcements of a new holder are lost.
	r.Lab.Cut(r.Client, r.B.Host)
	r.Picket(r.A, "move", "web", "b")
	r.awaitHolders(r.VIP, r.B.Host)
	expectRecovery(r.A, r.B)
}

func TestRapidMovesAndAKilledDaemonNeverLeaveTwoHolders(t *testing.T) {
	const moves = 10
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.start()
	r.sh(r.A.Host, fmt.Sprintf("for i in $(seq %d); do picket move web b --yes; picket move web a --yes; done", moves/2))
	r.AwaitAnswer(r.A.Host)
	if holds := r.Lab.Holds(r.VIP); len(holds) != 1+moves {
		t.Errorf("%d moves gave the holds %v", moves, holds)
	}
	r.ExpectNotFenced(r.Nodes...)

	r.A.Process(cluster.Daemon).Kill()
	r.expectFencedBefore(r.A, "b started it", time.Unix(0, r.AwaitAnswer(r.B.Host).Started))
}

func TestPlantedCopiesAreStoppedAndReported(t *testing.T) {
	r := newRig(t, lab.Options{}, cluster.Options{})
	planted := lab.LAN.ServiceAddr(1)
	r.Services = fmt.Sprintf(`[service.web]
prefer = ["a"]
[[service.web.resource]]
kind = "ocf"
agent = "ocf:heartbeat:Dummy"
params = { state = "/run/dummy" }
monitor_interval = "1s"
[[service.web.resource]]
kind = "ip"
address = %q
`, planted)
	r.start()
	before := r.awaitRunning("web", r.A)

	r.sh(r.B.Host, fmt.Sprintf("ip address add %v dev lan0", planted))
	r.AwaitEvent(r.A, "note", "b", "ip: found running where it should not be")
	r.awaitHolders(planted.Addr(), r.A.Host)

	r.sh(r.B.Host, "touch /run/dummy")
	r.AwaitEvent(r.A, "note", "b", "ocf: found running where it should not be")
	r.awaitOutput(r.B.Host, "ls /run/dummy", "")

	if after := r.awaitRunning("web", r.A); after.Token != before.Token {
		t.Errorf("the holder was disturbed: %+v became %+v", before, after)
	}
	r.ExpectNotFenced(r.Nodes...)
}
