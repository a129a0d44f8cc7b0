package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/picket-ha/picket/internal/param"
)

// transportPrefix keeps a cluster key from being pasted into a witness's file.
const transportPrefix = "transport:"

// WitnessConfig is what a witness needs to join one cluster.
type WitnessConfig struct {
	Cluster, Name string
	Listen        []string            // its own addresses, unless `listen` is given
	Members       map[string][]string // itself included
	Keys          []TransportKey
}

type witnessTOML struct {
	Cluster string   `toml:"cluster"`
	Name    string   `toml:"name"`
	Keys    []string `toml:"keys"`
}

// WitnessFile returns the file for one of c's witnesses. It says nothing of
// devices or services, and the cluster key cannot be derived from it.
func WitnessFile(c *Config, name string, keys []Key) ([]byte, error) {
	var witnesses []string
	for _, w := range c.Witness {
		witnesses = append(witnesses, w.Name)
	}
	switch {
	case len(witnesses) == 0:
		return nil, fmt.Errorf("cluster %s has no witness; add a [witness.NAME] table to its configuration", c.Cluster.Name)
	case !slices.Contains(witnesses, name):
		return nil, fmt.Errorf("cluster %s has no witness %q; name one of %s", c.Cluster.Name, name, list(witnesses))
	case len(keys) == 0:
		return nil, errors.New("a witness needs at least one key")
	}
	head := witnessTOML{Cluster: c.Cluster.Name, Name: name}
	for _, k := range keys {
		head.Keys = append(head.Keys, transportPrefix+encodeSecret(k.Transport().secret))
	}
	var b bytes.Buffer
	b.WriteString("# A Picket witness's settings for one cluster, from `picket witness-config`.\n" +
		"# The keys admit their holder to the cluster: let only the witness read this file.\n\n")
	headErr := toml.NewEncoder(&b).Encode(head)
	fmt.Fprintf(&b, "\n# The witness listens on its own addresses below. Where the host does not have\n"+
		"# them, as behind NAT, say where to listen instead.\n# listen = [\":%d\"]\n\n"+
		"# Every member's addresses, one for each link.\n[members]\n", DefaultPort)
	membersErr := toml.NewEncoder(&b).Encode(c.Addresses())
	return b.Bytes(), errors.Join(headErr, membersErr)
}

// LoadWitness reads a file that WitnessFile wrote. It does not mind the file's
// permissions: see Exposed.
func LoadWitness(path string) (*WitnessConfig, error) {
	text, err := param.ReadFile(path, MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("read the witness's configuration: %w", err)
	}
	return parseWitness(path, text)
}

func parseWitness(file string, text []byte) (*WitnessConfig, error) {
	const remake = "make the file on a node with `picket witness-config NAME`"
	r, top, err := decode(file, text)
	if err != nil {
		return nil, err
	}
	if _, isTable := top["cluster"].(map[string]any); isTable {
		r.refuse(nil, "this is a node's configuration, not a witness's", remake)
		return nil, r.problems
	}
	if len(top) == 0 {
		r.refuse(nil, "the file is empty", remake)
		return nil, r.problems
	}
	v := r.values(nil, top, WitnessFileKeys, "members")
	w := &WitnessConfig{Cluster: r.name(nil, v, "cluster"), Name: r.name(nil, v, "name"), Members: r.members(top["members"])}
	if _, listed := w.Members[w.Name]; !listed && w.Name != "" {
		r.refuse(place{"members"}, fmt.Sprintf("does not list the witness %.80q", w.Name), remake)
	}
	if w.Listen = r.addresses(place{"listen"}, v.List("listen"), true); w.Listen == nil {
		w.Listen = slices.Clone(w.Members[w.Name])
	}
	r.within(place{"keys"}, len(v.List("keys")), MaxKeys)
	for i, key := range v.List("keys") {
		encoded, labelled := strings.CutPrefix(key, transportPrefix)
		s, ok := decodeSecret(encoded)
		if !ok || !labelled {
			r.refuse(place{"keys"}, fmt.Sprintf("item %d is not a transport key", i+1), remake)
		}
		w.Keys = append(w.Keys, TransportKey{s})
	}
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	return w, nil
}

func (r *reader) members(value any) map[string][]string {
	at := place{"members"}
	table, ok := r.table(at, value)
	if !ok || !r.within(at, len(table), MaxVoters) {
		return nil
	}
	if len(table) < MinVoters {
		r.refuse(at, fmt.Sprintf("lists %d members, and a cluster has at least three", len(table)), "check that the whole file was copied")
	}
	var specs []param.Spec
	for _, name := range slices.Sorted(maps.Keys(table)) {
		r.checkName(at.in(name), name)
		specs = append(specs, param.Spec{Name: name, Type: param.List, Required: true})
	}
	v, members := r.values(at, table, specs), map[string][]string{}
	for _, s := range specs {
		members[s.Name] = r.addresses(at.in(s.Name), v.List(s.Name), false)
	}
	return members
}
