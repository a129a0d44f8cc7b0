package pdu

import (
	"maps"
	"regexp"
	"slices"

	"github.com/gosnmp/gosnmp"

	"github.com/picket-ha/picket/internal/param"
)

var (
	versions = map[string]gosnmp.SnmpVersion{"1": gosnmp.Version1, "2c": gosnmp.Version2c, "3": gosnmp.Version3}
	digests  = map[string]gosnmp.SnmpV3AuthProtocol{"MD5": gosnmp.MD5, "SHA": gosnmp.SHA,
		"SHA-224": gosnmp.SHA224, "SHA-256": gosnmp.SHA256, "SHA-384": gosnmp.SHA384, "SHA-512": gosnmp.SHA512}
	ciphers = map[string]gosnmp.SnmpV3PrivProtocol{"DES": gosnmp.DES, "AES": gosnmp.AES,
		"AES-192": gosnmp.AES192, "AES-256": gosnmp.AES256}
)

var params = []param.Spec{
	{Name: "ip", Aliases: []string{"ipaddr"}, Flag: "a", Required: true, Help: "Address or name of the PDU"},
	{Name: "ipport", Flag: "u", Type: param.Int, Default: "161", Help: "UDP port of the PDU"},
	{Name: "plug", Aliases: []string{"port"}, Flag: "n", Required: true, Help: "Number or name of the outlet"},
	{Name: "snmp_version", Flag: "d", Default: "2c", Choices: slices.Sorted(maps.Keys(versions)), Help: "SNMP version"},
	{Name: "community", Flag: "c", Secret: true, Help: "Community with write access, for versions 1 and 2c"},
	{Name: "username", Aliases: []string{"login"}, Flag: "l", Help: "User name, for version 3"},
	{Name: "password", Aliases: []string{"passwd"}, Flag: "p", Secret: true, Help: "Authentication passphrase, for version 3"},
	{Name: "snmp_auth_prot", Flag: "b", Default: "SHA", Choices: slices.Sorted(maps.Keys(digests)), Help: "Authentication protocol"},
	{Name: "snmp_priv_passwd", Flag: "P", Secret: true, Help: "Privacy passphrase, for version 3"},
	{Name: "snmp_priv_prot", Flag: "B", Default: "AES", Choices: slices.Sorted(maps.Keys(ciphers)), Help: "Privacy protocol"},
	{Name: "snmp_sec_level", Flag: "E", Choices: []string{"authNoPriv", "authPriv"}, Help: "Security level; by default authPriv if there is a privacy passphrase"},
	{Name: "status_oid", Help: "For other models: the column of outlet states, without the outlet number"},
	{Name: "control_oid", Help: "For other models: the column that switches outlets"},
	{Name: "name_oid", Help: "For other models: the column of outlet names, if any"},
	{Name: "state_on", Type: param.Int, Help: "What status_oid reads when the outlet is on"},
	{Name: "state_off", Type: param.Int, Help: "What status_oid reads when the outlet is off"},
	{Name: "turn_on", Type: param.Int, Help: "What to write to control_oid to switch on"},
	{Name: "turn_off", Type: param.Int, Help: "What to write to control_oid to switch off at once"},
}

var numericOID = regexp.MustCompile(`^\.?[0-2](\.[0-9]+)+$`)

func check(v param.Values) []param.Problem {
	problems := slices.Concat(checkSecurity(v), checkModel(v))
	if n, ok := outletNumber(v.String("plug")); ok && n == 0 {
		problems = append(problems, param.Problem{Key: "plug", Cause: "outlets are numbered from 1", Remedy: "give the number printed on the PDU"})
	}
	return problems
}

func checkSecurity(v param.Values) []param.Problem {
	needed, unused := []string{"community"}, []string{"username", "password", "snmp_priv_passwd", "snmp_sec_level"}
	setting := "snmp_version " + v.String("snmp_version")
	if v.String("snmp_version") == "3" {
		needed, unused = []string{"username", "password"}, []string{"community"}
		switch v.String("snmp_sec_level") {
		case "authPriv":
			needed, setting = append(needed, "snmp_priv_passwd"), setting+" with authPriv"
		case "authNoPriv":
			unused, setting = append(unused, "snmp_priv_passwd"), setting+" with authNoPriv"
		}
	}
	var problems []param.Problem
	for _, key := range needed {
		if !v.HasSecret(key) {
			problems = append(problems, param.Problem{Key: key, Cause: setting + " needs it", Remedy: "add it"})
		}
	}
	for _, key := range unused {
		if v.HasSecret(key) {
			problems = append(problems, param.Problem{Key: key, Cause: setting + " does not use it", Remedy: "remove it, or change the version"})
		}
	}
	return problems
}

// checkModel allows no defaults: makers disagree on which number means off.
func checkModel(v param.Values) []param.Problem {
	keys := []string{"status_oid", "control_oid", "state_on", "state_off", "turn_on", "turn_off"}
	if !slices.ContainsFunc(keys, v.Has) && !v.Has("name_oid") {
		return nil
	}
	var problems []param.Problem
	for _, key := range keys {
		if !v.Has(key) {
			problems = append(problems, param.Problem{Key: key, Cause: "a model given by OID needs it", Remedy: "take it from the PDU's MIB"})
		}
	}
	for _, key := range []string{"status_oid", "control_oid", "name_oid"} {
		if v.Has(key) && !numericOID.MatchString(v.String(key)) {
			problems = append(problems, param.Problem{Key: key, Cause: "not a numeric OID", Remedy: "write it like .1.3.6.1.4.1.318.1.1.4.4.2.1.3"})
		}
	}
	for _, pair := range [][2]string{{"state_on", "state_off"}, {"turn_on", "turn_off"}} {
		if v.Has(pair[0]) && v.Has(pair[1]) && v.Int(pair[0]) == v.Int(pair[1]) {
			problems = append(problems, param.Problem{Key: pair[1], Cause: "the same as " + pair[0], Remedy: "take both from the PDU's MIB"})
		}
	}
	return problems
}
