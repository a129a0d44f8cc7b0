package fencing

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/agents/pdu/pdutest"
	"github.com/picket-ha/picket/agents/redfish/redfishtest"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/bmc"
	"github.com/picket-ha/picket/internal/lab/cluster"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

// supply is a host's power, which lasts while any of its cords is live.
type supply struct {
	host  *lab.Host
	mu    sync.Mutex
	cords []*cord
	cuts  []time.Time
}

// cord is what one fake device switches.
type cord struct {
	*supply
	dead     bool
	slow     bool         // a power-off is accepted, and waits for finish
	pending  bool         // one is waiting
	shows    agents.Power // meanwhile
	commands []agents.Power
}

func (s *supply) cord() *cord {
	c := &cord{supply: s}
	s.cords = append(s.cords, c)
	return c
}

// cordOf gives a host its only cord.
func cordOf(h *lab.Host) *cord { return (&supply{host: h}).cord() }

func (s *supply) PoweredOff(since time.Time) (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.cuts, since.Before); i >= 0 {
		return s.cuts[i], true
	}
	return time.Time{}, false
}

func (c *cord) read() agents.Power {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.pending:
		return c.shows
	case c.dead:
		return agents.Off
	}
	return agents.On
}

func (c *cord) set(to agents.Power) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commands = append(c.commands, to)
	if c.slow && to == agents.Off {
		c.pending = true
	} else {
		c.turn(to)
	}
}

// turn needs c.mu held.
func (c *cord) turn(to agents.Power) {
	c.dead = to == agents.Off
	if slices.ContainsFunc(c.cords, func(c *cord) bool { return !c.dead }) {
		c.host.PowerOn()
	} else {
		c.host.PowerOff()
		c.cuts = append(c.cuts, time.Now())
	}
}

// switchByHand is no command, and so is not on record as one.
func (c *cord) switchByHand(to agents.Power) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn(to)
}

// linger makes a power-off wait for finish, and sets what is read meanwhile.
func (c *cord) linger(shows agents.Power) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slow, c.shows = true, shows
}

func (c *cord) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending {
		c.turn(agents.Off)
	}
	c.slow, c.pending = false, false
}

func (c *cord) received() []agents.Power {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.commands)
}

func (c *cord) commanded() bool { return len(c.received()) > 0 }

// deviceAt adds a host for a fake device on the management network.
func (r *rig) deviceAt(port uint16) (*lab.Host, netip.AddrPort) {
	r.Helper()
	r.devices++
	h := labtest.AddHost(r.T, r.Lab, lab.HostSpec{Name: fmt.Sprint("device", r.devices), Networks: []lab.Network{lab.Management}})
	return h, netip.AddrPortFrom(h.Addr(lab.Management), port)
}

func (r *rig) listen(port uint16) net.Listener {
	r.Helper()
	h, at := r.deviceAt(port)
	l, err := h.Listen(at)
	r.Must(err)
	return l
}

// The methods below each start a fake, and return its fence entry for a. All
// take the secret in cluster.PasswordFile.

func redfishBMC(c *cord, uuid string) *redfishtest.BMC {
	return &redfishtest.BMC{Username: bmc.Username, Password: bmc.Password, UUID: uuid, Read: c.read, Set: c.set}
}

func (r *rig) redfish(service http.Handler) string {
	s := redfishtest.Serve(r.listen(443), service)
	r.Cleanup(s.Close)
	return entry("redfish", "ip", s.Listener.Addr().String(), "username", bmc.Username,
		"password_file", cluster.PasswordFile, "fingerprint", s.Fingerprint())
}

const instance = "i-0123456789abcdef0"

func (r *rig) ec2(c *cord, spy func(*http.Request)) string {
	api := &ec2test.API{Instances: map[string]ec2test.Instance{instance: {Read: c.read, Set: c.set}}}
	s := ec2test.Serve(r.listen(80), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if spy != nil {
			spy(request)
		}
		api.ServeHTTP(w, request)
	}))
	r.Cleanup(s.Close)
	return entry("ec2", "plug", instance, "region", ec2test.Region, "endpoint", s.URL)
}

func (r *rig) pdu(c *cord) string {
	h, at := r.deviceAt(161)
	conn, err := h.ListenUDP(at)
	r.Must(err)
	r.Cleanup(func() { conn.Close() })
	go (&pdutest.PDU{Community: bmc.Password, Outlets: []pdutest.Outlet{{Name: "a", Read: c.read, Set: c.set}}}).Serve(conn)
	return entry("pdu", "ip", at.Addr().String(), "plug", "1", "community_file", cluster.PasswordFile)
}

// entry returns a fence entry for a, from its keys and their values in turn.
func entry(agent string, settings ...string) string {
	text := fmt.Sprintf("[[node.a.fence]]\nagent = %q\n", agent)
	for pair := range slices.Chunk(settings, 2) {
		text += fmt.Sprintf("%s = %q\n", pair[0], pair[1])
	}
	return text
}
