package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// hostName wants a letter in the last label, so that a mistyped IPv4 address is
// not taken for a name.
var hostName = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_-]*[a-z0-9])?\.)*([a-z0-9][a-z0-9_-]*)?[a-z]([a-z0-9_-]*[a-z0-9])?\.?$`)

const maxHostName = 253

// splitAddress reads an IP address or host name with an optional port, and
// gives the host one spelling. The host is empty if it stands for all
// addresses, and the port is zero if none is given.
func splitAddress(text string) (host string, port int, err error) {
	host = strings.TrimSpace(text)
	if host == "" {
		return "", 0, errors.New("it is empty")
	}
	if strings.Contains(host, "/") {
		return "", 0, errors.New("it has a prefix length or a scheme")
	}
	if name, portText, err := net.SplitHostPort(host); err == nil {
		number, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || number == 0 {
			return "", 0, errors.New("its port is not a number from 1 to 65535")
		}
		host, port = name, int(number)
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	ip, err := netip.ParseAddr(host)
	switch ip = ip.Unmap(); {
	case host == "" || ip.IsUnspecified():
		return "", port, nil
	case ip.IsMulticast():
		return "", 0, errors.New("it is a multicast address")
	case ip.Is6() && ip.IsLinkLocalUnicast() && ip.Zone() == "":
		return "", 0, errors.New("it is link-local and names no interface, as in fe80::1%eth0")
	case err == nil && !strings.ContainsAny(ip.Zone(), "[]: "):
		return ip.String(), port, nil
	case len(host) > maxHostName || !hostName.MatchString(strings.ToLower(host)):
		return "", 0, errors.New("it is neither an IP address nor a host name")
	}
	return strings.ToLower(host), port, nil
}

// addresses returns each of texts as host:port. A listener may leave the host empty.
func (r *reader) addresses(at place, texts []string, listener bool) []string {
	if !r.within(at, len(texts), MaxAddresses) {
		return nil
	}
	var all []string
	for _, text := range texts {
		host, port, err := splitAddress(text)
		if err == nil && host == "" && !listener {
			err = errors.New("it names no host for the other members to reach")
		}
		if err != nil {
			r.refuse(at, fmt.Sprintf("%.80q cannot be used: %v", text, err), `write an address such as "192.0.2.1", "db1.example.com:7846" or "[2001:db8::1]:7846"`)
			continue
		}
		if port == 0 {
			port = DefaultPort
		}
		all = append(all, net.JoinHostPort(host, strconv.Itoa(port)))
	}
	return all
}

func (r *reader) httpAddress(at place, text string) string {
	if text == "" {
		return ""
	}
	host, port, err := splitAddress(text)
	if err == nil && port == 0 {
		err = errors.New("it has no port")
	}
	if err != nil {
		r.refuse(at, fmt.Sprintf("%.80q cannot be used: %v", text, err), `write ":7847" for every address, or host and port as in "127.0.0.1:7847"`)
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}
