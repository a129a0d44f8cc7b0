package redfish

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/stmcginnis/gofish/common"

	"github.com/picket-ha/picket/agents"
)

// status returns the HTTP status of a refusal, or 0 for any other outcome.
func status(err error) int {
	if refusal, ok := errors.AsType[*common.Error](err); ok {
		return refusal.HTTPReturnedStatusCode
	}
	return 0
}

// failure gives the error of a request its kind.
func (d *device) failure(action string, err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %w (to trust it, set ca_file, or fingerprint to %X)",
			agents.ErrUntrusted, untrusted.Err, sha256.Sum256(untrusted.UnverifiedCertificates[0].Raw))
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w: %s: %w", agents.ErrBadReply, action, err)
	}
	refusal, ok := errors.AsType[*common.Error](err)
	if !ok {
		return fmt.Errorf("%s: %w", action, err)
	}
	user, kind := d.transport.username, agents.ErrRefused
	switch refusal.HTTPReturnedStatusCode {
	case http.StatusUnauthorized:
		return fmt.Errorf("%w: user %q", agents.ErrCredentials, user)
	case http.StatusForbidden:
		kind = agents.ErrDenied
	case http.StatusNotFound:
		kind = agents.ErrNotFound
	}
	message := refusal.Message
	if len(refusal.ExtendedInfos) > 0 {
		message = cmp.Or(refusal.ExtendedInfos[0].Message, refusal.ExtendedInfos[0].MessageID, message)
	}
	// An error page can echo the request's headers.
	token := base64.StdEncoding.EncodeToString([]byte(user + ":" + d.transport.password))
	return fmt.Errorf("%w: %s: HTTP %d %s", kind, action, refusal.HTTPReturnedStatusCode, agents.Redact(message, []string{token}))
}
