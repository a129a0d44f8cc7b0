package redfish

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/stmcginnis/gofish/common"

	"github.com/picket-ha/picket/internal/param"
)

const maxReply = 4 << 20

// transport adds what gofish lacks: a context for each call, a connection that
// is kept, bounded replies, and credentials that go to the BMC and nowhere else.
type transport struct {
	*http.Transport
	origin             *url.URL
	root               string
	username, password string
	ctx                context.Context // of the call under way
}

func newTransport(v param.Values) (*transport, error) {
	bmc, err := origin(v)
	if err != nil {
		return nil, fmt.Errorf("ip: %w", err)
	}
	trust, err := tlsConfig(v)
	if err != nil {
		return nil, err
	}
	return &transport{
		// No proxy: a fence must not depend on the environment.
		Transport: &http.Transport{TLSClientConfig: trust, IdleConnTimeout: time.Minute},
		origin:    bmc,
		username:  v.String("username"),
		password:  v.String("password"),
		root:      strings.TrimSuffix(v.String("redfish_uri"), "/") + "/",
	}, nil
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	// A link or a redirect must not carry the password, or the question, elsewhere.
	if req.URL.Scheme != t.origin.Scheme || withPort(req.URL) != t.origin.Host {
		return nil, fmt.Errorf("the BMC refers to %s://%s; if that is right, set ip to it", req.URL.Scheme, req.URL.Host)
	}
	req = req.Clone(t.ctx)
	req.Close = false
	req.SetBasicAuth(t.username, t.password)
	req.Header.Set("Cache-Control", "no-cache")
	if req.URL.Path == common.DefaultServiceRoot && req.Response == nil {
		req.URL.Path = t.root
	}
	resp, err := t.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxReply)
	return resp, nil
}

func withPort(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return u.Host + ":443"
	}
	return u.Host + ":80"
}

func tlsConfig(v param.Values) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: v.Bool("ssl_insecure")}
	if v.Has("ca_file") {
		text, err := os.ReadFile(v.String("ca_file"))
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(text), "\ufeff"))) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", v.String("ca_file"))
		}
	}
	if v.Has("fingerprint") {
		pinned, err := parseFingerprint(v.String("fingerprint"))
		if err != nil {
			return nil, fmt.Errorf("fingerprint: %w", err)
		}
		config.InsecureSkipVerify = true // the pin replaces the chain, the name and the dates
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if sha256.Sum256(state.PeerCertificates[0].Raw) != pinned {
				return &tls.CertificateVerificationError{
					UnverifiedCertificates: state.PeerCertificates,
					Err:                    fmt.Errorf("it is not the one pinned, %X", pinned),
				}
			}
			return nil
		}
	}
	return config, nil
}
