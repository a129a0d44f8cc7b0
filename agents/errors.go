package agents

import (
	"context"
	"errors"
	"net"
	"regexp"
	"strings"
	"unicode"
)

// The kinds of failure. A device wraps one, with what it knows of the cause:
//
//	fmt.Errorf("%w: user %q", agents.ErrCredentials, user)
//
// Explain adds the remedy. Timeouts and network errors count as ErrUnreachable unwrapped.
var (
	ErrUnreachable = errors.New("the device is unreachable")
	ErrCredentials = errors.New("the device rejected the credentials")
	ErrDenied      = errors.New("the device denied permission")
	ErrUntrusted   = errors.New("the device could not be authenticated")
	ErrBadReply    = errors.New("the device's reply is not usable")
	ErrRefused     = errors.New("the device refused the request")
	ErrNotFound    = errors.New("the device does not know the machine")
	// ErrWrongMachine is a device whose identity contradicts its node's.
	ErrWrongMachine = errors.New("the device controls another machine")

	errFlagged   = errors.New("the device is flagged and was sent nothing")
	errUnchanged = errors.New("the power did not follow the command")
)

var remedies = []struct {
	kind   error
	remedy string
}{
	{ErrCredentials, "check the user name and the password; secret files are read again at every attempt"},
	{ErrDenied, "give this account the right to control the power"},
	{ErrUntrusted, "check the address, and the certificate or cipher settings"},
	{ErrBadReply, "check that the address, port and protocol are this device's"},
	{ErrRefused, "look in the device's own log"},
	{ErrNotFound, "check which outlet, system or instance is configured"},
	{ErrWrongMachine, "correct the address, outlet or instance in the node's fence settings"},
	{errFlagged, "correct the node's fence settings or the cabling"},
	{errUnchanged, "check the machine at the device's console, or raise power_timeout if it is only slow"},
	{ErrUnreachable, "check its address, its own power and the network to it"},
}

// passing matches what differs between two occurrences of one failure: the ends
// of a socket, and the number that a web service gives a request.
var passing = regexp.MustCompile(` \S+:\d+->\S+:\d+|(?i:request ?id): [^\s,]*,? ?`)

// Explain words a device's error for the operator, as one line with cause and
// remedy. The same failure always gives the same text.
func Explain(err error) string {
	if errors.Is(err, context.Canceled) {
		return "the attempt was called off"
	}
	if kindOf(err) == nil && isSilence(err) {
		// A dead host gives timeouts and routing errors by turns.
		err = ErrUnreachable
	}
	text := oneLine(passing.ReplaceAllString(err.Error(), ""))
	for _, known := range remedies {
		if errors.Is(err, known.kind) {
			return text + "; " + known.remedy
		}
	}
	return text
}

func kindOf(err error) error {
	for _, known := range remedies {
		if errors.Is(err, known.kind) {
			return known.kind
		}
	}
	return nil
}

func isSilence(err error) bool {
	var socket *net.OpError
	var timeout interface{ Timeout() bool }
	return errors.Is(err, ErrUnreachable) || errors.As(err, &socket) || errors.As(err, &timeout) && timeout.Timeout()
}

// oneLine makes a device's words fit for a terminal, a log and the ledger.
func oneLine(text string) string {
	const longest = 500
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > longest {
		return string(line[:longest]) + "…"
	}
	return string(line)
}

// Redact hides secrets in text that came from a device or another program.
func Redact(text string, secrets []string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// redacted is an error whose text has lost its secrets and whose kind is kept.
type redacted struct {
	error
	secrets []string
}

func (r redacted) Error() string {
	text := r.error.Error()
	// Masking a password such as "device" in our own words would give it away.
	if kind := kindOf(r.error); kind != nil {
		if detail, found := strings.CutPrefix(text, kind.Error()); found {
			return kind.Error() + Redact(detail, r.secrets)
		}
	}
	return Redact(text, r.secrets)
}

func (r redacted) Unwrap() error { return r.error }
