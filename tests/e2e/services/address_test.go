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
	r.Services = cluster.EchoService("web", address, `prefer = ["a"]`) + fmt.Sprintf(`[[service.web.resource]]
kind = "ip"
address = %q
interface = "lan0"
`, address6)
	r.start()
	first := r.awaitAnswer(r.a)
	expectSameProcess := func(after string) {
		t.Helper()
		r.awaitHolders(vip, r.a.Host)
		r.awaitOutput(r.a.Host, fmt.Sprintf("ip -o address show to %v | wc -l", address6.Addr()), "1")
		if answer := r.awaitAnswer(r.a); answer.Server != first.Server {
			t.Errorf("after %s, %+v gave way to %+v", after, first.Server, answer.Server)
		}
	}

	r.sh(r.a.Host, fmt.Sprintf("ip address delete %v dev lan0", address))
	r.awaitEvent(r.a, "note", "a", "repaired")
	expectSameProcess("a deletion")

	// The kernel drops IPv6 addresses with the link.
	r.sh(r.a.Host, `printf 'link set lan0 down\nlink set lan0 up\n' | ip -batch -`)
	expectSameProcess("a bounce")

	r.a.Unplug(lab.LAN)
	r.awaitAnswer(r.b)
	r.awaitEvent(r.a, "failed", "a", "carrier")
	r.awaitHolders(address6.Addr(), r.b.Host)
	r.expectNobodyFenced()
}

// burst is how long a new holder goes on announcing its address.
const burst = 5 * time.Second

func (r *rig) mac(h *lab.Host) string { return r.sh(h, "cat /sys/class/net/lan0/address") }

// startAnnouncing starts a cluster in which only an announcement can correct the
// client: its cache lasts four hours, and no node has to ask for its address.
func startAnnouncing(t *testing.T, period time.Duration) (*rig, lab.Answer) {
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.Services = cluster.EchoService("web", address, `prefer = ["a"]`) + fmt.Sprintf("announce_interval = %q\n", period)
	r.sh(r.Client, "ip ntable change name arp_cache dev lan0 base_reachable 14400000")
	for _, n := range r.Nodes {
		r.sh(n.Host, fmt.Sprintf("ip neigh replace %v dev lan0 lladdr %s nud permanent", r.Client.Addr(lab.LAN), r.mac(r.Client)))
	}
	r.start()
	return r, r.awaitAnswer(r.a)
}

func (r *rig) misleadClient(to *cluster.Node) {
	r.sh(r.Client, fmt.Sprintf("ip neigh replace %v dev lan0 lladdr %s nud reachable", vip, r.mac(to.Host)))
}

func (r *rig) awaitClientsCache(want *cluster.Node) {
	r.Helper()
	r.awaitOutput(r.Client, fmt.Sprintf("ip neigh show %v | grep -c %s", vip, r.mac(want.Host)), "1")
}

func TestAddressIsAnnouncedAfterAHealedPartition(t *testing.T) {
	r, first := startAnnouncing(t, time.Hour)
	r.Lab.Isolate(r.b.Host)
	r.awaitEvent(r.a, "verdict", "b", "")
	time.Sleep(time.Until(first.At.Add(burst + tolerance)))
	r.misleadClient(r.b)
	r.awaitClientsCache(r.b)

	r.Lab.Heal()
	r.awaitClientsCache(r.a)
	if again := r.awaitAnswer(r.a); again.Server != first.Server {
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
		answer := r.awaitAnswer(holder)
		// A daemon that stalls for longer than the tolerance loses the service.
		if took := answer.At.Sub(healed); took > period+tolerance {
			t.Errorf("the client needed %v to find %s", took, holder.Name)
		}
		return answer
	}

	time.Sleep(time.Until(first.At.Add(burst)))
	r.Lab.Cut(r.Client, r.a.Host)
	r.misleadClient(r.b)
	if again := expectRecovery(r.b, r.a); again.Server != first.Server {
		t.Errorf("%+v gave way to %+v", first.Server, again.Server)
	}

	// The first announcements of a new holder are lost.
	r.Lab.Cut(r.Client, r.b.Host)
	r.sh(r.a.Host, "picket move web b --yes")
	r.awaitHolders(vip, r.b.Host)
	expectRecovery(r.a, r.b)
}

func TestRapidMovesAndAKilledDaemonNeverLeaveTwoHolders(t *testing.T) {
	const moves = 10
	r := newRig(t, lab.Options{}, cluster.Options{})
	r.Services = cluster.EchoService("web", address, `prefer = ["a"]`)
	r.start()
	r.sh(r.a.Host, fmt.Sprintf("for i in $(seq %d); do picket move web b --yes; picket move web a --yes; done", moves/2))
	r.awaitAnswer(r.a)
	if holds := r.Lab.Holds(vip); len(holds) != 1+moves {
		t.Errorf("%d moves gave the holds %v", moves, holds)
	}
	r.expectNobodyFenced()

	r.a.Process(cluster.Daemon).Kill()
	r.expectFencedBefore(r.a, "b started it", time.Unix(0, r.awaitAnswer(r.b).Started))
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
	before := r.awaitRunning("web", r.a)

	r.sh(r.b.Host, fmt.Sprintf("ip address add %v dev lan0", planted))
	r.awaitEvent(r.a, "note", "b", "ip: found running where it should not be")
	r.awaitHolders(planted.Addr(), r.a.Host)

	r.sh(r.b.Host, "touch /run/dummy")
	r.awaitEvent(r.a, "note", "b", "ocf: found running where it should not be")
	r.awaitOutput(r.b.Host, "ls /run/dummy", "")

	if after := r.awaitRunning("web", r.a); after.Token != before.Token {
		t.Errorf("the holder was disturbed: %+v became %+v", before, after)
	}
	r.expectNobodyFenced()
}
