// Package ocf runs Open Cluster Framework resource agents, such as those of the
// resource-agents package, on a host without Pacemaker.
package ocf

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// Kind is the "ocf" resource.
var Kind = resources.Kind{
	Name: "ocf",
	Params: []param.Spec{
		{Name: "agent", Required: true, Help: "The agent, as ocf:PROVIDER:TYPE."},
		{Name: "params", Type: param.Table, Help: "The agent's parameters."},
		{Name: "secret_files", Type: param.Table, Help: "Secret parameters, each with the file that holds its value."},
		{Name: "promotable", Type: param.Bool, Default: "false", Help: "Run on every node, and promote on one."},
		{Name: "checks_token", Type: param.Bool, Default: "false", Help: "Declare that an agent of your own does no harm with a stale token."},
	},
	Timing:    metadata{}.timing(false),
	Check:     check,
	CheckHost: checkHost,
	New:       newDriver,
}

var parameterName = regexp.MustCompile(`^\w+$`)

// problems collects what is wrong with a resource.
type problems []param.Problem

func (p *problems) add(key, cause, remedy string) {
	*p = append(*p, param.Problem{Key: key, Cause: cause, Remedy: remedy})
}

func sortedKeys(table map[string]string) []string { return slices.Sorted(maps.Keys(table)) }

func check(v param.Values) (resources.Traits, []param.Problem) {
	var found problems
	a, err := parseAgent(v.String("agent"))
	if err != nil {
		found.add("agent", err.Error(), `write it like "ocf:heartbeat:Dummy"`)
	}
	params, secrets := v.Table("params"), v.Table("secret_files")
	for _, key := range []string{"params", "secret_files"} {
		for _, name := range sortedKeys(v.Table(key)) {
			if !parameterName.MatchString(name) || strings.HasPrefix(name, "CRM_meta_") {
				found.add(key, fmt.Sprintf("%q cannot be a parameter's name", name), "use a name from the agent's manual page")
			} else if strings.ContainsRune(v.Table(key)[name], 0) {
				found.add(key, name+" holds a NUL character", "remove it")
			}
		}
	}
	for _, name := range sortedKeys(secrets) {
		if _, twice := params[name]; twice {
			found.add("params", name+" is also in secret_files", "remove it from params")
		}
		if !filepath.IsAbs(secrets[name]) {
			found.add("secret_files", name+" is not an absolute path", "give the path of the file that holds the secret")
		}
	}
	if v.Bool("checks_token") && a.stock() && !a.harmlessWhenStale() {
		found.add("checks_token", a.String()+" knows nothing of tokens", "remove the key, and give the nodes fence devices")
	}
	traits := resources.Traits{NeedsFence: !a.harmlessWhenStale() && !v.Bool("checks_token")}
	if address, err := netip.ParseAddr(params["ip"]); err == nil && strings.HasPrefix(a.name, "IPaddr") {
		traits.Exclusive = "address " + address.String()
	}
	if v.Bool("promotable") {
		traits.Replication = resources.Scored
	}
	return traits, found
}

func checkHost(ctx context.Context, v param.Values) []param.Problem {
	var found problems
	a, _ := parseAgent(v.String("agent"))
	if problem := a.unsupported(v.Bool("promotable")); problem != nil {
		return []param.Problem{*problem}
	}
	secrets := v.Table("secret_files")
	for _, name := range sortedKeys(secrets) {
		if _, err := param.ReadSecret(secrets[name]); err != nil {
			found.add("secret_files", name+": "+err.Error(), "put the value in that file on every node")
		}
	}
	m, err := a.metadata(ctx)
	switch {
	case errors.Is(err, errNotInstalled):
		found.add("agent", err.Error(), "install it (most are in the package resource-agents) or correct the name")
	case err != nil:
		found.add("agent", err.Error(), "run "+a.path()+" meta-data to see why")
	default:
		found = append(found, m.validate(v)...)
	}
	return found
}
