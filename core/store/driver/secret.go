package driver

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"

	"github.com/sluice/sluice/core/store"
)

// A Secret encrypts the digests that stand for clients, so that someone who can read the
// server cannot test a guess. The zero Secret leaves them as they are.
type Secret struct{ block cipher.Block }

// NewSecret returns the Secret with the given key, or the zero Secret if that is empty.
func NewSecret(key []byte) Secret {
	if len(key) == 0 {
		return Secret{}
	}
	sum := sha256.Sum256(key)
	block, _ := aes.NewCipher(sum[:]) // it fails only on a key of another size
	return Secret{block}
}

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
