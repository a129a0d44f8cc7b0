// Package pdu fences a host by switching off its outlet on a power distribution
// unit, over SNMP.
package pdu

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

// Agent is the PDU agent. Its parameters have the names of fence_apc_snmp's.
var Agent = agents.Agent{
	Name:    "pdu",
	Summary: "Fence a host by switching off its outlet on an SNMP power distribution unit",
	Params:  params,
	Poll:    100 * time.Millisecond,
	Check:   check,
	Open:    open,
}

var errNoPlug = errors.New("no outlet is named; set plug")

type device struct {
	session
	model  model
	outlet string // its index in the model's columns
}

func open(ctx context.Context, v param.Values) (agents.Device, error) {
	s, err := dial(ctx, v)
	if err != nil {
		return nil, err
	}
	d := &device{session: s}
	if d.model, err = d.findModel(ctx, candidates(v)); err == nil {
		d.outlet, err = d.findOutlet(ctx, v.String("plug"))
	}
	if err != nil {
		return nil, errors.Join(err, d.Close(ctx))
	}
	return d, nil
}

func (d *device) findModel(ctx context.Context, models []model) (model, error) {
	for _, m := range models {
		cells, err := d.column(ctx, m.status, 1)
		if err != nil {
			return model{}, err
		}
		if len(cells) > 0 {
			return m, nil
		}
	}
	return model{}, fmt.Errorf("the PDU shows no outlets at %s; unless it is a switched APC, set status_oid and its companions from its MIB", models[0].status)
}

func (d *device) findOutlet(ctx context.Context, plug string) (string, error) {
	if n, ok := outletNumber(plug); ok {
		return strconv.FormatUint(n, 10), nil
	}
	if plug == "" {
		return "", nil
	}
	names, err := d.names(ctx)
	if err != nil {
		return "", err
	}
	var found []string
	for outlet, name := range names {
		if name == plug {
			found = append(found, outlet)
		}
	}
	// Cutting one of two outlets with the same name would leave the host running.
	if len(found) != 1 {
		return "", fmt.Errorf("%d outlets are named %q; set plug to an outlet's number, with one device for each power supply", len(found), plug)
	}
	return found[0], nil
}

func outletNumber(plug string) (uint64, bool) {
	n, err := strconv.ParseUint(plug, 10, 32)
	return n, err == nil
}

func (d *device) names(ctx context.Context) (map[string]string, error) {
	names := map[string]string{}
	if d.model.name == "" {
		return names, nil
	}
	cells, err := d.column(ctx, d.model.name, maxOutlets)
	if err != nil {
		return nil, err
	}
	for _, c := range cells {
		name, _ := c.value.([]byte)
		names[c.outlet] = strings.TrimSpace(string(name))
	}
	return names, nil
}

func (d *device) Read(ctx context.Context) (agents.Reading, error) {
	if d.outlet == "" {
		return agents.Reading{}, errNoPlug
	}
	state, err := d.getInteger(ctx, d.model.status+"."+d.outlet)
	if err != nil {
		return agents.Reading{}, err
	}
	return agents.Reading{Power: d.model.power(state), Raw: fmt.Sprintf("outlet %s in state %d", d.outlet, state)}, nil
}

func (d *device) Set(ctx context.Context, to agents.Power) error {
	if d.outlet == "" {
		return errNoPlug
	}
	command := d.model.turnOff
	if to == agents.On {
		command = d.model.turnOn
	}
	return d.setInteger(ctx, d.model.control+"."+d.outlet, command)
}

func (d *device) List(ctx context.Context) ([]agents.Outlet, error) {
	names, err := d.names(ctx)
	if err != nil {
		return nil, err
	}
	states, err := d.column(ctx, d.model.status, maxOutlets)
	if err != nil {
		return nil, err
	}
	outlets := make([]agents.Outlet, len(states))
	for i, c := range states {
		outlets[i] = agents.Outlet{ID: c.outlet, Alias: names[c.outlet]}
		if state, ok := c.value.(int); ok {
			outlets[i].Power = d.model.power(state)
		}
	}
	return outlets, nil
}

func (d *device) Close(context.Context) error { return d.snmp.Close() }
