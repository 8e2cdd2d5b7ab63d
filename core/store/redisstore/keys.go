package redisstore

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/sluice/sluice/core/store"
)

// A namer names keys in storage format 1:
//
//	PREFIX:1:{DIGEST}:COUNTER
//
// The digest is the hash tag, so the rules of one client share a slot.
type namer struct {
	head   string
	secret cipher.Block
}

func newNamer(prefix string, secret []byte) namer {
	// A brace in the prefix would become the hash tag.
	prefix = strings.NewReplacer("{", "%7B", "}", "%7D").Replace(strings.TrimSuffix(prefix, ":"))
	n := namer{head: cmp.Or(prefix, "sluice") + ":1:{"}
	if len(secret) > 0 {
		// A digest is one AES block, so encrypting it is a keyed permutation.
		key := sha256.Sum256(secret)
		n.secret, _ = aes.NewCipher(key[:]) // fails only on a key of another size
	}
	return n
}

func (n *namer) key(op *store.Op) string {
	digest := op.Key
	if n.secret != nil {
		digest = n.encrypt(digest)
	}
	var tag [22]byte
	base64.RawURLEncoding.Encode(tag[:], digest[:])
	return n.head + string(tag[:]) + "}:" + op.Counter.Name()
}

func (n *namer) encrypt(d store.Digest) store.Digest {
	n.secret.Encrypt(d[:], d[:])
	return d
}
