package ipmi

import (
	"crypto/aes"
	"errors"
	"fmt"
	"slices"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/picket-ha/picket/agents"
)

var errSuite = errors.New("the BMC does not agree to this cipher suite")

// guard20 guards an IPMI 2.0 session. It follows the key exchange to derive the
// session's keys, and from then on admits only replies that are signed with
// them, advance the session's sequence and answer the latest request.
type guard20 struct {
	suite     types.CipherSuiteID
	auth      types.AuthAlg
	integrity types.IntegrityAlg
	cipher    types.CryptAlg
	user      string
	password  []byte
	// sessionKey is the BMC's key if it has one, else the password. The library
	// knows only one secret and is given this one, so the guard translates the two
	// proofs that the protocol keys with the password.
	sessionKey []byte
	impatient  bool // another suite can be tried if this one gets no answer

	sent        types.PayloadType // the kind of the latest request
	pending     request
	offers      int // Open Session requests sent
	consoleID   uint32
	bmcID       uint32
	role        byte
	consoleRand []byte
	bmcRand     []byte
	k1, k2      []byte
	finalProof  []byte // what the last step must carry
	active      bool
	heard       bool // sequence is set
	sequence    uint32
}

func newGuard20(suite types.CipherSuiteID, user string, password, kg []byte) *guard20 {
	g := &guard20{suite: suite, user: user, password: crypto.PadPassword20(password)}
	g.auth, g.integrity, g.cipher, _ = types.GetCipherSuiteAlgorithms(suite)
	if g.sessionKey = g.password; kg != nil {
		g.sessionKey = crypto.PadPassword20(kg)
	}
	return g
}

func (g *guard20) established() bool { return g.active }

func (g *guard20) silence() error { return agents.ErrUnreachable }

func (g *guard20) outgoing(datagram []byte) error {
	p, _ := parsePacket(datagram)
	switch g.sent = p.kind; p.kind {
	case types.PayloadTypeRmcpOpenSessionRequest:
		g.consoleID = le.Uint32(p.payload[4:])
		if g.offers++; g.offers > 2 && g.impatient {
			return errSuite
		}
	case types.PayloadTypeRAKPMessage1:
		g.consoleRand, g.role = slices.Clone(p.payload[8:24]), p.payload[24]
	case types.PayloadTypeRAKPMessage3:
		proof, err := crypto.RAKP3AuthCode(g.auth, g.bmcRand, g.consoleID, g.role, g.user, g.password)
		copy(p.payload[8:], proof)
		return err
	default:
		// The library sends a message only before the key exchange or after it has
		// checked the last step.
		g.active = g.k1 != nil
		message, err := g.decrypt(p)
		if err != nil {
			return err
		}
		g.pending = parseRequest(message)
	}
	return nil
}

func (g *guard20) incoming(datagram []byte) error {
	p, ok := parsePacket(datagram)
	switch {
	case !ok:
		return malformed
	case g.sent != types.PayloadTypeIPMI:
		return g.handshake(p)
	case g.active:
		return g.reply(datagram, p)
	case !p.unsigned():
		return malformed
	}
	return g.pending.answeredBy(p.payload)
}

func (g *guard20) reply(datagram []byte, p packet) error {
	if p.kind == types.PayloadTypeRAKPMessage4 {
		return late
	}
	size, _ := crypto.IntegrityAuthCodeLen(g.integrity)
	if p.kind != types.PayloadTypeIPMI || p.flags != flagSigned|flagEncrypted || p.session != g.consoleID || len(p.trailer) < size+2 {
		return forged
	}
	signed, signature := datagram[rmcpSize:len(datagram)-size], datagram[len(datagram)-size:]
	if want, err := crypto.SessionIntegrityAuthCode(g.integrity, signed, g.k1, ""); err != nil || !crypto.Equal(want, signature) {
		return forged
	}
	message, err := g.decrypt(p)
	if err != nil {
		return err
	}
	if err := g.pending.answeredBy(message); err != nil {
		return err
	}
	if g.heard && int32(p.sequence-g.sequence) <= 0 {
		return forged
	}
	g.heard, g.sequence = true, p.sequence
	return nil
}

// decrypt checks the lengths that would make the library panic.
func (g *guard20) decrypt(p packet) ([]byte, error) {
	if p.flags&flagEncrypted == 0 {
		return p.payload, nil
	}
	if len(p.payload) < 2*aes.BlockSize || len(p.payload)%aes.BlockSize != 0 {
		return nil, malformed
	}
	message, err := crypto.DecryptAESPayload(p.payload, g.k2)
	if err != nil {
		return nil, malformed
	}
	return message, nil
}

