package ipmi

import (
	"encoding/binary"

	"github.com/bougou/go-ipmi/pkg/types"
)

// The layout of datagrams, from section 13 of the IPMI 2.0 specification.
const (
	rmcpSize    = 4
	rmcpVersion = 0x06
	classIPMI   = 0x07
	authCode15  = 16

	flagEncrypted = 0x80
	flagSigned    = 0x40
)

var le = binary.LittleEndian

// packet is a parsed datagram. Its slices point into the datagram.
type packet struct {
	auth     types.AuthType    // RMCPPlus, or the IPMI 1.5 authentication type
	kind     types.PayloadType // always IPMI in 1.5
	flags    byte
	session  uint32
	sequence uint32
	authCode []byte // in 1.5
	payload  []byte
	trailer  []byte // whatever follows the payload
}

func parsePacket(datagram []byte) (p packet, ok bool) {
	if len(datagram) < rmcpSize+10 || datagram[0] != rmcpVersion || datagram[3] != classIPMI {
		return p, false
	}
	var size int
	rest := datagram[rmcpSize:]
	switch p.auth = types.AuthType(rest[0]); {
	case p.auth == types.AuthTypeRMCPPlus && len(rest) >= 12:
		p.flags = rest[1] & (flagEncrypted | flagSigned)
		p.kind = types.PayloadType(rest[1] &^ p.flags)
		p.session, p.sequence = le.Uint32(rest[2:]), le.Uint32(rest[6:])
		size, rest = int(le.Uint16(rest[10:])), rest[12:]
	case p.auth == types.AuthTypeNone:
		p.sequence, p.session = le.Uint32(rest[1:]), le.Uint32(rest[5:])
		size, rest = int(rest[9]), rest[10:]
	case p.auth != types.AuthTypeRMCPPlus && len(rest) >= 10+authCode15:
		p.sequence, p.session, p.authCode = le.Uint32(rest[1:]), le.Uint32(rest[5:]), rest[9:9+authCode15]
		size, rest = int(rest[9+authCode15]), rest[10+authCode15:]
	default:
		return p, false
	}
	if size > len(rest) {
		return p, false
	}
	p.payload, p.trailer = rest[:size], rest[size:]
	return p, true
}

// unsigned reports whether p carries an IPMI message outside any session.
func (p packet) unsigned() bool {
	return p.kind == types.PayloadTypeIPMI && p.flags == 0 && p.authCode == nil
}

// request is what ties an IPMI reply to its request.
type request struct{ function, sequence, command byte }

// The offsets in an IPMI message.
const (
	requestData    = 6
	completionCode = 6
	replyData      = 7
)

func parseRequest(message []byte) request {
	return request{function: message[1] >> 2, sequence: message[4] >> 2, command: message[5]}
}

// answeredBy also tells a reply from the request sent back, which bears a valid signature.
func (r request) answeredBy(message []byte) error {
	if len(message) <= replyData {
		return malformed
	}
	if r.function |= 1; parseRequest(message) != r {
		return late
	}
	return nil
}
