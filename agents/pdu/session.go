package pdu

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/gosnmp/gosnmp"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
)

// maxOutlets bounds the walk of a table that never ends.
const maxOutlets = 1024

// session exchanges SNMP messages with one PDU.
type session struct{ snmp *gosnmp.GoSNMP }

func dial(ctx context.Context, v param.Values) (session, error) {
	snmp := &gosnmp.GoSNMP{
		Context:   ctx,
		Target:    strings.Trim(v.String("ip"), "[]"),
		Port:      uint16(v.Int("ipport")),
		Version:   versions[v.String("snmp_version")],
		Community: v.String("community"),
		Timeout:   time.Second,
		Retries:   3,
	}
	if snmp.Version == gosnmp.Version3 {
		user := &gosnmp.UsmSecurityParameters{
			UserName:                 v.String("username"),
			AuthenticationProtocol:   digests[v.String("snmp_auth_prot")],
			AuthenticationPassphrase: v.String("password"),
		}
		snmp.SecurityModel, snmp.SecurityParameters, snmp.MsgFlags = gosnmp.UserSecurityModel, user, gosnmp.AuthNoPriv
		if v.Has("snmp_priv_passwd") {
			user.PrivacyProtocol, user.PrivacyPassphrase = ciphers[v.String("snmp_priv_prot")], v.String("snmp_priv_passwd")
			snmp.MsgFlags = gosnmp.AuthPriv
		}
	}
	return session{snmp}, snmp.Connect()
}

// exchange makes one request and returns the one variable of its answer.
func (s session) exchange(ctx context.Context, request func() (*gosnmp.SnmpPacket, error)) (gosnmp.SnmpPDU, error) {
	s.snmp.Context = ctx
	// gosnmp looks at the context only between attempts.
	conn := s.snmp.Conn
	if conn == nil {
		return gosnmp.SnmpPDU{}, errors.New("the session is closed")
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	answer, err := request()
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return gosnmp.SnmpPDU{}, ctx.Err()
	case err != nil:
		return gosnmp.SnmpPDU{}, explain(err)
	case answer.PDUType != gosnmp.GetResponse || answer.RequestID == 0: // gosnmp lets id 0 match any request
		return gosnmp.SnmpPDU{}, fmt.Errorf("%w: it does not answer the request", agents.ErrBadReply)
	case answer.Error == gosnmp.NoAccess || answer.Error == gosnmp.AuthorizationError:
		return gosnmp.SnmpPDU{}, fmt.Errorf("%w: %v", agents.ErrDenied, answer.Error)
	case answer.Error == gosnmp.NoSuchName: // version 1's way to say it
		return gosnmp.SnmpPDU{Type: gosnmp.NoSuchObject}, nil
	case answer.Error != gosnmp.NoError:
		return gosnmp.SnmpPDU{}, fmt.Errorf("%w: %v", agents.ErrRefused, answer.Error)
	case len(answer.Variables) != 1:
		return gosnmp.SnmpPDU{}, fmt.Errorf("%w: %d values in place of one", agents.ErrBadReply, len(answer.Variables))
	}
	return answer.Variables[0], nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, gosnmp.ErrUnknownUsername), errors.Is(err, gosnmp.ErrWrongDigest),
		errors.Is(err, gosnmp.ErrDecryption), errors.Is(err, gosnmp.ErrUnknownSecurityLevel):
		return fmt.Errorf("%w: %w", agents.ErrCredentials, err)
	case strings.Contains(err.Error(), "not authentic"): // a refusal is unsigned, so gosnmp discards it
		return fmt.Errorf("%w: its answer is not signed with this passphrase and protocol", agents.ErrCredentials)
	case errors.Is(err, gosnmp.ErrMaxRetriesExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w, or ignores a wrong community or privacy passphrase", agents.ErrUnreachable)
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return err
	}
	// After a panic in its decoder, gosnmp appends the goroutines' stacks.
	cause, _, _ := strings.Cut(err.Error(), " Stack:")
	return fmt.Errorf("%w: %s", agents.ErrBadReply, cause)
}

func (s session) getInteger(ctx context.Context, oid string) (int, error) {
	answer, err := s.exchange(ctx, func() (*gosnmp.SnmpPacket, error) { return s.snmp.Get([]string{oid}) })
	if err != nil {
		return 0, err
	}
	return integer(answer, oid)
}

func (s session) setInteger(ctx context.Context, oid string, value int) error {
	answer, err := s.exchange(ctx, func() (*gosnmp.SnmpPacket, error) {
		return s.snmp.Set([]gosnmp.SnmpPDU{{Name: oid, Type: gosnmp.Integer, Value: value}})
	})
	if err == nil {
		_, err = integer(answer, oid)
	}
	return err
}

func integer(answer gosnmp.SnmpPDU, oid string) (int, error) {
	if answer.Type == gosnmp.NoSuchObject || answer.Type == gosnmp.NoSuchInstance {
		return 0, fmt.Errorf("%w: it shows this login no %s", agents.ErrNotFound, oid)
	}
	value, ok := answer.Value.(int)
	if !ok || answer.Name != oid {
		return 0, fmt.Errorf("%w: asked for the integer %s, got the %v %s", agents.ErrBadReply, oid, answer.Type, answer.Name)
	}
	return value, nil
}

// cell is one outlet's entry in a column.
type cell struct {
	outlet string
	value  any
}

// column returns the first cells of a column, at most limit.
func (s session) column(ctx context.Context, column string, limit int) ([]cell, error) {
	var cells []cell
	for oid := column; len(cells) < limit; {
		answer, err := s.exchange(ctx, func() (*gosnmp.SnmpPacket, error) { return s.snmp.GetNext([]string{oid}) })
		if err != nil {
			return nil, err
		}
		outlet, inside := strings.CutPrefix(answer.Name, column+".")
		if !inside || answer.Type == gosnmp.EndOfMibView {
			break
		}
		cells, oid = append(cells, cell{outlet, answer.Value}), answer.Name
	}
	return cells, nil
}
