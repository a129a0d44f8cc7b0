package pdu_test

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"testing"

	"github.com/gosnmp/gosnmp"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/internal/expect"
	"github.com/picket-ha/picket/agents/pdu"
	"github.com/picket-ha/picket/agents/pdu/pdutest"
	"github.com/picket-ha/picket/internal/lab/nstest"
)

type settings = map[string]string

func TestMain(m *testing.M) { nstest.Main(m) }

// start serves a PDU whose second outlet feeds host. The others must be left alone.
func start(t *testing.T, host *agenttest.Host, plug string, tamper func(*gosnmp.SnmpPacket)) agents.Configured {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	spare := pdutest.Outlet{Name: "spare",
		Read: func() agents.Power { return agents.Off },
		Set:  func(agents.Power) { t.Error("another outlet was switched") }}
	relay := func() agents.Power { // has no state between on and off
		if host.Read(); host.IsOff() {
			return agents.Off
		}
		return agents.On
	}
	fake := &pdutest.PDU{Community: agenttest.Password, Fault: host.Fault, Tamper: tamper,
		Outlets: []pdutest.Outlet{spare, {Name: "db a", Read: relay, Set: host.Set}, spare}}
	go fake.Serve(conn)
	return expect.Valid(t, pdu.Agent, settings{"ipaddr": "127.0.0.1", "port": plug, "login_timeout": "30",
		"ipport": strconv.Itoa(conn.LocalAddr().(*net.UDPAddr).Port), "community": agenttest.Password})
}

func TestConformance(t *testing.T) {
	agenttest.Run(t, func(t *testing.T, host *agenttest.Host) agents.Configured { return start(t, host, "2", nil) })
}

func TestOutletIsFoundByAUniqueName(t *testing.T) {
	host := &agenttest.Host{}
	expect.Fence(t, start(t, host, "spare", nil), `2 outlets are named "spare"`)
	expect.Fence(t, start(t, host, "db", nil), `0 outlets are named "db"`)
	expect.Check(t, start(t, host, "9", nil), "does not know the machine")
	want := []agents.Outlet{{ID: "1", Alias: "spare", Power: agents.Off}, {ID: "2", Alias: "db a", Power: agents.On}, {ID: "3", Alias: "spare", Power: agents.Off}}
	if got := expect.List(t, start(t, host, "2", nil)); !slices.Equal(got, want) {
		t.Errorf("the list is %v, want %v", got, want)
	}
	expect.Fence(t, start(t, host, "db a", nil), "")
	if !host.IsOff() {
		t.Error("the host is on")
	}
}

func TestOnlyTheAnswerToTheQuestionConfirms(t *testing.T) {
	const status = ".1.3.6.1.4.1.318.1.1.12.3.5.1.1.4."
	for name, change := range map[string]func(*gosnmp.SnmpPacket){
		"another outlet":     func(p *gosnmp.SnmpPacket) { p.Variables[0].Name = status + "3" },
		"an earlier request": func(p *gosnmp.SnmpPacket) { p.RequestID -= 100 },
		"no request":         func(p *gosnmp.SnmpPacket) { p.RequestID = 0 },
		"an error":           func(p *gosnmp.SnmpPacket) { p.Error = gosnmp.GenErr },
		"an unknown state":   func(p *gosnmp.SnmpPacket) { p.Variables[0].Value = 4 },
		"text":               func(p *gosnmp.SnmpPacket) { p.Variables[0].Type, p.Variables[0].Value = gosnmp.OctetString, "2" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expect.Fence(t, expect.Impatient(start(t, &agenttest.Host{Stuck: true}, "2", func(p *gosnmp.SnmpPacket) {
				if p.Variables[0].Name == status+"2" {
					p.Variables[0].Value = 2
					change(p)
				}
			})), "not confirmed")
		})
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	other := settings{"community": "c", "status_oid": "1.3.1", "control_oid": "1.3.2", "state_on": "1", "state_off": "0", "turn_on": "1", "turn_off": "0"}
	for _, c := range []struct {
		key         string
		base, extra settings
	}{
		{"community", nil, nil},
		{"plug", nil, settings{"community": "c", "plug": "0"}},
		{"username", nil, settings{"community": "c", "username": "u"}},
		{"password", nil, settings{"snmp_version": "3", "username": "u"}},
		{"snmp_priv_passwd", nil, settings{"snmp_version": "3", "username": "u", "password": "p", "snmp_sec_level": "authPriv"}},
		{"snmp_sec_level", nil, settings{"snmp_version": "3", "username": "u", "password": "p", "snmp_sec_level": "noAuthNoPriv"}},
		{"status_oid", other, settings{"status_oid": "PowerNet-MIB::sPDUOutletCtl"}},
		{"state_off", other, settings{"state_off": "1"}},
	} {
		raw := settings{"ip": "pdu.example", "plug": "1"}
		maps.Copy(raw, c.base)
		maps.Copy(raw, c.extra)
		expect.Refused(t, pdu.Agent, raw, c.key)
	}
}
