package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sort"
	"sync"
	"time"
)

// Probe is a client that keeps asking an address who is there.
type Probe struct {
	lab    *Lab
	conn   *net.UDPConn
	target netip.Addr

	mu      sync.Mutex
	sent    int
	answers Answers
}

// Answer is one reply to a Probe.
type Answer struct {
	Server
	Seq int // of the question
	At  time.Time
}

// Answers are in the order they arrived.
type Answers []Answer

// Probe asks EchoProgram at target, from this host, once every interval until
// Stop or the lab's end.
func (h *Host) Probe(target netip.Addr, interval time.Duration) (*Probe, error) {
	conn, err := h.ListenUDP(netip.AddrPort{})
	if err != nil {
		return nil, err
	}
	p := &Probe{lab: h.lab, conn: conn, target: target}
	h.lab.Defer(p.Stop)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		p.receive()
	}()
	go p.send(interval, stopped)
	return p, conn.SetReadBuffer(burstBuffer)
}

// Stop ends the probing. The answers stay.
func (p *Probe) Stop() { p.conn.Close() }

func (p *Probe) send(interval time.Duration, stopped <-chan struct{}) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		p.mu.Lock()
		p.sent++
		question := fmt.Appendf(nil, `{"Seq":%d}`, p.sent)
		p.mu.Unlock()
		_, _ = p.conn.WriteToUDPAddrPort(question, netip.AddrPortFrom(p.target, echoPort)) // shows as a missing answer
		select {
		case <-tick.C:
		case <-stopped:
			return
		}
	}
}

func (p *Probe) receive() {
	buf := make([]byte, 512)
	for {
		n, err := p.conn.Read(buf)
		if err != nil {
			return
		}
		at := time.Now()
		var reply echo
		if json.Unmarshal(buf[:n], &reply) == nil {
			p.mu.Lock()
			p.answers = append(p.answers, Answer{reply.Server, reply.Seq, at})
			p.mu.Unlock()
		}
	}
}

// Since returns the answers that arrived at t or later.
func (p *Probe) Since(t time.Time) Answers {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := sort.Search(len(p.answers), func(i int) bool { return !p.answers[i].At.Before(t) })
	return slices.Clone(p.answers[first:])
}

// Await waits until a question asked after this call is answered by one of the
// hosts, or by anyone if none is given.
func (p *Probe) Await(ctx context.Context, hosts ...*Host) (answer Answer, err error) {
	p.mu.Lock()
	asked, seen := p.sent, len(p.answers)
	p.mu.Unlock()
	err = p.lab.Wait(ctx, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		for ; seen < len(p.answers); seen++ {
			answer = p.answers[seen]
			wanted := len(hosts) == 0 || slices.ContainsFunc(hosts, func(h *Host) bool { return h.Name == answer.Host })
			if wanted && answer.Seq > asked {
				return nil
			}
		}
		if answer.Host != "" {
			return fmt.Errorf("%s was last answered by %s", p.target, answer.Host)
		}
		return fmt.Errorf("nobody answers at %s", p.target)
	})
	return answer, err
}

// Servers lists who answered, with a new entry at each change.
func (as Answers) Servers() []Server {
	servers := make([]Server, len(as))
	for i, a := range as {
		servers[i] = a.Server
	}
	return slices.Compact(servers)
}

// Lost counts the questions, between the first and the last that were
// answered, that never were. A slow machine does not add to it.
func (as Answers) Lost() int {
	if len(as) == 0 {
		return 0
	}
	answered := make([]int, len(as))
	for i, a := range as {
		answered[i] = a.Seq
	}
	slices.Sort(answered)
	answered = slices.Compact(answered)
	return answered[len(answered)-1] - answered[0] + 1 - len(answered)
}

// Gap is a silence between two answers.
type Gap struct{ Before, After Answer }

// Duration is the outage that the client saw.
func (g Gap) Duration() time.Duration { return g.After.At.Sub(g.Before.At) }

// LongestGap returns the longest silence between two answers.
func (as Answers) LongestGap() (longest Gap) {
	for i := 1; i < len(as); i++ {
		if gap := (Gap{as[i-1], as[i]}); gap.Duration() > longest.Duration() {
			longest = gap
		}
	}
	return longest
}
