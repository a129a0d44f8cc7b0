package gossip

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/memberlist"
)

// ciphers holds one AEAD for each key. The first seals.
type ciphers []cipher.AEAD

func newCiphers(keys [][]byte) (ciphers, error) {
	if len(keys) == 0 {
		return nil, errors.New("no key given")
	}
	all := make(ciphers, len(keys))
	for i, key := range keys {
		block, err := aes.NewCipher(key)
		if err == nil {
			all[i], err = cipher.NewGCMWithRandomNonce(block)
		}
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
	}
	return all, nil
}

// open decrypts into a new slice.
func (c ciphers) open(sealed, context []byte) ([]byte, bool) {
	for _, aead := range c {
		if plain, err := aead.Open(nil, nil, sealed, context); err == nil {
			return plain, true
		}
	}
	return nil, false
}

// SetKeys replaces the keys: the first encrypts, and all decrypt.
func (g *Group) SetKeys(keys [][]byte) error {
	all, err := newCiphers(keys)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ciphers.Store(&all)
	return replaceKeys(g.keyring, keys)
}

func replaceKeys(ring *memberlist.Keyring, keys [][]byte) error {
	var err error
	for _, key := range keys {
		err = errors.Join(err, ring.AddKey(bytes.Clone(key)))
	}
	unwanted := func(key []byte) bool {
		return !slices.ContainsFunc(keys, func(wanted []byte) bool { return bytes.Equal(key, wanted) })
	}
	// RemoveKey shifts a slice that memberlist's readers share, unless the key
	// is the last. So the keys that stay move to the front first.
	front := keys[:1]
	if slices.ContainsFunc(ring.GetKeys(), unwanted) {
		front = keys
	}
	for _, key := range slices.Backward(front) {
		err = errors.Join(err, ring.UseKey(bytes.Clone(key)))
	}
	for _, key := range slices.Backward(ring.GetKeys()) {
		if unwanted(key) {
			err = errors.Join(err, ring.RemoveKey(key))
		}
	}
	return err
}
