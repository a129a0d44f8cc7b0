package ipmi

import (
	"bytes"
	"context"
	"maps"
	"net"
	"strconv"
	"sync"
	"testing"

	"github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/internal/expect"
	"github.com/picket-ha/picket/agents/ipmi/ipmitest"
)

type settings = map[string]string

// configure describes the BMC on a loopback port, with time to spare for a busy machine.
func configure(t testing.TB, port string, changes settings) agents.Configured {
	t.Helper()
	raw := settings{"ip": "127.0.0.1", "ipport": port, "username": ipmitest.Admin, "password": agenttest.Password,
		"login_timeout": "30", "ipmitool_timeout": "5"}
	maps.Copy(raw, changes)
	return expect.Valid(t, Agent, raw)
}

func listen(t testing.TB) (*net.UDPConn, string) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return socket, strconv.Itoa(socket.LocalAddr().(*net.UDPAddr).Port)
}

type (
	hardware struct {
		hal.HAL
		chassis hal.ChassisHAL
	}
	hostChassis struct {
		hal.ChassisHAL
		host *agenttest.Host
	}
)

func (h hardware) Chassis() hal.ChassisHAL { return h.chassis }

func (c hostChassis) PowerState(context.Context) (bool, error) {
	return c.host.Read() != agents.Off, nil
}

func (c hostChassis) SetPower(_ context.Context, on bool) error {
	c.host.Set(map[bool]agents.Power{true: agents.On, false: agents.Off}[on])
	return nil
}

// embedded starts go-ipmi's BMC, which unlike ipmi_sim has suite 17, and returns its port.
func embedded(t testing.TB, host *agenttest.Host, password string, options ...bmc.Option) string {
	base := mock.New()
	b := bmc.New(bmc.DeviceInfo{IPMIVersion: 0x20}, [16]byte{1}, hardware{base, hostChassis{base.Chassis(), host}}, options...)
	user, err := b.Users.Add(2, ipmitest.Admin)
	if err != nil {
		t.Fatal(err)
	}
	user.SetPassword([]byte(password))
	user.Enabled = true
	user.ChannelAccess[1] = bmc.UserChannelAccess{MaxPrivilege: bmc.PrivilegeLevelAdministrator, Enabled: true}
	socket, port := listen(t)
	go func() { _ = server.NewServer(b, udp.Wrap(socket)).Serve(t.Context()) }()
	return port
}

// proxy stands between the agent and a BMC, for one agent socket at a time.
type proxy struct {
	port string
	mu   sync.Mutex
	// route, if set, picks the BMC's port for a request, or "" to lose it.
	route func() string
	// tamper, if set, gives the datagrams to deliver in place of a reply.
	tamper   func(request, reply []byte) [][]byte
	requests [][]byte
	replies  [][]byte
}

func startProxy(t testing.TB, bmcPort string) *proxy {
	front, port := listen(t)
	back, _ := listen(t)
	p := &proxy{port: port}
	var agent net.Addr
	pump := func(socket *net.UDPConn, handle func(datagram []byte, from net.Addr)) {
		for buffer := make([]byte, 2048); ; {
			n, from, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			p.locked(func() { handle(bytes.Clone(buffer[:n]), from) })
		}
	}
	go pump(front, func(request []byte, from net.Addr) {
		agent, p.requests = from, append(p.requests, request)
		to := bmcPort
		if p.route != nil {
			to = p.route()
		}
		if number, err := strconv.Atoi(to); err == nil {
			_, _ = back.WriteTo(request, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: number})
		}
	})
	go pump(back, func(reply []byte, _ net.Addr) {
		deliver := [][]byte{reply}
		if p.tamper != nil {
			deliver = p.tamper(p.requests[len(p.requests)-1], bytes.Clone(reply))
		}
		p.replies = append(p.replies, reply)
		for _, datagram := range deliver {
			_, _ = front.WriteTo(datagram, agent)
		}
	})
	return p
}

func (p *proxy) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func login(t testing.TB, c agents.Configured) *device {
	t.Helper()
	d, err := open(t.Context(), c.Values)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close(t.Context()) })
	return d.(*device)
}

func mustRead(t testing.TB, d *device, want agents.Power) {
	t.Helper()
	if got, err := d.Read(t.Context()); err != nil || got.Power != want {
		t.Fatalf("read %+v with error %v, want power %v", got, err, want)
	}
}
