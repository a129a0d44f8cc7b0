// Package redfish fences a host through its BMC's Redfish service.
package redfish

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/redfish"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

// Agent is the Redfish agent. It takes the parameters of fence_redfish.
var Agent = agents.Agent{
	Name:    "redfish",
	Summary: "Fence a host through its BMC's Redfish service",
	Params:  params,
	Poll:    100 * time.Millisecond,
	Check:   check,
	Open:    open,
}

// device authenticates each request by itself, so it holds none of the BMC's
// few sessions and a crash leaks nothing.
type device struct {
	client    *gofish.APIClient
	transport *transport
	path      string // of the system
	reset     resetAction
}

func open(ctx context.Context, v param.Values) (agents.Device, error) {
	t, err := newTransport(v)
	if err != nil {
		return nil, err
	}
	d := &device{transport: t, path: v.String("systems_uri")}
	if err := d.connect(ctx); err != nil {
		t.CloseIdleConnections()
		return nil, err
	}
	return d, nil
}

func (d *device) connect(ctx context.Context) (err error) {
	d.transport.ctx = ctx
	d.client, err = gofish.Connect(gofish.ClientConfig{
		Endpoint:   d.transport.origin.String(),
		HTTPClient: &http.Client{Transport: d.transport},
	})
	if err != nil {
		return d.failure("read the service root", err)
	}
	if d.path == "" {
		if d.path, err = d.onlySystem(); err != nil {
			return err
		}
	}
	s, err := d.readSystem()
	if err != nil {
		return err
	}
	// A chassis or a GPU baseboard has a power state too, and it is not the host's.
	if d.reset = s.Actions.Reset; d.reset.Target == "" {
		return fmt.Errorf("%w: %s is not a system that can be reset", agents.ErrNotFound, d.path)
	}
	return nil
}

func (d *device) Read(ctx context.Context) (agents.Reading, error) {
	d.transport.ctx = ctx
	s, err := d.readSystem()
	if err != nil {
		return agents.Reading{}, err
	}
	reading := agents.Reading{Raw: string(s.PowerState)}
	switch s.PowerState {
	case redfish.OffPowerState:
		reading.Power = agents.Off
	case redfish.OnPowerState, redfish.PausedPowerState:
		reading.Power = agents.On
	case redfish.PoweringOnPowerState, redfish.PoweringOffPowerState:
		reading.Power = agents.Changing
	}
	return reading, nil
}

func (d *device) Set(ctx context.Context, to agents.Power) error {
	kind := redfish.ForceOffResetType
	if to == agents.On {
		kind = redfish.OnResetType
		if !slices.Contains(d.reset.Allowed, kind) && slices.Contains(d.reset.Allowed, redfish.ForceOnResetType) {
			kind = redfish.ForceOnResetType
		}
	}
	return d.send(ctx, kind)
}

func (d *device) Interrupt(ctx context.Context) error { return d.send(ctx, redfish.NmiResetType) }

func (d *device) send(ctx context.Context, kind redfish.ResetType) error {
	d.transport.ctx = ctx
	// Some BMCs refuse an If-Match that they did not ask for, and others insist on one.
	err := d.post(kind, nil)
	if status(err) == http.StatusPreconditionRequired {
		s, readErr := d.readSystem()
		if readErr != nil {
			return readErr
		}
		err = d.post(kind, map[string]string{"If-Match": s.ETag})
	}
	if err != nil {
		return d.failure("send "+string(kind), err)
	}
	return nil
}

func (d *device) post(kind redfish.ResetType, headers map[string]string) error {
	resp, err := d.client.PostWithHeaders(d.reset.Target, struct{ ResetType redfish.ResetType }{kind}, headers)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, resp.Body) // only to keep the connection
	return resp.Body.Close()
}

func (d *device) Identify(ctx context.Context) (agents.Identity, error) {
	d.transport.ctx = ctx
	s, err := d.readSystem()
	return agents.Identity{SystemUUID: s.UUID}, err
}

// Preflight checks that the system offers ForceOff. Redfish has no dry run that
// would show the user's right to send it.
func (d *device) Preflight(ctx context.Context) error {
	d.transport.ctx = ctx
	allowed, err := d.allowedResets()
	if err != nil {
		return err
	}
	if len(allowed) > 0 && !slices.Contains(allowed, redfish.ForceOffResetType) {
		return fmt.Errorf("%s offers no ForceOff, only %v", d.path, allowed)
	}
	return nil
}

func (d *device) Close(context.Context) error {
	d.transport.CloseIdleConnections()
	return nil
}
