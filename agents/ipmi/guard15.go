package ipmi

import (
	"fmt"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/picket-ha/picket/agents"
)

// The commands of an IPMI 1.5 login, in order.
const (
	getCapabilities = 0x38
	getChallenge    = 0x39
	activateSession = 0x3a
)

// The completion codes with which the last two refuse a login.
const (
	invalidUser      = 0x81
	nullUserDisabled = 0x82
	privilegeTooHigh = 0x86
)

// window15 is how far a reply's sequence number may run ahead of the last one.
const window15 = 64

// guard15 guards an IPMI 1.5 session. The sequence starts from a number that
// the client draws, and is all that tells this session from a recorded one.
type guard15 struct {
	user     string
	password []byte
	auth     string // the parameter

	pending  request
	authType types.AuthType
	active   bool
	session  uint32
	sequence uint32
}

func newGuard15(user, password, auth string) *guard15 {
	// Staying in the lower half keeps the sequence from wrapping to zero, which is reserved.
	return &guard15{user: user, password: []byte(password), auth: auth, sequence: le.Uint32(crypto.RandomBytes(4)) >> 1}
}

func (g *guard15) established() bool { return g.active }

func (g *guard15) farewell() []byte { return nil }

func (g *guard15) silence() error {
	if !g.active && g.pending.command == activateSession {
		return fmt.Errorf("%w: it ignored the login of user %q, as IPMI 1.5 does a wrong password", agents.ErrCredentials, g.user)
	}
	return agents.ErrUnreachable
}

func (g *guard15) outgoing(datagram []byte) error {
	p, _ := parsePacket(datagram)
	g.pending = parseRequest(p.payload)
	if !g.active && g.pending.command == activateSession {
		g.authType = p.auth
		g.startSequence(p)
	}
	return nil
}

// startSequence puts the guard's own first sequence number into an Activate
// Session request, and mends its checksum and signature. The library's number
// is the same for every login within a second.
func (g *guard15) startSequence(p packet) {
	le.PutUint32(p.payload[requestData+18:], g.sequence+1)
	last := len(p.payload) - 1
	p.payload[last] = 0
	for _, b := range p.payload[3:last] {
		p.payload[last] -= b
	}
	copy(p.authCode, crypto.AuthCodeMultiSession(p.auth, g.password, p.session, p.sequence, p.payload))
}

func (g *guard15) incoming(datagram []byte) error {
	p, ok := parsePacket(datagram)
	if !ok || p.auth == types.AuthTypeRMCPPlus {
		return malformed
	}
	if err := g.pending.answeredBy(p.payload); err != nil {
		return err
	}
	if !g.active {
		return g.login(p)
	}
	if ahead := p.sequence - g.sequence; !g.signed(p) || p.session != g.session || ahead == 0 || ahead > window15 {
		return forged
	}
	g.sequence = p.sequence
	return nil
}

func (g *guard15) signed(p packet) bool {
	return p.auth == g.authType && crypto.VerifyMultiSessionAuthCode(p.auth, g.password, p.session, p.sequence, p.payload, p.authCode)
}

func (g *guard15) login(p packet) error {
	code, data := p.payload[completionCode], p.payload[replyData:len(p.payload)-1]
	switch command := g.pending.command; {
	case command == getChallenge && (code == invalidUser || code == nullUserDisabled):
		return fmt.Errorf("%w: it has no user %q", agents.ErrCredentials, g.user)
	case command == activateSession && code == privilegeTooHigh:
		return fmt.Errorf("%w: user %q may not have the level in privlvl", agents.ErrDenied, g.user)
	case code != 0 || command == getChallenge:
		return nil
	case len(data) < 8:
		return malformed
	case command == getCapabilities:
		return g.narrow(&data[1])
	case !g.signed(p):
		return forged
	case types.AuthType(data[0]) != g.authType:
		return fmt.Errorf("%w: it would not sign its replies after the login; set lanplus", agents.ErrUntrusted)
	}
	g.active, g.session = true, le.Uint32(data[1:])
	return nil
}

// narrow hides the authentication types that are not wanted from the library,
// which would settle for a clear-text password or none.
func (g *guard15) narrow(offered *byte) error {
	wanted := map[string]byte{
		"":         1<<types.AuthTypeMD5 | 1<<types.AuthTypeMD2,
		"md5":      1 << types.AuthTypeMD5,
		"password": 1 << types.AuthTypePassword,
	}[g.auth]
	if *offered &= wanted; *offered == 0 {
		return fmt.Errorf("%w: it offers no acceptable IPMI 1.5 authentication; set lanplus", agents.ErrUntrusted)
	}
	return nil
}
