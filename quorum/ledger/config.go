package ledger

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Config is the configuration in force. The ledger acts on the few facts listed
// here; the rest is in Document, which only data nodes read.
type Config struct {
	Revision uint64
	Needs    int // the ledger version that its features call for
	Document string
	KeyID    string            // the transport key to send with
	Signer   ed25519.PublicKey // the witness lacks its private half

	Tolerance time.Duration
	Members   []MemberSpec  // sorted by name
	Services  []ServiceSpec // sorted by name
}

// MemberSpec is a configured member, which votes once it has been admitted.
type MemberSpec struct {
	Name      string
	Addresses []string
	Witness   bool
}

// ServiceSpec is what the safety rules need to know of a service.
type ServiceSpec struct {
	Name      string
	Digest    string // changes when its resources do
	TokenOnly bool   // a verdict ends a hold, without a fence
	Guarded   bool   // only a node in InSync may claim it
	Lossy     bool   // its standbys are recorded while they are merely close behind
}

// Sealed is an encoded Config, signed by its own Signer.
type Sealed struct {
	Body, Signature []byte
}

// Seal signs the configuration, and makes the key's public half its Signer.
func Seal(c Config, key ed25519.PrivateKey) Sealed {
	c.Signer = ed25519.PublicKey(key[ed25519.SeedSize:])
	body := encode(c)
	return Sealed{Body: body, Signature: ed25519.Sign(key, body)}
}

// Open checks the seal. Whether to trust the Signer is for the caller to say.
func (s Sealed) Open() (Config, error) {
	var c Config
	if err := decoder.Unmarshal(s.Body, &c); err != nil {
		return Config{}, fmt.Errorf("read configuration: %w", err)
	}
	if len(c.Signer) != ed25519.PublicKeySize || !ed25519.Verify(c.Signer, s.Body, s.Signature) {
		return Config{}, errors.New("the configuration's signature is wrong")
	}
	return c, nil
}

// Member returns the named member's entry, if it is configured.
func (c *Config) Member(name string) (MemberSpec, bool) {
	i := slices.IndexFunc(c.Members, func(m MemberSpec) bool { return m.Name == name })
	if i < 0 {
		return MemberSpec{}, false
	}
	return c.Members[i], true
}

// Configure replaces the configuration. Consent is the signature of the key in
// force over the new body, which may name another key.
type Configure struct {
	Sealed  Sealed
	Consent []byte
	Summary string
}

func (op Configure) apply(c *change) error {
	if !ed25519.Verify(c.Config.Signer, op.Sealed.Body, op.Consent) {
		return errors.New("the configuration is not signed with the cluster key")
	}
	next, err := op.Sealed.Open()
	if err != nil {
		return err
	}
	if next.Revision != c.Config.Revision+1 {
		return fmt.Errorf("the configuration is now at revision %d, not the one this change was made from; look at the difference again", c.Config.Revision)
	}
	if err := c.understood(next.Needs); err != nil {
		return err
	}
	if err := c.checkMembers(&next); err != nil {
		return err
	}
	c.adopt(op.Sealed, next)
	c.record(Event{Kind: Configured, Text: fmt.Sprintf("revision %d, applied on %s: %s", next.Revision, c.by.Name, op.Summary)})
	c.settle()
	return nil
}

func (s *State) checkMembers(next *Config) error {
	for _, m := range s.Members {
		spec, stays := next.Member(m.Name)
		if stays && spec.Witness != m.Witness {
			return fmt.Errorf("%s cannot change between node and witness; remove it, then add it again", m.Name)
		}
		if stays {
			continue
		}
		// Its fence devices would leave with it.
		if held := s.Holds(m.Name); len(held) > 0 {
			return fmt.Errorf("%s still holds %s; run `picket drain %s` first", m.Name, held[0], m.Name)
		}
		for _, v := range s.Services {
			if v.Guarded && slices.Equal(v.InSync, []string{m.Name}) {
				return fmt.Errorf("%s has the only current copy of %s; see `picket why %s`", m.Name, v.Name, v.Name)
			}
		}
	}
	return nil
}

// adopt brings Services in line with a new configuration.
func (s *State) adopt(sealed Sealed, next Config) {
	s.Sealed, s.Config = sealed, next
	for _, spec := range next.Members {
		if m := s.Member(spec.Name); m != nil {
			m.Addresses = spec.Addresses
		}
	}
	for _, v := range s.Services {
		v.Retired = true
	}
	for _, spec := range next.Services {
		i, known := s.findService(spec.Name)
		if !known {
			s.Services = slices.Insert(s.Services, i, &Service{})
		}
		v := s.Services[i]
		if v.Digest != spec.Digest {
			v.Since, v.Failures, v.Replicas = s.Index, nil, nil
		}
		if !spec.Guarded {
			v.Lineage, v.InSync = "", nil
		}
		v.ServiceSpec, v.Retired = spec, false
	}
	s.dropRetired()
}

func (s *State) dropRetired() {
	s.Services = slices.DeleteFunc(s.Services, func(v *Service) bool { return v.Retired && !v.Held() })
}
