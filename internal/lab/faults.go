package lab

import (
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// The faults in this file drop frames in the switch, silently: every interface
// keeps its carrier. They add up, outlast reboots, and end with Heal. Each acts
// on the networks given, or on all Links if there are none.

// Isolate cuts h off from everyone, clients included.
func (l *Lab) Isolate(h *Host, on ...Network) {
	h.note("isolated")
	l.drop(on, 100, flow{from: h}, flow{to: h})
}

// Cut stops all traffic between a and b.
func (l *Lab) Cut(a, b *Host, on ...Network) { l.Split([]*Host{a}, []*Host{b}, on...) }

// CutOneWay stops what from sends to to. The other direction still works.
func (l *Lab) CutOneWay(from, to *Host, on ...Network) {
	from.note("cannot send to " + to.Name)
	l.drop(on, 100, flow{from, to})
}

// Split stops all traffic between two groups. A host in neither, such as a
// client, still reaches both.
func (l *Lab) Split(these, those []*Host, on ...Network) {
	var flows []flow
	for _, a := range these {
		for _, b := range those {
			a.note("cut off from " + b.Name)
			flows = append(flows, flow{a, b}, flow{b, a})
		}
	}
	l.drop(on, 100, flows...)
}

// Lose drops a random percentage of the frames that h sends, and of those that
// it should receive.
func (l *Lab) Lose(h *Host, percent int, on ...Network) {
	h.note(fmt.Sprintf("loses %d%% of its frames", percent))
	l.drop(on, percent, flow{from: h}, flow{to: h})
}

// Heal ends every network fault, and plugs every cable back in.
func (l *Lab) Heal() {
	l.filter(func(c *nftables.Conn, chain *nftables.Chain) { c.FlushChain(chain) })
	for _, h := range l.Hosts() {
		h.note("network healed")
		h.setCables(h.networks, true)
	}
}

// flow is traffic in one direction; a nil end is anyone.
type flow struct{ from, to *Host }

func (l *Lab) drop(on []Network, percent int, flows ...flow) {
	var rules [][]expr.Any
	for _, n := range l.orAllLinks(on) {
		for _, f := range flows {
			rules = append(rules, slices.Concat(
				matchPort(expr.MetaKeyIIFNAME, f.from, n), matchPort(expr.MetaKeyOIFNAME, f.to, n),
				matchChance(percent), []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}))
		}
	}
	// The replies to a larger batch overflow the netlink socket.
	for batch := range slices.Chunk(rules, 64) {
		l.filter(func(c *nftables.Conn, chain *nftables.Chain) {
			for _, rule := range batch {
				c.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: rule})
			}
		})
	}
}

func (l *Lab) orAllLinks(on []Network) []Network {
	if len(on) == 0 {
		return l.Links()
	}
	return on
}

// filter changes the chain that every bridged frame passes, in one transaction.
func (l *Lab) filter(change func(*nftables.Conn, *nftables.Chain)) {
	c, err := nftables.New(nftables.WithNetNSFd(int(l.fabric.ns)))
	if err == nil {
		table := c.AddTable(&nftables.Table{Family: nftables.TableFamilyBridge, Name: "lab"})
		change(c, c.AddChain(&nftables.Chain{
			Table: table, Name: "faults", Type: nftables.ChainTypeFilter,
			Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter,
		}))
		err = c.Flush()
	}
	if err != nil {
		l.Check(fmt.Errorf("filter frames (the kernel needs CONFIG_NF_TABLES_BRIDGE): %w", err))
	}
}

func matchPort(key expr.MetaKey, h *Host, n Network) []expr.Any {
	if h == nil {
		return nil
	}
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, n.port(h.number))
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: name}}
}

func matchChance(percent int) []expr.Any {
	if percent >= 100 {
		return nil
	}
	return []expr.Any{
		&expr.Numgen{Register: 1, Type: unix.NFT_NG_RANDOM, Modulus: 100},
		// The comparison goes byte by byte, so it needs network order.
		&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 4, Size: 4},
		&expr.Cmp{Op: expr.CmpOpLt, Register: 1, Data: binaryutil.BigEndian.PutUint32(uint32(percent))},
	}
}
