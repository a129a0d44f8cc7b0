// Package dns points a name at the node that holds a service, by dynamic update
// (RFC 2136) signed with TSIG.
package dns

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// Kind is the "dns" resource.
var Kind = resources.Kind{
	Name: "dns",
	Params: []param.Spec{
		{Name: "record", Required: true, Help: "Full name that clients look up."},
		{Name: "zone", Required: true, Help: "Zone that holds the record."},
		{Name: "server", Required: true, Help: "The zone's primary server, as HOST or HOST:PORT."},
		{Name: "key_name", Required: true, Help: "Name of the TSIG key."},
		{Name: "key_algorithm", Default: "hmac-sha256", Help: "Algorithm of the TSIG key.",
			Choices: []string{"hmac-sha1", "hmac-sha224", "hmac-sha256", "hmac-sha384", "hmac-sha512"}},
		{Name: "secret", Secret: true, Required: true, Help: "Secret of the TSIG key, in base64."},
		{Name: "ttl", Type: param.Duration, Default: "5s", Help: "How long resolvers may keep the answer."},
		{Name: "addresses", Type: param.Table, Help: "Addresses to publish for each node, separated by commas; by default the node's first cluster address."},
	},
	Timing:    resources.Timing{Start: 20 * time.Second, Stop: 20 * time.Second, Probe: 20 * time.Second, Interval: 5 * time.Second},
	Check:     check,
	CheckHost: checkHost,
	New:       func(host resources.Host, v param.Values) resources.Driver { return &driver{host: host, values: v} },
}

func check(v param.Values) (resources.Traits, []param.Problem) {
	var problems []param.Problem
	add := func(key, cause, remedy string) {
		problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
	}
	for _, key := range []string{"record", "zone", "key_name"} {
		if _, ok := dns.IsDomainName(v.String(key)); !ok || strings.ContainsAny(v.String(key), " \t\r\n") {
			add(key, fmt.Sprintf("%q is not a domain name", v.String(key)), "write labels separated by dots")
		}
	}
	record, zone := dns.CanonicalName(v.String("record")), dns.CanonicalName(v.String("zone"))
	if len(problems) == 0 && !dns.IsSubDomain(zone, record) {
		add("record", fmt.Sprintf("%s is not in the zone %s", record, zone), "give the full name, zone included")
	}
	host, port, _ := net.SplitHostPort(serverAddress(v.String("server")))
	if number, err := strconv.ParseUint(port, 10, 16); host == "" || number == 0 || err != nil {
		add("server", fmt.Sprintf("%q is not an address", v.String("server")), "write HOST or HOST:PORT")
	}
	if ttl := v.Duration("ttl"); ttl < 0 || ttl%time.Second != 0 || ttl > math.MaxInt32*time.Second {
		add("ttl", fmt.Sprintf("DNS has no TTL of %s", ttl), `give whole seconds, such as "5s"`)
	}
	table := v.Table("addresses")
	for _, node := range slices.Sorted(maps.Keys(table)) {
		if _, err := parseAddresses(table[node]); err != nil {
			add("addresses", fmt.Sprintf("node %s: %v", node, err), "list IP addresses, separated by commas")
		}
	}
	return resources.Traits{Exclusive: "dns " + record}, problems
}

// checkHost does not ask the server, whose absence must not hold anything up.
func checkHost(_ context.Context, v param.Values) []param.Problem {
	if _, err := readSecret(v); err != nil {
		return []param.Problem{{Key: "secret_file", Cause: err.Error(), Remedy: "put the key's base64 secret in that file, and nothing else"}}
	}
	return nil
}

func readSecret(v param.Values) (string, error) {
	path := v.String("secret_file")
	secret, err := param.ReadSecret(path)
	if err != nil {
		return "", err
	}
	secret = strings.TrimSpace(secret)
	if _, err := base64.StdEncoding.DecodeString(secret); err != nil {
		return "", fmt.Errorf("%s does not hold base64", path)
	}
	return secret, nil
}

func serverAddress(server string) string {
	if _, _, err := net.SplitHostPort(server); err == nil {
		return server
	}
	return net.JoinHostPort(strings.Trim(server, "[]"), "53")
}

// parseAddresses returns a list's addresses in order, each once.
func parseAddresses(list string) ([]netip.Addr, error) {
	var addresses []netip.Addr
	for field := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		address, err := netip.ParseAddr(field)
		if err != nil || address.Zone() != "" {
			return nil, fmt.Errorf("%q is not an IP address", field)
		}
		addresses = append(addresses, address.Unmap())
	}
	if len(addresses) == 0 {
		return nil, errors.New("no address is given")
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses), nil
}
