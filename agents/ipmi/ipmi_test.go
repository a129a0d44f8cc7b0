package ipmi

import (
	"maps"
	"strings"
	"testing"

	"github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ipmi/ipmitest"
	"github.com/picket-ha/picket/internal/param"
)

var protocols = map[string]settings{"lanplus": {}, "lan": {"lanplus": "0"}}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agenttest.Run(t, func(t *testing.T, host *agenttest.Host) agents.Configured {
				good, other := embedded(t, host, agenttest.Password), embedded(t, host, "another")
				p := startProxy(t, good)
				p.locked(func() {
					var fault agenttest.Fault
					p.route = func() string {
						fault = host.Fault()
						return map[agenttest.Fault]string{agenttest.Healthy: good, agenttest.Garbage: good, agenttest.Rejecting: other}[fault]
					}
					p.tamper = func(_, reply []byte) [][]byte {
						if fault == agenttest.Garbage {
							return [][]byte{reply[:len(reply)/2], []byte("Chassis Power is off"), {}}
						}
						return [][]byte{reply}
					}
				})
				return configure(t, p.port, protocol)
			})
		})
	}
}

func offAndOn(t *testing.T, device agents.Configured, identity agents.Identity) {
	t.Helper()
	target := agenttest.Target(device)
	target.Identity = identity
	fencer := agents.NewFencer(target)
	defer fencer.Close()
	if _, _, err := fencer.PowerOff(t.Context(), agenttest.Allow); err != nil {
		t.Fatal(err)
	}
	if _, err := fencer.PowerOn(t.Context(), agenttest.Allow); err != nil {
		t.Fatal(err)
	}
}

func TestSwitchesTheSimulator(t *testing.T) {
	for name, changes := range map[string]settings{
		"default":       {},
		"suite 3":       {"cipher": "3", "privlvl": "operator"},
		"1.5":           {"lanplus": "0"},
		"1.5, password": {"lanplus": "0", "auth": "password"},
		"host name":     {"ip": "localhost"},
	} {
		t.Run(name, func(t *testing.T) {
			sim := ipmitest.Start(t)
			offAndOn(t, configure(t, sim.Port, changes), agents.Identity{SystemUUID: ipmitest.GUID})
			if got := sim.Commands(); got != "power 0,power 1" {
				t.Errorf("the BMC recorded %q", got)
			}
		})
	}
}

func TestSwitchesABMCWithOnlySuite17AndNoGUID(t *testing.T) {
	host := &agenttest.Host{}
	port := embedded(t, host, agenttest.Password, bmc.WithCipherSuites([]types.CipherSuiteID{17}))
	if offAndOn(t, configure(t, port, nil), agents.Identity{SystemUUID: ipmitest.GUID}); host.Commands() != 2 {
		t.Errorf("%d commands", host.Commands())
	}
}

func TestAnInterruptIsNoPowerCommand(t *testing.T) {
	sim := ipmitest.Start(t)
	p := startProxy(t, sim.Port)
	_ = login(t, configure(t, p.port, protocols["lan"])).Interrupt(t.Context()) // ipmi_sim has no processor to interrupt
	p.locked(func() {
		sent, _ := parsePacket(p.requests[len(p.requests)-1])
		if chassisControl, pulseInterrupt := byte(2), byte(4); parseRequest(sent.payload).command != chassisControl || sent.payload[requestData] != pulseInterrupt {
			t.Errorf("sent %x", sent.payload)
		}
	})
}

func TestUsesTheBMCKey(t *testing.T) {
	const key = "0102030405060708090a0b0c0d0e0f10"
	sim := ipmitest.Start(t, "bmc_key "+key)
	offAndOn(t, configure(t, sim.Port, settings{"hexadecimal_kg": key}), agents.Identity{})
	if health := agents.Check(t.Context(), configure(t, sim.Port, nil), agents.Identity{}); !strings.Contains(health.Problem, "hexadecimal_kg") {
		t.Errorf("without the key: %+v", health)
	}
}

func TestChecksNameTheCause(t *testing.T) {
	t.Parallel()
	sim := ipmitest.Start(t)
	_, silent := listen(t)
	for want, changes := range map[string]settings{
		`wrong password for user "admin"`: {"password": "wrong"},
		`no user "nobody"`:                {"username": "nobody", "lanplus": "0"},
		"longer than 20 bytes":            {"password": strings.Repeat("x", 21)},
		"no cipher suite of [17]":         {"cipher": "17"},
		"denied permission":               {"username": ipmitest.Viewer, "lanplus": "0"},
		"privilege level is too low":      {"username": ipmitest.Viewer, "privlvl": "user"},
		"unreachable":                     {"ipport": silent, "login_timeout": "0.1"},
	} {
		if health := agents.Check(t.Context(), configure(t, sim.Port, changes), agents.Identity{}); !strings.Contains(health.Problem, want) {
			t.Errorf("%v gives %q, want %q", changes, health.Problem, want)
		}
	}
	other := agents.Identity{SystemUUID: "4c4c4544-0042-3510-8051-b3c04f564d32"}
	if health := agents.Check(t.Context(), configure(t, sim.Port, nil), other); !health.Mismatch {
		t.Errorf("another machine's BMC: %+v", health)
	}
	if got := sim.Commands(); got != "" {
		t.Errorf("checks sent %q", got)
	}
}

// ipmi_sim has 63 sessions, and keeps an abandoned one for 30 seconds.
func TestNoSessionIsLeaked(t *testing.T) {
	sim := ipmitest.Start(t)
	for want, changes := range map[string]settings{"": {}, "wrong password": {"password": "wrong"}} {
		for range 70 {
			s, err := agents.Login(t.Context(), configure(t, sim.Port, changes), agents.Identity{})
			if err == nil {
				s.Close()
			}
			if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Fatalf("%v gives %v, want %q", changes, err, want)
			}
		}
	}
}

func TestUnsafeOrImpossibleSettingsAreRefusedByName(t *testing.T) {
	agent := LikeIpmilan()
	for key, value := range (settings{
		"ip": "bmc:623", "ipport": "0", "username": "seventeen-letters", "cipher": "0", "auth": "none", "hexadecimal_kg": "xyz",
		"ipmitool_timeout": "0", "target": "0x82", "use_sudo": "1", "ipmitool_path": "/opt/ipmitool", "sudo_path": "/opt/sudo",
	}) {
		raw := settings{"ip": "[::1]"}
		maps.Copy(raw, settings{key: value})
		values, _ := param.CheckText(agent.AllParams(), raw)
		if problems := agent.Validate(values); len(problems) == 0 || problems[0].Key != key {
			t.Errorf("%s=%s gives %v", key, value, problems)
		}
	}
}
