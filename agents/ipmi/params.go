package ipmi

import (
	"encoding/hex"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/picket-ha/picket/internal/param"
)

var params = []param.Spec{
	{Name: "ip", Aliases: []string{"ipaddr"}, Flag: "a", Required: true, Help: "IP address or host name of the BMC"},
	{Name: "ipport", Flag: "u", Type: param.Int, Default: "623", Help: "UDP port of the BMC"},
	{Name: "username", Aliases: []string{"login"}, Flag: "l", Required: true, Help: "User name on the BMC"},
	{Name: "password", Aliases: []string{"passwd"}, Flag: "p", Secret: true, Required: true, Help: "That user's password"},
	{Name: "lanplus", Flag: "P", Type: param.Bool, Default: "true", Help: "Speak IPMI 2.0, and not 1.5"},
	{Name: "cipher", Flag: "C", Type: param.Int, Help: "IPMI 2.0 cipher suite: 17 or 3; unless given, both are tried"},
	{Name: "auth", Flag: "A", Choices: []string{"md5", "password", "none"}, Help: "IPMI 1.5 authentication type; unless given, MD5 or MD2"},
	{Name: "privlvl", Flag: "L", Default: "administrator", Choices: []string{"callback", "user", "operator", "administrator"},
		Help: "Privilege level of the session; switching power takes operator or above"},
	{Name: "hexadecimal_kg", Secret: true, Help: "The BMC's key (Kg) in hexadecimal, if it has one"},
	{Name: "ipmitool_timeout", Type: param.Duration, Default: "1s", Help: "Wait for a reply before a request is sent again"},
}

// usableSuites sign and encrypt every message, and rest on neither MD5 nor RC4. The stronger comes first.
var usableSuites = []int{17, 3}

var privileges = map[string]types.PrivilegeLevel{
	"callback":      types.PrivilegeLevelCallback,
	"user":          types.PrivilegeLevelUser,
	"operator":      types.PrivilegeLevelOperator,
	"administrator": types.PrivilegeLevelAdministrator,
}

// The sizes that the protocol gives its fields.
const (
	maxUser       = 16
	maxPassword15 = 16
	keySize       = 20
)

func check(v param.Values) (problems []param.Problem) {
	refuse := func(wrong bool, key, cause, remedy string) {
		if wrong {
			problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
		}
	}
	lanplus := v.Bool("lanplus")
	_, notAddress := netip.ParseAddr(host(v))
	refuse(notAddress != nil && strings.ContainsAny(host(v), ":/@ "), "ip",
		"is not an IP address or a host name", "give the address alone, and any port in ipport")
	refuse(len(v.String("username")) > maxUser, "username", "is longer than the 16 bytes that IPMI allows", "give the name as the BMC has it")
	refuse(v.Has("cipher") && !slices.Contains(usableSuites, v.Int("cipher")), "cipher",
		"only suites 17 and 3 protect the BMC's replies well enough to trust an \"off\"", "remove the key, and enable one of them on the BMC")
	refuse(!lanplus && v.String("auth") == "none", "auth",
		"without authentication anyone could forge \"off\"", "use md5, or set lanplus")
	refuse(!lanplus && v.HasSecret("hexadecimal_kg"), "hexadecimal_kg", "IPMI 1.5 has no such key", "set lanplus")
	refuse(v.Has("ipmitool_timeout") && v.Duration("ipmitool_timeout") <= 0, "ipmitool_timeout", "leaves no time for a reply", "give a time above zero")
	if _, err := parseKg(v.String("hexadecimal_kg")); err != nil {
		refuse(true, "hexadecimal_kg", err.Error(), "copy the key from the BMC's settings")
	}
	return problems
}

func host(v param.Values) string { return strings.Trim(v.String("ip"), "[]") }

// parseKg returns nil for no key and for the all-zero one, which means the same.
func parseKg(text string) ([]byte, error) {
	key, err := hex.DecodeString(strings.TrimPrefix(text, "0x"))
	if err != nil || len(key) > keySize {
		return nil, errors.New("is not up to 40 hexadecimal digits, in pairs")
	}
	if !slices.ContainsFunc(key, func(b byte) bool { return b != 0 }) {
		return nil, nil
	}
	return key, nil
}
