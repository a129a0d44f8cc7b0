package ipmi

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ipmi/ipmitest"
)

// saysOff is a Get Chassis Status reply that the library would match to a request.
func saysOff(r request) []byte {
	return []byte{0x81, 0x04, 0x7b, 0x20, r.sequence << 2, 0x01, 0x00, 0x00, 0x00, 0x00, 0x00}
}

func sessionless(message []byte) []byte {
	return append([]byte{rmcpVersion, 0, 0xff, classIPMI, 0, 0, 0, 0, 0, 0, 0, 0, 0, byte(len(message))}, message...)
}

// wrap20 builds an in-session datagram with the next sequence number, signed if the flags say so.
func (g *guard20) wrap20(flags byte, payload []byte) []byte {
	d := []byte{rmcpVersion, 0, 0xff, classIPMI, byte(types.AuthTypeRMCPPlus), flags}
	d = le.AppendUint32(le.AppendUint32(d, g.consoleID), g.sequence+1)
	d = append(le.AppendUint16(d, uint16(len(payload))), payload...)
	if flags&flagSigned == 0 {
		return d
	}
	pad := (4 - (len(d)+2)%4) % 4
	d = append(append(d, bytes.Repeat([]byte{0xff}, pad)...), byte(pad), classIPMI)
	signature, _ := crypto.SessionIntegrityAuthCode(g.integrity, d[rmcpSize:], g.k1, "")
	return append(d, signature...)
}

func (g *guard20) encrypt(message []byte) []byte {
	payload, _ := crypto.EncryptAESPayload(message, g.k2, make([]byte, 16))
	return payload
}

// A forgery makes a false reply from the guard's knowledge and the true exchange.
type forgery func(g guard, request, reply []byte) []byte

func on20(forge func(g *guard20) []byte) forgery {
	return func(g guard, _, _ []byte) []byte { return forge(g.(*guard20)) }
}

const sealed = flagSigned | flagEncrypted

func reflected(_ guard, request, _ []byte) []byte { return request }

var forgeries = map[string]map[string]forgery{
	"lanplus": {
		"sessionless":          on20(func(g *guard20) []byte { return sessionless(saysOff(g.pending)) }),
		"in the clear":         on20(func(g *guard20) []byte { return g.wrap20(0, saysOff(g.pending)) }),
		"signed, in the clear": on20(func(g *guard20) []byte { return g.wrap20(flagSigned, saysOff(g.pending)) }),
		"unsigned":             on20(func(g *guard20) []byte { return g.wrap20(flagEncrypted, g.encrypt(saysOff(g.pending))) }),
		"wrongly signed": on20(func(g *guard20) []byte {
			d := g.wrap20(sealed, g.encrypt(saysOff(g.pending)))
			d[len(d)-1] ^= 1
			return d
		}),
		"signed, with part of a block": on20(func(g *guard20) []byte { return g.wrap20(sealed, g.encrypt(saysOff(g.pending))[:31]) }),
		"signed, with only an IV":      on20(func(g *guard20) []byte { return g.wrap20(sealed, make([]byte, 16)) }),
		"signed, with too much padding": on20(func(g *guard20) []byte {
			block, _ := crypto.EncryptAES(bytes.Repeat([]byte{0xff}, 16), g.k2[:16], make([]byte, 16))
			return g.wrap20(sealed, append(make([]byte, 16), block...))
		}),
		"the request itself": reflected,
	},
	"lan": {
		"sessionless": func(g guard, _, _ []byte) []byte { return sessionless(saysOff(g.(*guard15).pending)) },
		"one bit changed": func(_ guard, _, reply []byte) []byte {
			p, _ := parsePacket(reply)
			p.payload[replyData] &^= 1
			return reply
		},
		"the request itself": reflected,
	},
}

