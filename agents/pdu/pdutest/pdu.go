// Package pdutest is a fake APC Switched Rack PDU that speaks SNMP v1 and v2c.
package pdutest

import (
	"fmt"
	"net"
	"slices"

	"github.com/gosnmp/gosnmp"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
)

const (
	controlColumn = ".1.3.6.1.4.1.318.1.1.12.3.3.1.1.4"
	nameColumn    = ".1.3.6.1.4.1.318.1.1.12.3.5.1.1.2"
	statusColumn  = ".1.3.6.1.4.1.318.1.1.12.3.5.1.1.4"
	on, off       = 1, 2
)

// Outlet feeds one machine.
type Outlet struct {
	Name string
	Read func() agents.Power // anything but Off is shown as on
	Set  func(agents.Power)
}

// PDU is the fake.
type PDU struct {
	Community string
	Outlets   []Outlet                 // numbered from 1
	Fault     func() agenttest.Fault   // may be nil
	Tamper    func(*gosnmp.SnmpPacket) // changes each answer; may be nil
}

// Serve answers requests, one at a time, until conn is closed.
func (p *PDU) Serve(conn net.PacketConn) {
	for buffer := make([]byte, 4096); ; {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		if answer := p.answer(buffer[:n]); answer != nil {
			_, _ = conn.WriteTo(answer, from) // the client asks again
		}
	}
}

func (p *PDU) answer(request []byte) []byte {
	fault := agenttest.Healthy
	if p.Fault != nil {
		fault = p.Fault()
	}
	if fault == agenttest.Garbage {
		return request[:len(request)/2]
	}
	packet, err := (&gosnmp.GoSNMP{}).SnmpDecodePacket(request)
	// A real agent, too, answers a wrong community with silence.
	if err != nil || fault != agenttest.Healthy || packet.Community != p.Community || len(packet.Variables) != 1 {
		return nil
	}
	switch variable := &packet.Variables[0]; packet.PDUType {
	case gosnmp.SetRequest:
		packet.Error = p.set(*variable)
	default:
		*variable = p.get(variable.Name, packet.PDUType == gosnmp.GetNextRequest)
	}
	packet.PDUType = gosnmp.GetResponse
	if p.Tamper != nil {
		p.Tamper(packet)
	}
	answer, _ := packet.MarshalMsg() // nil on failure, which is silence
	return answer
}

func (p *PDU) oids(column string) []string {
	oids := make([]string, len(p.Outlets))
	for i := range oids {
		oids[i] = fmt.Sprintf("%s.%d", column, i+1)
	}
	return oids
}

func (p *PDU) set(variable gosnmp.SnmpPDU) gosnmp.SNMPError {
	outlet := slices.Index(p.oids(controlColumn), variable.Name)
	command, _ := variable.Value.(int)
	to, known := map[int]agents.Power{on: agents.On, off: agents.Off}[command]
	switch {
	case outlet < 0:
		return gosnmp.NoCreation
	case !known:
		return gosnmp.WrongValue
	}
	p.Outlets[outlet].Set(to)
	return gosnmp.NoError
}

func (p *PDU) get(oid string, next bool) gosnmp.SnmpPDU {
	oids := slices.Concat(p.oids(nameColumn), p.oids(statusColumn))
	at, missing := slices.Index(oids, oid), gosnmp.NoSuchInstance
	if next {
		missing = gosnmp.EndOfMibView
		if start, isColumn := map[string]int{nameColumn: 0, statusColumn: len(p.Outlets)}[oid]; isColumn {
			at = start
		} else if at >= 0 {
			at++
		}
	}
	switch {
	case at < 0 || at == len(oids):
		return gosnmp.SnmpPDU{Name: oid, Type: missing}
	case at < len(p.Outlets):
		return gosnmp.SnmpPDU{Name: oids[at], Type: gosnmp.OctetString, Value: p.Outlets[at].Name}
	case p.Outlets[at-len(p.Outlets)].Read() == agents.Off:
		return gosnmp.SnmpPDU{Name: oids[at], Type: gosnmp.Integer, Value: off}
	}
	return gosnmp.SnmpPDU{Name: oids[at], Type: gosnmp.Integer, Value: on}
}
