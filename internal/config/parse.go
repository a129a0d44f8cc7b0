package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/picket-ha/picket/internal/param"
)

// Load reads and parses a configuration file.
func Load(path string, c Catalog) (*Config, error) {
	text, err := param.ReadFile(path, MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return Parse(path, text, c)
}

// Parse checks a configuration, without I/O. The name is used in messages. Any
// error is a Problems, which holds everything that is wrong.
func Parse(name string, text []byte, c Catalog) (*Config, error) {
	r, top, err := decode(name, text)
	if err != nil {
		return nil, err
	}
	if len(top) == 0 {
		r.refuse(nil, "the file is empty", "write one with `picket init`")
		return nil, r.problems
	}
	p := &parser{reader: r, catalog: c, devices: map[string]string{}, hosts: map[string]string{}, exclusive: map[string]place{}, unfenced: map[string]bool{}}
	r.values(nil, top, nil, "cluster", "node", "witness", "service", "alert")
	p.cluster(top["cluster"])
	r.named("node", top["node"], MaxServices, p.node)
	r.named("witness", top["witness"], MaxServices, p.witness)
	if p.checkMembers() {
		r.named("service", top["service"], MaxServices, p.service)
		p.checkFences()
		p.checkPlacement()
	}
	for i, table := range r.entries(place{"alert"}, top["alert"], MaxAlerts) {
		p.alert(place{"alert", i}, table)
	}
	p.config.Digest = p.digest(nil, p.config)
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	p.config.Text = string(text)
	return &p.config, nil
}

// parser builds a Config.
type parser struct {
	*reader
	catalog   Catalog
	config    Config
	nodeNames []string
	devices   map[string]string // a device's digest to its node
	hosts     map[string]string // a member's host to its name
	exclusive map[string]place  // what cannot be shared to the resource that has it
	unfenced  map[string]bool   // nodes with no fence entry, right or wrong
}

func (p *parser) digest(at place, value any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(value); err != nil {
		p.refuse(at, "cannot be stored: "+err.Error(), "report this as a bug")
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (p *parser) cluster(value any) {
	at := place{"cluster"}
	table, ok := p.table(at, value)
	if !ok {
		return
	}
	v := p.values(at, table, ClusterKeys)
	p.config.Cluster = Cluster{
		Name:          p.name(at, v, "name"),
		KeyFile:       p.path(at, v, "key_file"),
		Tolerance:     p.duration(at, v, "tolerance", MinTolerance, MaxTolerance),
		HTTP:          p.httpAddress(at.in("http"), v.String("http")),
		MaxFences:     p.count(at, v, "max_fences", 1),
		FenceWindow:   p.period(at, v, "fence_window"),
		CheckInterval: p.period(at, v, "check_interval"),
	}
}

func (p *parser) alert(at place, table map[string]any) {
	v := p.values(at, table, AlertKeys)
	a := Alert{Command: v.List("command"), URL: v.String("url"), URLFile: p.path(at, v, "url_file"), Timeout: p.period(at, v, "timeout")}
	targets := 0
	for _, key := range []string{"command", "url", "url_file"} {
		if table[key] != nil {
			targets++
		}
	}
	if targets != 1 {
		p.refuse(at, fmt.Sprintf("has %d of command, url and url_file", targets), "give exactly one in each [[alert]]")
	}
	if v.Has("command") && (len(a.Command) == 0 || a.Command[0] == "") {
		p.refuse(at.in("command"), "names no program", `write ["/path/to/program", "argument"]`)
	}
	// A webhook's address is often a secret, so no message quotes it.
	switch webhook, err := url.Parse(a.URL); {
	case !v.Has("url"):
	case err != nil || webhook.Host == "" || webhook.Scheme != "http" && webhook.Scheme != "https":
		p.refuse(at.in("url"), "is not an HTTP or HTTPS address", `write one such as "https://alerts.example.com/picket"`)
	case webhook.User != nil:
		p.refuse(at.in("url"), "holds credentials, and every member stores the configuration", "put the address in a file on each node and set url_file")
	}
	p.config.Alerts = append(p.config.Alerts, a)
}
