// Package ipmi controls a server's power through its BMC, over IPMI 2.0
// (lanplus) or 1.5. go-ipmi speaks the protocol; because it takes replies on
// trust, a guard between it and the socket passes only genuine, fresh ones.
package ipmi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

// Agent is the IPMI device of Picket's configuration.
var Agent = agents.Agent{
	Name:     "ipmi",
	Summary:  "Fence agent for IPMI over LAN",
	Params:   params,
	Poll:     5 * time.Millisecond,
	Check:    check,
	Open:     open,
	OwnWords: true,
}

// resends makes a silent BMC fail after four times ipmitool_timeout.
const resends = 3

// device is one session.
type device struct {
	client    *client.Client
	link      *link
	privilege types.PrivilegeLevel
	// lost is why a request went unanswered. That ends the session: the reply
	// could still come, and be taken for the answer to a later request.
	lost   error
	closed bool
}

func open(ctx context.Context, v param.Values) (agents.Device, error) {
	user, password := v.String("username"), v.String("password")
	if !v.Bool("lanplus") {
		if len(password) > maxPassword15 {
			return nil, fmt.Errorf("%w: IPMI 1.5 takes no password longer than %d bytes", agents.ErrCredentials, maxPassword15)
		}
		return connect(ctx, v, password, newGuard15(user, password, v.String("auth")))
	}
	if len(password) > keySize {
		return nil, fmt.Errorf("%w: IPMI takes no password longer than %d bytes", agents.ErrCredentials, keySize)
	}
	kg, err := parseKg(v.String("hexadecimal_kg"))
	if err != nil {
		return nil, fmt.Errorf("hexadecimal_kg %w", err)
	}
	// Asking the BMC for its list of suites stalls for seconds on some.
	suites := suitesToTry(v)
	for i, suite := range suites {
		g := newGuard20(types.CipherSuiteID(suite), user, []byte(password), kg)
		g.impatient = i < len(suites)-1
		d, err := connect(ctx, v, string(g.sessionKey), g)
		if err == nil && i > 0 {
			agreed.Store(endpoint(v), suite)
		}
		if !errors.Is(err, errSuite) {
			return d, err
		}
	}
	return nil, fmt.Errorf("%w: the BMC agrees to no cipher suite of %v", agents.ErrUntrusted, suites)
}

// agreed holds, by endpoint, the suite of each BMC that has declined another. A
// slow BMC is as slow to decline, and the periodic check spares the fence that wait.
var agreed sync.Map

func suitesToTry(v param.Values) []int {
	if v.Has("cipher") {
		return []int{v.Int("cipher")}
	}
	suites := slices.Clone(usableSuites)
	if last, known := agreed.Load(endpoint(v)); known && last != suites[0] {
		slices.Reverse(suites)
	}
	return suites
}

func endpoint(v param.Values) string { return net.JoinHostPort(host(v), strconv.Itoa(v.Int("ipport"))) }

// connect logs in with a new socket and a new client, as a client cannot be used twice.
func connect(ctx context.Context, v param.Values, secret string, g guard) (agents.Device, error) {
	c, err := client.NewClient(host(v), v.Int("ipport"), v.String("username"), secret)
	if err != nil {
		return nil, err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "udp", endpoint(v))
	if lookup := new(net.DNSError); errors.As(err, &lookup) {
		return nil, fmt.Errorf("%w: the name %s does not resolve", agents.ErrUnreachable, host(v))
	} else if err != nil {
		return nil, err
	}
	d := &device{client: c, link: &link{Conn: socket, guard: g}, privilege: privileges[v.String("privlvl")]}
	c.WithUDPProxy(d.link).WithTimeout(v.Duration("ipmitool_timeout")).WithRetry(resends).WithMaxPrivilegeLevel(d.privilege)
	if plus, is := g.(*guard20); is {
		c.WithCipherSuiteID(plus.suite)
	} else {
		c.WithInterface(client.InterfaceLan)
	}
	if err := c.Connect(ctx); err != nil {
		err = d.explainLogin(ctx, err, v)
		d.link.abandon()
		return nil, err
	}
	return d, nil
}

func (d *device) explainLogin(ctx context.Context, err error, v param.Values) error {
	if refusal, is := types.IsResponseError(err); is && d.link.inSession() {
		d.logout(ctx) // the session exists, and BMCs have few
		return fmt.Errorf("%w: user %q may not have privilege level %s (code %#02x)",
			agents.ErrDenied, v.String("username"), v.String("privlvl"), uint8(refusal.CompletionCode()))
	}
	return d.explain(ctx, err)
}

// explain turns the library's error into one of the common kinds.
func (d *device) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if refusal, is := types.IsResponseError(err); is {
		return completionError(uint8(refusal.CompletionCode()))
	}
	d.lost = d.link.diagnosis()
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return d.lost
}

// insufficientPrivilege is an IPMI completion code.
const insufficientPrivilege = 0xd4

func completionError(code uint8) error {
	switch code {
	case 0:
		return fmt.Errorf("%w: it is too short", agents.ErrBadReply)
	case insufficientPrivilege:
		return fmt.Errorf("%w: the session's privilege level is too low; set privlvl to operator or administrator", agents.ErrDenied)
	}
	return fmt.Errorf("%w: IPMI completion code %#02x (%s)", agents.ErrRefused, code, types.CompletionCode(code).Error())
}

func (d *device) Read(ctx context.Context) (agents.Reading, error) {
	if d.lost != nil {
		return agents.Reading{}, d.lost
	}
	status, err := d.client.GetChassisStatus(ctx)
	switch {
	case err != nil: // status is not nil even so, and says off
		return agents.Reading{}, d.explain(ctx, err)
	case status.PowerIsOn:
		return agents.Reading{Power: agents.On, Raw: "on"}, nil
	}
	return agents.Reading{Power: agents.Off, Raw: "off"}, nil
}

func (d *device) Set(ctx context.Context, to agents.Power) error {
	if to == agents.On {
		return d.control(ctx, chassis.ChassisControlPowerUp)
	}
	return d.control(ctx, chassis.ChassisControlPowerDown)
}

func (d *device) Interrupt(ctx context.Context) error {
	return d.control(ctx, chassis.ChassisControlDiagnosticInterrupt)
}

func (d *device) control(ctx context.Context, command chassis.ChassisControl) error {
	if d.lost != nil {
		return d.lost
	}
	_, err := d.client.ChassisControl(ctx, command)
	return d.explain(ctx, err)
}

func (d *device) Identify(ctx context.Context) (agents.Identity, error) {
	reply, err := d.client.GetSystemGUID(ctx)
	if _, refused := types.IsResponseError(err); refused {
		return agents.Identity{}, nil // the command is optional
	}
	if err != nil {
		return agents.Identity{}, d.explain(ctx, err)
	}
	id := reply.GUID
	return agents.Identity{SystemUUID: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])}, nil
}

func (d *device) Preflight(context.Context) error {
	if d.privilege < types.PrivilegeLevelOperator {
		return completionError(insufficientPrivilege)
	}
	return nil
}

func (d *device) Close(ctx context.Context) error {
	d.logout(ctx)
	return nil
}

// logout gives a BMC that has fallen silent only a moment to answer.
func (d *device) logout(ctx context.Context) {
	if d.closed {
		return // the library would panic
	}
	d.closed = true
	if d.lost != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
	}
	// Closing the socket frees the library from a read that it would not leave.
	defer context.AfterFunc(ctx, func() { _ = d.link.Close() })()
	_ = d.client.Close(ctx) // a session that is not closed expires
}