// handshake judges an answer to one of the three steps of the key exchange.
func (g *guard20) handshake(p packet) error {
	switch {
	case p.flags != 0 || len(p.payload) < 2:
		return malformed
	case p.kind != g.sent+1: // each step's answer has the next number
		return late
	case p.payload[1] != 0:
		return g.refusal(types.RmcpStatusCode(p.payload[1]))
	case len(p.payload) < 8 || le.Uint32(p.payload[4:]) != g.consoleID:
		return malformed
	case p.kind == types.PayloadTypeRmcpOpenSessionResponse:
		return g.opened(p.payload)
	case p.kind == types.PayloadTypeRAKPMessage2:
		return g.challenged(p.payload)
	}
	return g.finished(p.payload)
}

func (g *guard20) opened(payload []byte) error {
	if len(payload) < 36 {
		return malformed
	}
	g.bmcID = le.Uint32(payload[8:])
	if payload[16] != byte(g.auth) || payload[24] != byte(g.integrity) || payload[32] != byte(g.cipher) {
		return errSuite // the library would go along with it
	}
	return nil
}

func (g *guard20) challenged(payload []byte) error {
	size := crypto.RAKP2AuthCodeLen(g.auth)
	if len(payload) < 40+size {
		return malformed
	}
	g.bmcRand = slices.Clone(payload[8:24])
	guid, got := payload[24:40], payload[40:40+size]
	proof := func(key []byte) []byte {
		code, _ := crypto.RAKP2AuthCode(g.auth, g.consoleID, g.bmcID, g.consoleRand, g.bmcRand, guid, g.role, g.user, key)
		return code // nil, which matches nothing, on an error
	}
	if !crypto.Equal(got, proof(g.password)) {
		return fmt.Errorf("%w: wrong password for user %q", agents.ErrCredentials, g.user)
	}
	copy(got, proof(g.sessionKey))
	sik, k1, k2, err := crypto.DeriveSessionKeys(g.auth, g.consoleRand, g.bmcRand, g.role, g.user, g.sessionKey)
	if err != nil {
		return err
	}
	g.k1, g.k2 = k1, k2
	g.finalProof, err = crypto.RAKP4ICV(g.auth, g.consoleRand, g.bmcID, guid, sik)
	return err
}

func (g *guard20) finished(payload []byte) error {
	if len(payload) < 8+len(g.finalProof) {
		return malformed
	}
	if !crypto.Equal(payload[8:8+len(g.finalProof)], g.finalProof) {
		return fmt.Errorf("%w: the password is right, but the BMC's key is not the one in hexadecimal_kg", agents.ErrCredentials)
	}
	return nil
}

func (g *guard20) refusal(status types.RmcpStatusCode) error {
	switch status {
	case types.RmcpStatusCodeNoResToCreateSess, types.RmcpStatusCodeNoResToCreateSessAtRole:
		return fmt.Errorf("%w: it has no free session", agents.ErrRefused)
	case types.RmcpStatusCodeUnauthorizedName, types.RmcpStatusCodeInvalidNameLength:
		return fmt.Errorf("%w: it has no user %q", agents.ErrCredentials, g.user)
	case types.RmcpStatusCodeInvalidIntegrityCheckValue:
		return fmt.Errorf("%w: wrong password for user %q", agents.ErrCredentials, g.user)
	}
	switch {
	case g.sent == types.PayloadTypeRmcpOpenSessionRequest:
		return errSuite // BMCs say so with many different codes
	case status == types.RmcpStatusCodeInvalidRole || status == types.RmcpStatusCodeUnauthorizedRoleOfPriLevel:
		return fmt.Errorf("%w: user %q may not have the level in privlvl", agents.ErrDenied, g.user)
	}
	return fmt.Errorf("%w: the login of user %q ended with %s", agents.ErrRefused, g.user, status)
}

// farewell is a third key-exchange message that reports an error.
func (g *guard20) farewell() []byte {
	if g.bmcID == 0 || g.active {
		return nil
	}
	datagram := []byte{rmcpVersion, 0, 0xff, classIPMI, byte(types.AuthTypeRMCPPlus), byte(types.PayloadTypeRAKPMessage3),
		0, 0, 0, 0, 0, 0, 0, 0, 8, 0, // no session, no sequence, eight bytes
		0, byte(types.RmcpStatusCodeInvalidIntegrityCheckValue), 0, 0}
	return le.AppendUint32(datagram, g.bmcID)
}
