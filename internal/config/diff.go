package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// Diff says what changes from one configuration to the next, one line each,
// starting with "+", "-" or "~". It is empty if the two mean the same.
func Diff(old, next *Config) []string { return outline(old).diff("", outline(next)) }

// part is a table as Diff sees it.
type part struct {
	summary  string // shown when it is added or removed
	settings map[string]setting
	parts    map[string]part
}

// setting is a value as it is shown. A private one may hold a password.
type setting struct {
	text    string
	private bool
}

func (old part) diff(title string, next part) []string {
	var lines []string
	for _, key := range unionOfKeys(old.settings, next.settings) {
		was, now := old.settings[key], next.settings[key]
		switch {
		case was == now:
		case was.private || now.private:
			lines = append(lines, fmt.Sprintf("~ %s: %s changes", title, key))
		default:
			lines = append(lines, fmt.Sprintf("~ %s: %s %s -> %s", title, key, was, now))
		}
	}
	for _, name := range unionOfKeys(old.parts, next.parts) {
		was, existed := old.parts[name]
		now, exists := next.parts[name]
		switch full := strings.TrimPrefix(title+", "+name, ", "); {
		case !existed:
			lines = append(lines, "+ "+full+" ("+now.summary+")")
		case !exists:
			lines = append(lines, "- "+full+" ("+was.summary+")")
		default:
			lines = append(lines, was.diff(full, now)...)
		}
	}
	return lines
}

func (s setting) String() string {
	if s.text == "" {
		return "(none)"
	}
	return s.text
}

func unionOfKeys[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func newPart(summary string, values param.Values) part {
	p := part{summary: summary, settings: map[string]setting{}, parts: map[string]part{}}
	for key, value := range values {
		switch value := value.(type) {
		case map[string]string:
			for name, text := range value {
				p.settings[place{key, name}.String()] = setting{text: text, private: true}
			}
		case time.Duration:
			p.settings[key] = setting{text: Short(value)}
		case string, []string:
			p.settings[key] = setting{text: fmt.Sprintf("%q", value)}
		default:
			p.settings[key] = setting{text: fmt.Sprint(value)}
		}
	}
	return p
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func outline(c *Config) part {
	top := newPart("", nil)
	top.parts["cluster"] = newPart("", param.Values{
		"name": c.Cluster.Name, "key_file": c.Cluster.KeyFile, "tolerance": c.Cluster.Tolerance, "http": c.Cluster.HTTP,
		"max_fences": c.Cluster.MaxFences, "fence_window": c.Cluster.FenceWindow, "check_interval": c.Cluster.CheckInterval,
	})
	for _, n := range c.Nodes {
		top.parts["node "+n.Name] = outlineNode(n)
	}
	for _, w := range c.Witness {
		top.parts["witness "+w.Name] = newPart(list(w.Addresses), param.Values{"addresses": w.Addresses})
	}
	for _, s := range c.Services {
		top.parts["service "+s.Name] = outlineService(s)
	}
	for i, a := range c.Alerts {
		p := newPart(either(len(a.Command) > 0, "command", "webhook"), param.Values{"command": a.Command, "url_file": a.URLFile, "timeout": a.Timeout})
		p.settings["url"] = setting{text: a.URL, private: true}
		top.parts[fmt.Sprint("alert ", i+1)] = p
	}
	return top
}

func outlineNode(n Node) part {
	p := newPart(list(n.Addresses), param.Values{"addresses": n.Addresses, "after_fence": either(n.StayOff, "off", "on")})
	for i, level := range n.Levels {
		for j, d := range level {
			title := fmt.Sprint("fence level ", i+1)
			if j > 0 {
				title += fmt.Sprint(" device ", j+1)
			}
			device := newPart(d.Agent, d.Values)
			device.settings["agent"] = setting{text: d.Agent}
			p.parts[title] = device
		}
	}
	return p
}

func outlineService(s Service) part {
	var order []string
	for _, r := range s.Resources {
		order = append(order, r.Name)
	}
	p := newPart(either(len(order) > 0, list(order), "no resources"), param.Values{
		"resources": order, "nodes": s.Nodes, "prefer": s.Prefer, "with": s.With, "apart": s.Apart, "after": s.After, "everywhere": s.Everywhere,
		"protection": either(s.TokenOnly, "token", "fence"), "on_quorum_loss": either(s.KeepRunning, "keep", "stop"),
		"restarts": s.Restarts, "failure_expiry": s.FailureExpiry, "max_failovers": s.MaxFailovers, "failover_window": s.FailoverWindow,
	})
	for _, r := range s.Resources {
		resource := newPart(r.Kind, r.Values)
		resource.settings["kind"] = setting{text: r.Kind}
		p.parts["resource "+r.Name] = resource
	}
	return p
}
