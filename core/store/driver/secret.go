package driver

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"

	"github.com/sluice/sluice/core/store"
)

// A Sealer is a driver that has a [Secret]. Clients' names reach a server only if they can be sealed.
type Sealer interface {
	Secret() Secret
}

// A Secret encrypts the digests that stand for clients, so that someone who can read the
// server cannot test a guess, and seals clients' names. The zero Secret leaves digests as they are.
type Secret struct {
	block   cipher.Block
	sealing []byte // Each sealed text's key is derived from this one.
}

// NewSecret returns the Secret with the given key, or the zero Secret if that is empty.
func NewSecret(key []byte) Secret {
	if len(key) == 0 {
		return Secret{}
	}
	sum := sha256.Sum256(key)
	block, _ := aes.NewCipher(sum[:])                                            // it fails only on a key of another size
	sealing, _ := hkdf.Extract(sha256.New, sum[:], []byte("sluice sealing key")) // it fails only on a short key
	return Secret{block, sealing}
}

// IsZero reports whether s is the zero Secret.
func (s Secret) IsZero() bool { return s.block == nil }

// Encrypt returns what the server gets in place of d. A digest is one AES block, so this is a keyed permutation.
func (s Secret) Encrypt(d store.Digest) store.Digest {
	if s.block == nil {
		return d
	}
	sealed := d // only this copy escapes to the heap
	s.block.Encrypt(sealed[:], sealed[:])
	return sealed
}

// Decrypt is the inverse of Encrypt.
func (s Secret) Decrypt(d store.Digest) store.Digest {
	if s.block != nil {
		s.block.Decrypt(d[:], d[:])
	}
	return d
}

const saltSize = 16

var errNotSealed = errors.New("the text was not sealed with this secret, or has been changed")

// Seal encrypts and authenticates text with AES-256-GCM. The result opens only with the same
// label, so it cannot be moved to another record. Seal panics if s is zero.
func (s Secret) Seal(text []byte, label string) []byte {
	if s.IsZero() {
		panic("driver: the zero Secret cannot seal")
	}
	salt := make([]byte, saltSize)
	rand.Read(salt)
	return s.aead(salt).Seal(salt, nil, text, []byte(label))
}

// Open is the inverse of Seal.
func (s Secret) Open(sealed []byte, label string) ([]byte, error) {
	if s.IsZero() || len(sealed) < saltSize {
		return nil, errNotSealed
	}
	text, err := s.aead(sealed[:saltSize]).Open(nil, nil, sealed[saltSize:], []byte(label))
	if err != nil {
		return nil, errNotSealed
	}
	return text, nil
}

// aead returns the cipher of one text. A single key is safe for only 2^32 random
// nonces, which the summaries of a large fleet would use up in a few years.
func (s Secret) aead(salt []byte) cipher.AEAD {
	// These calls fail only on a key of another size, or a block that is not AES.
	key, _ := hkdf.Expand(sha256.New, s.sealing, string(salt), 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
