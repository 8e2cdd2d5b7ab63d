package redisstore

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// A namer names keys in storage format 1:
//
//	PREFIX:1:{DIGEST}:COUNTER
//
// The digest is the hash tag, so the rules of one client share a slot.
type namer struct {
	head   string
	secret driver.Secret
}

func newNamer(prefix string, secret []byte) namer {
	// A brace in the prefix would become the hash tag.
	prefix = strings.NewReplacer("{", "%7B", "}", "%7D").Replace(strings.TrimSuffix(prefix, ":"))
	return namer{cmp.Or(prefix, "sluice") + ":1:{", driver.NewSecret(secret)}
}

// Key implements [driver.Driver].
func (n *namer) Key(counter string, client store.Digest) string {
	digest := n.secret.Encrypt(client)
	var tag [22]byte
	base64.RawURLEncoding.Encode(tag[:], digest[:])
	return n.head + string(tag[:]) + "}:" + counter
}

// Secret implements [driver.Sealer].
func (n *namer) Secret() driver.Secret { return n.secret }

func hashTag(key string) string {
	return key[strings.IndexByte(key, '{')+1 : strings.IndexByte(key, '}')]
}
