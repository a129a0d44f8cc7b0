package dns

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/picket-ha/picket/internal/param"
)

// errUnavailable marks trouble that is the server's or the network's, which
// neither another node nor another configuration would cure.
var errUnavailable = errors.New("DNS server unavailable")

// clockSkew is how many seconds a signature allows, as RFC 8945 recommends.
const clockSkew = 300

// session is one signed TCP connection, for one record.
type session struct {
	conn                         *dns.Conn
	record, zone, key, algorithm string
	ttl                          uint32
}

// dial returns a session that is closed when ctx ends.
func dial(ctx context.Context, v param.Values) (*session, error) {
	secret, err := readSecret(v)
	if err != nil {
		return nil, err
	}
	client := dns.Client{Net: "tcp"}
	conn, err := client.DialContext(ctx, serverAddress(v.String("server")))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	key := dns.CanonicalName(v.String("key_name"))
	conn.TsigSecret = map[string]string{key: secret}
	return &session{
		conn:      conn,
		record:    dns.CanonicalName(v.String("record")),
		zone:      dns.CanonicalName(v.String("zone")),
		key:       key,
		algorithm: dns.Fqdn(v.String("key_algorithm")),
		ttl:       uint32(v.Duration("ttl") / time.Second),
	}, nil
}

// replace swaps all of the record's addresses for these in one atomic update.
func (s *session) replace(addresses []netip.Addr) error {
	header := func(kind uint16) dns.RR_Header {
		return dns.RR_Header{Name: s.record, Rrtype: kind, Class: dns.ClassINET, Ttl: s.ttl}
	}
	update := new(dns.Msg).SetUpdate(s.zone)
	update.RemoveRRset([]dns.RR{&dns.A{Hdr: header(dns.TypeA)}, &dns.AAAA{Hdr: header(dns.TypeAAAA)}})
	for _, address := range addresses {
		if address.Is4() {
			update.Insert([]dns.RR{&dns.A{Hdr: header(dns.TypeA), A: address.AsSlice()}})
		} else {
			update.Insert([]dns.RR{&dns.AAAA{Hdr: header(dns.TypeAAAA), AAAA: address.AsSlice()}})
		}
	}
	_, err := s.exchange(update)
	return err
}

// read returns the record's addresses in order.
func (s *session) read() ([]netip.Addr, error) {
	var addresses []netip.Addr
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		query := new(dns.Msg).SetQuestion(s.record, kind)
		query.RecursionDesired = false
		reply, err := s.exchange(query)
		if err != nil {
			return nil, err
		}
		for _, answer := range reply.Answer {
			var address netip.Addr
			switch answer := answer.(type) {
			case *dns.A:
				address, _ = netip.AddrFromSlice(answer.A.To4())
			case *dns.AAAA:
				address, _ = netip.AddrFromSlice(answer.AAAA)
			case *dns.CNAME:
				return nil, fmt.Errorf("it is an alias of %s; remove the CNAME record or choose another name", answer.Target)
			default:
				continue
			}
			addresses = append(addresses, address)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses, nil
}

func (s *session) exchange(request *dns.Msg) (*dns.Msg, error) {
	request.SetTsig(s.key, s.algorithm, clockSkew, time.Now().Unix())
	// A dns.Conn would chain this signature to that of its previous request.
	conn := dns.Conn{Conn: s.conn.Conn, TsigSecret: s.conn.TsigSecret}
	if err := conn.WriteMsg(request); err != nil {
		return nil, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	reply, err := conn.ReadMsg()
	if reply == nil {
		return nil, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	signature := reply.IsTsig()
	switch {
	case reply.Rcode == dns.RcodeServerFailure:
		return nil, fmt.Errorf("%w: it answered SERVFAIL", errUnavailable)
	case signature != nil && signature.Error == dns.RcodeBadTime:
		return nil, errors.New("the server answered BADTIME; its clock and this host's must agree within five minutes")
	case signature != nil && signature.Error != dns.RcodeSuccess:
		return nil, fmt.Errorf("the server rejected key %s (%s); check key_name, key_algorithm and secret_file, and that the key may update the record",
			s.key, dns.RcodeToString[int(signature.Error)])
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, fmt.Errorf("the server answered %s; check that it is the primary of %s and lets key %s update the record",
			dns.RcodeToString[reply.Rcode], s.zone, s.key)
	case err != nil:
		return nil, fmt.Errorf("the server's answer cannot be verified: %w", err)
	case signature == nil:
		return nil, errors.New("the server's answer is not signed; check that it knows the TSIG key")
	}
	return reply, nil
}
