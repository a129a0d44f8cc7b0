package pdu

import (
	"strings"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

// model is where a family of PDUs keeps its outlets: table columns, to which
// the outlet's number is appended.
type model struct {
	status, control, name string
	stateOn, stateOff     int
	turnOn, turnOff       int
}

// apcModels are the tables of APC's PowerNet MIB, in order of preference.
var apcModels = []model{
	{ // rPDU: Switched Rack PDUs
		status:  ".1.3.6.1.4.1.318.1.1.12.3.5.1.1.4",
		control: ".1.3.6.1.4.1.318.1.1.12.3.3.1.1.4",
		name:    ".1.3.6.1.4.1.318.1.1.12.3.5.1.1.2",
		stateOn: 1, stateOff: 2, turnOn: 1, turnOff: 2,
	},
	{ // sPDU: MasterSwitch
		status:  ".1.3.6.1.4.1.318.1.1.4.4.2.1.3",
		control: ".1.3.6.1.4.1.318.1.1.4.4.2.1.3",
		name:    ".1.3.6.1.4.1.318.1.1.4.4.2.1.4",
		stateOn: 1, stateOff: 2, turnOn: 1, turnOff: 2,
	},
}

// candidates returns the models that the PDU may be.
func candidates(v param.Values) []model {
	if !v.Has("status_oid") {
		return apcModels
	}
	oid := func(key string) string {
		if !v.Has(key) {
			return ""
		}
		return "." + strings.TrimPrefix(v.String(key), ".")
	}
	return []model{{
		status: oid("status_oid"), control: oid("control_oid"), name: oid("name_oid"),
		stateOn: v.Int("state_on"), stateOff: v.Int("state_off"), turnOn: v.Int("turn_on"), turnOff: v.Int("turn_off"),
	}}
}

func (m model) power(state int) agents.Power {
	switch state {
	case m.stateOn:
		return agents.On
	case m.stateOff:
		return agents.Off
	}
	return agents.Unknown
}