func TestAForgedOffIsPassedOver(t *testing.T) {
	sim := ipmitest.Start(t)
	for protocol, kinds := range forgeries {
		for name, forge := range kinds {
			t.Run(protocol+"/"+name, func(t *testing.T) {
				p := startProxy(t, sim.Port)
				d := login(t, configure(t, p.port, protocols[protocol]))
				p.locked(func() {
					p.tamper = func(request, reply []byte) [][]byte {
						d.link.mu.Lock()
						defer d.link.mu.Unlock()
						return [][]byte{forge(d.link.guard, request, bytes.Clone(reply)), reply}
					}
				})
				mustRead(t, d, agents.On)
			})
		}
	}
}

// This shows that the forgeries above fail only for the flaw that each is named after.
func TestAReplyMadeWithTheSessionKeysIsAccepted(t *testing.T) {
	p := startProxy(t, ipmitest.Start(t).Port)
	d := login(t, configure(t, p.port, nil))
	p.locked(func() {
		p.tamper = func(_, _ []byte) [][]byte {
			d.link.mu.Lock()
			defer d.link.mu.Unlock()
			g := d.link.guard.(*guard20)
			return [][]byte{g.wrap20(sealed, g.encrypt(saysOff(g.pending)))}
		}
	})
	mustRead(t, d, agents.Off)
}

// The library matches replies by a number that repeats after 63 requests.
func TestAGenuineOffFromEarlierIsPassedOver(t *testing.T) {
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			host := &agenttest.Host{}
			host.Set(agents.Off)
			p := startProxy(t, embedded(t, host, agenttest.Password))
			d := login(t, configure(t, p.port, protocol))
			mustRead(t, d, agents.Off)
			host.Set(agents.On)
			p.locked(func() {
				off := p.replies[len(p.replies)-1]
				p.tamper = func(_, reply []byte) [][]byte { return [][]byte{off, reply} }
			})
			for range 70 {
				mustRead(t, d, agents.On)
			}
		})
	}
}

func TestARecordedSessionCannotBePlayedBack(t *testing.T) {
	t.Parallel()
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := &agenttest.Host{}
			host.Set(agents.Off)
			p := startProxy(t, embedded(t, host, agenttest.Password))
			device := configure(t, p.port, protocol)
			mustRead(t, login(t, device), agents.Off)
			host.Set(agents.On)
			p.locked(func() {
				recorded, next := p.replies, 0
				player, port := listen(t)
				device.Values["ipport"] = configure(t, port, nil).Values["ipport"]
				go func() {
					for ; next < len(recorded); next++ {
						if _, from, err := player.ReadFrom(make([]byte, 2048)); err == nil {
							_, _ = player.WriteTo(recorded[next], from)
						}
					}
				}()
			})
			device.Values["login_timeout"] = time.Second
			if health := agents.Check(t.Context(), device, agents.Identity{}); health.Power != agents.Unknown {
				t.Errorf("believed %+v", health)
			}
		})
	}
}

func TestAnUnansweredRequestEndsTheSession(t *testing.T) {
	p := startProxy(t, ipmitest.Start(t).Port)
	d := login(t, configure(t, p.port, nil))
	ctx, cancel := context.WithCancel(t.Context())
	p.locked(func() { p.tamper = func(_, _ []byte) [][]byte { cancel(); return nil } })
	if _, err := d.Read(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("error %v", err)
	}
	p.locked(func() { p.tamper = nil })
	if _, err := d.Read(t.Context()); !errors.Is(err, agents.ErrUnreachable) {
		t.Errorf("error %v", err)
	}
}

