package config

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"unique"
)

const keySize = 32

// secret keeps key bytes behind a pointer, which fmt does not follow even where
// it cannot call a method, and still lets keys be compared with ==.
type secret = unique.Handle[string]

// Key is a cluster key. Only nodes have it. It prints as its ID.
type Key struct{ secret secret }

// TransportKey encrypts traffic between members. It is all that a witness gets,
// and reveals nothing of the Key. It prints as its ID.
type TransportKey struct{ secret secret }

func newKey() Key {
	random := make([]byte, keySize)
	_, _ = rand.Read(random) // which never fails
	return Key{unique.Make(string(random))}
}

// Transport derives the key that encrypts traffic.
func (k Key) Transport() TransportKey {
	return TransportKey{unique.Make(string(derive(k.secret, "transport")))}
}

// Signer derives the key that signs what a witness must not be able to forge.
func (k Key) Signer() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(derive(k.secret, "signer")) }

// Format prints the key's ID, whatever the verb.
func (k Key) Format(f fmt.State, verb rune) { k.Transport().Format(f, verb) }

// ID is a short fingerprint, safe to show.
func (k TransportKey) ID() string { return hex.EncodeToString(derive(k.secret, "id")[:6]) }

// Bytes returns the key itself.
func (k TransportKey) Bytes() []byte { return []byte(k.secret.Value()) }

// Format prints the key's ID, whatever the verb.
func (k TransportKey) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "key ", k.ID()) }

func derive(from secret, purpose string) []byte {
	derived, err := hkdf.Key(sha256.New, []byte(from.Value()), nil, "picket "+purpose, keySize)
	if err != nil {
		panic(err) // only for sizes other than these
	}
	return derived
}

func encodeSecret(s secret) string { return base64.StdEncoding.EncodeToString([]byte(s.Value())) }

func decodeSecret(text string) (secret, bool) {
	raw, err := base64.StdEncoding.DecodeString(text)
	return unique.Make(string(raw)), err == nil && len(raw) == keySize
}
