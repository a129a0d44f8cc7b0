package redfish

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

var params = []param.Spec{
	{Name: "ip", Aliases: []string{"ipaddr"}, Flag: "a", Required: true, Help: "Address or name of the BMC, with an optional :port"},
	{Name: "ipport", Flag: "u", Type: param.Int, Help: "TCP port of the BMC; by default 443, or 80 with ssl=0"},
	{Name: "username", Aliases: []string{"login"}, Flag: "l", Required: true, Help: "Login name"},
	{Name: "password", Aliases: []string{"passwd"}, Flag: "p", Required: true, Secret: true, Help: "Login password"},
	{Name: "redfish_uri", Default: "/redfish/v1", Help: "Path of the service root"},
	{Name: "systems_uri", Help: "Path of the system to fence; needed when the BMC has several"},
	{Name: "ca_file", Help: "PEM file of the authorities to trust in place of the system's"},
	{Name: "fingerprint", Help: "SHA-256 fingerprint of the one certificate to trust"},
	{Name: "ssl", Flag: "z", Type: param.Bool, Default: "true", Help: "Use HTTPS; without it the password travels in the clear"},
	{Name: "ssl_secure", Type: param.Bool, Help: "Verify the certificate, which is the default"},
	{Name: "ssl_insecure", Type: param.Bool, Help: "Accept any certificate"},
}

// LikeStock returns Agent as a stand-in for fence_redfish, which has one more
// parameter. A value that asks for no more than its default there may pass.
func LikeStock() agents.Agent {
	const key = "gnutlscli_path"
	a := Agent
	a.Params = slices.Concat(a.Params, []param.Spec{{Name: key, Help: "Refused: gnutls-cli is not run"}})
	a.Check = func(v param.Values) []param.Problem {
		problems := check(v)
		if v.Has(key) && v.String(key) != "/usr/bin/gnutls-cli" {
			problems = append(problems, param.Problem{Key: key, Cause: "cannot be honoured, since this agent runs no other program", Remedy: "remove it"})
		}
		return problems
	}
	return a
}

func check(v param.Values) []param.Problem {
	var problems []param.Problem
	add := func(key, cause, remedy string) {
		problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
	}
	if _, err := origin(param.Values{"ip": v.String("ip")}); v.Has("ip") && err != nil {
		add("ip", err.Error(), "write it like bmc.example.net, 192.0.2.1 or [2001:db8::1]:8443")
	}
	for _, key := range []string{"redfish_uri", "systems_uri"} {
		if v.Has(key) && !strings.HasPrefix(v.String(key), "/") {
			add(key, "not a path on the BMC", "start it with /, as in /redfish/v1")
		}
	}
	if _, err := parseFingerprint(v.String("fingerprint")); v.Has("fingerprint") && err != nil {
		add("fingerprint", err.Error(), "copy it from: openssl x509 -noout -fingerprint -sha256")
	}

	var trust []string
	for _, key := range []string{"ca_file", "fingerprint"} {
		if v.Has(key) {
			trust = append(trust, key)
		}
	}
	if v.Bool("ssl_insecure") {
		trust = append(trust, "ssl_insecure")
	}
	switch {
	case len(trust) > 1:
		add(trust[1], "contradicts "+trust[0], "keep one of them")
	case v.Bool("ssl_insecure") && v.Bool("ssl_secure"):
		add("ssl_insecure", "contradicts ssl_secure", "keep one of them")
	case len(trust) == 1 && !usesTLS(v):
		add("ssl", "is off, so "+trust[0]+" would protect nothing", "remove ssl")
	}
	return problems
}

func usesTLS(v param.Values) bool {
	return v.Bool("ssl") || v.Bool("ssl_secure") || v.Bool("ssl_insecure")
}

// origin returns the scheme, host and port of the BMC. As in fence_redfish, a
// port in ip wins over ipport.
func origin(v param.Values) (*url.URL, error) {
	scheme, port := "https", "443"
	if !usesTLS(v) {
		scheme, port = "http", "80"
	}
	if v.Has("ipport") {
		port = strconv.Itoa(v.Int("ipport"))
	}
	host := v.String("ip")
	if h, p, err := net.SplitHostPort(host); err == nil {
		host, port = h, p
	} else {
		host = strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return nil, errors.New("not a host with an optional port")
	}
	if _, err := netip.ParseAddr(host); err != nil && (host == "" || strings.ContainsAny(host, "/:@?#%[] ")) {
		return nil, errors.New("not a host with an optional port")
	}
	return &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, port)}, nil
}

func parseFingerprint(text string) ([sha256.Size]byte, error) {
	digits, err := hex.DecodeString(strings.ReplaceAll(text, ":", ""))
	if err != nil || len(digits) != sha256.Size {
		return [sha256.Size]byte{}, fmt.Errorf("not %d hexadecimal bytes", sha256.Size)
	}
	return [sha256.Size]byte(digits), nil
}
