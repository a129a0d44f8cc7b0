package config

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

func (p *parser) node(at place, name string, table map[string]any) {
	v := p.values(at, table, NodeKeys, "fence")
	entries, isList := table["fence"].([]any)
	p.unfenced[name] = table["fence"] == nil || isList && len(entries) == 0
	p.nodeNames = append(p.nodeNames, name)
	p.config.Nodes = append(p.config.Nodes, Node{
		Name:      name,
		Addresses: p.addresses(at.in("addresses"), v.List("addresses"), false),
		Levels:    p.levels(at.in("fence"), name, table["fence"]),
		StayOff:   v.String("after_fence") == "off",
	})
}

func (p *parser) witness(at place, name string, table map[string]any) {
	v := p.values(at, table, WitnessKeys)
	p.config.Witness = append(p.config.Witness, Witness{Name: name, Addresses: p.addresses(at.in("addresses"), v.List("addresses"), false)})
}

// level is the fence entries with one number, or one entry with none (zero).
type level struct {
	number  int
	devices []Device
}

func (p *parser) levels(at place, node string, value any) [][]Device {
	var levels []level
	for i, table := range p.entries(at, value, MaxDevices) {
		device, number := p.device(at.in(i), node, table)
		device.Entry = i + 1
		same := slices.IndexFunc(levels, func(l level) bool { return number > 0 && l.number == number })
		if same < 0 {
			same, levels = len(levels), append(levels, level{number: number})
		}
		levels[same].devices = append(levels[same].devices, device)
	}
	byNumber := func(a, b level) int { return a.number - b.number }
	numbered := slices.DeleteFunc(slices.Clone(levels), func(l level) bool { return l.number <= 0 })
	if len(numbered) == len(levels) {
		slices.SortFunc(levels, byNumber)
	} else if !slices.IsSortedFunc(numbered, byNumber) {
		p.refuse(at, "the order is unclear: some entries have no level, and the others are not in the order of theirs", "give every entry a level, or write them in the order to try them")
	}
	var ordered [][]Device
	for i, l := range levels {
		if hasWatchdog(l.devices) && (len(l.devices) > 1 || i < len(levels)-1) {
			p.refuse(at, "a watchdog confirms only by waiting, so it must be alone in the last level", "move its entry to the end, with a level of its own")
		}
		ordered = append(ordered, l.devices)
	}
	return ordered
}

func hasWatchdog(devices []Device) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.Agent == WatchdogAgent })
}

func (p *parser) device(at place, node string, table map[string]any) (Device, int) {
	v, rest := p.split(at, table, FenceKeys)
	d, number := Device{Agent: v.String("agent")}, p.count(at, v, "level", 1)
	if d.Agent == "" {
		return d, number
	}
	values, problems := p.catalog.Device(d.Agent, rest)
	p.adopt(at, problems)
	d.Values = values
	d.Digest = p.digest(at, d)
	switch {
	case len(problems) > 0:
	case d.Agent == WatchdogAgent: // every node has its own, under the same path
		p.checkWatchdog(at, values.Duration("timeout"))
	default:
		if other, taken := p.devices[d.Digest]; taken && other != node {
			p.refuse(at, fmt.Sprintf("is the same device as node %s's, so fencing one node would cut the other's power", other), "give each node its own address, plug or instance")
		}
		p.devices[d.Digest] = node
	}
	return d, number
}

// checkWatchdog refuses a timeout that would reset the host during a pause that
// the cluster promises to tolerate.
func (p *parser) checkWatchdog(at place, timeout time.Duration) {
	tolerance := p.config.Cluster.Tolerance
	if least := MinWatchdogTimeout(tolerance); timeout < least && tolerance <= MaxTolerance {
		p.refuse(at.in("timeout"), fmt.Sprintf("%s would reset the host during a pause within the tolerance of %s", Short(timeout), Short(tolerance)),
			fmt.Sprintf(`set timeout = "%s" or more, or lower the tolerance`, Short(least)))
	}
}

// MinWatchdogTimeout is the shortest timeout that outlasts every tolerated pause,
// with a second to spare for the feedings before and after it.
func MinWatchdogTimeout(tolerance time.Duration) time.Duration { return tolerance + time.Second }

// checkMembers reports whether there are few enough members to go on.
func (p *parser) checkMembers() bool {
	voters := len(p.config.Nodes) + len(p.config.Witness)
	if len(p.config.Nodes) == 0 {
		p.refuse(place{"node"}, "the cluster has no node to run services on", "add a [node.NAME] table for each server")
	}
	if voters > MaxVoters {
		p.refuse(place{"node"}, fmt.Sprintf("the cluster has %d voters, more than the limit of %d", voters, MaxVoters), "remove nodes or witnesses, or split the cluster")
		return false
	}
	if voters < MinVoters {
		p.refuse(place{"witness"}, fmt.Sprintf("the cluster needs at least three voters and has %d, so no majority would survive a failure", voters),
			"add a [witness.NAME] on another host, or more nodes")
	}
	names, addresses := map[string]place{}, map[string]place{}
	check := func(section, name string, own []string) {
		at := place{section, name}
		// PostgreSQL and DNS, among others, do not tell "a" from "A".
		if other, taken := names[strings.ToLower(name)]; taken {
			p.refuse(at, "has the same name as "+other.String(), "give every member its own name, differing in more than case")
		}
		names[strings.ToLower(name)] = at
		for _, address := range own {
			if other, taken := addresses[address]; taken {
				p.refuse(at.in("addresses"), fmt.Sprintf("%s is already an address of %s", address, other), "give each address once")
			}
			host, _, _ := net.SplitHostPort(address)
			addresses[address], p.hosts[host] = at, name
		}
	}
	for _, n := range p.config.Nodes {
		check("node", n.Name, n.Addresses)
	}
	for _, w := range p.config.Witness {
		check("witness", w.Name, w.Addresses)
	}
	return true
}

// checkFences refuses a node from which a service could not be taken over safely.
func (p *parser) checkFences() {
	for _, node := range p.nodeNames {
		if !p.unfenced[node] {
			continue
		}
		var needing []string
		for _, s := range p.config.Services {
			if !s.TokenOnly && slices.Contains(s.Nodes, node) {
				needing = append(needing, s.Name)
			}
		}
		at := place{"node", node, "fence"}
		remedy := fmt.Sprintf("add a [[%s]] entry for the device that controls its power", at)
		if len(needing) > 0 {
			p.refuse(at, fmt.Sprintf("the node has no fence device, so %s could never be taken over from it", list(needing)),
				remedy+`; only services with protection = "token" do without`)
		} else if len(p.config.Services) == 0 {
			p.refuse(at, "the node has no fence device", remedy)
		}
	}
}