func TestADowngradeIsRefused(t *testing.T) {
	sim := ipmitest.Start(t)
	for name, test := range map[string]struct {
		settings
		weaken func(packet)
		want   string
	}{
		"no integrity": {nil, func(p packet) {
			if p.kind == types.PayloadTypeRmcpOpenSessionResponse && len(p.payload) >= 36 {
				p.payload[24], p.payload[32] = 0, 0
			}
		}, "no cipher suite"},
		"clear-text password": {protocols["lan"], func(p packet) {
			if parseRequest(p.payload).command == getCapabilities {
				p.payload[replyData+1] = 1<<types.AuthTypeNone | 1<<types.AuthTypePassword
			}
		}, "no acceptable IPMI 1.5 authentication"},
	} {
		p := startProxy(t, sim.Port)
		p.locked(func() {
			p.tamper = func(_, reply []byte) [][]byte {
				parsed, _ := parsePacket(reply)
				test.weaken(parsed)
				return [][]byte{reply}
			}
		})
		if health := agents.Check(t.Context(), configure(t, p.port, test.settings), agents.Identity{}); !strings.Contains(health.Problem, test.want) {
			t.Errorf("%s: %+v", name, health)
		}
		p.locked(func() {
			if bytes.Contains(bytes.Join(p.requests, nil), []byte(agenttest.Password)) {
				t.Errorf("%s: the password was sent", name)
			}
		})
	}
}

func TestASuiteThatIsIgnoredGivesWayToTheNext(t *testing.T) {
	t.Parallel()
	sim := ipmitest.Start(t)
	p := startProxy(t, sim.Port)
	p.locked(func() {
		p.route = func() string {
			if r, _ := parsePacket(p.requests[len(p.requests)-1]); r.kind == types.PayloadTypeRmcpOpenSessionRequest && r.payload[12] == byte(types.AuthAlg_HMAC_SHA256) {
				return ""
			}
			return sim.Port
		}
	})
	mustRead(t, login(t, configure(t, p.port, settings{"ipmitool_timeout": "1"})), agents.On)
}

// FuzzGuard replays a real session up to some step and then offers any datagram.
// Nothing may panic, and within the session only the true reply may be admitted.
func FuzzGuard(f *testing.F) {
	type transcript struct {
		requests, replies [][]byte
		guard             func() guard
	}
	var first uint32 // the 1.5 session's first sequence number
	sessions := map[bool]*transcript{
		true:  {guard: func() guard { return newGuard20(17, ipmitest.Admin, []byte(agenttest.Password), nil) }},
		false: {guard: func() guard { return &guard15{password: []byte(agenttest.Password), sequence: first - 1} }},
	}
	for lanplus, session := range sessions {
		p := startProxy(f, embedded(f, &agenttest.Host{}, agenttest.Password))
		mustRead(f, login(f, configure(f, p.port, protocols[map[bool]string{true: "lanplus", false: "lan"}[lanplus]])), agents.On)
		p.locked(func() { session.requests, session.replies = p.requests, p.replies })
		if !lanplus {
			activate, _ := parsePacket(session.requests[2])
			first = le.Uint32(activate.payload[requestData+18:])
		}
		for step, reply := range session.replies {
			f.Add(lanplus, uint8(step), []byte{}, reply[:len(reply)-5])
			f.Add(lanplus, uint8(step), []byte{0, 0, 0, 0, 0, flagEncrypted}, []byte{})
		}
	}
	f.Fuzz(func(t *testing.T, lanplus bool, step uint8, flips, instead []byte) {
		session := sessions[lanplus]
		g, last := session.guard(), int(step)%len(session.replies)
		for i := range last + 1 {
			err := g.outgoing(bytes.Clone(session.requests[i]))
			if i < last {
				err = errors.Join(err, g.incoming(bytes.Clone(session.replies[i])))
			}
			if err != nil {
				t.Fatalf("step %d of a true session: %v", i, err)
			}
		}
		datagram := instead
		if len(instead) == 0 {
			datagram = bytes.Clone(session.replies[last])
			for i := range min(len(flips), len(datagram)) {
				datagram[i] ^= flips[i]
			}
		}
		inSession := g.established()
		if g.incoming(datagram) != nil {
			return
		}
		_ = new(types.Rmcp).Unpack(datagram) // the library must survive what is admitted
		got, _ := parsePacket(datagram)
		if want, _ := parsePacket(session.replies[last]); inSession && !bytes.Equal(got.payload, want.payload) {
			t.Errorf("admitted %x", datagram)
		}
	})
}
