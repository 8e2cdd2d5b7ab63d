package keypart

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"math/bits"
)

// segment is how many bytes of a key take one block of AES.
const segment = 1024

// A Digester makes digests that hold in every process with the same seed, in a fraction
// of the time that [Digest] takes. They belong to file format 1.
//
// It hashes and then encrypts, as UMAC does. The NH hash of each segment is added
// to a sum that starts as the key's length, and the sum x then becomes AES(x) XOR x. So nobody
// without the seed can choose keys that collide, and somebody with the seed can test a guess at
// a key, but cannot decrypt its digest.
type Digester struct {
	block cipher.Block
	pad   [segment / 8]uint64 // NH's key
}

// NewDigester returns the Digester of a random seed.
func NewDigester(seed [16]byte) *Digester {
	var keys [16 + segment]byte
	root, _ := aes.NewCipher(seed[:]) // It fails only on a key of another size.
	cipher.NewCTR(root, make([]byte, aes.BlockSize)).XORKeyStream(keys[:], keys[:])
	g := new(Digester)
	g.block, _ = aes.NewCipher(keys[:16])
	for i := range g.pad {
		g.pad[i] = binary.LittleEndian.Uint64(keys[16+8*i:])
	}
	return g
}

// Digest sets d to the digest of key.
func (g *Digester) Digest(d *[16]byte, key []byte) {
	low, high := uint64(len(key)), uint64(0)
	for more := true; more; more = len(key) > 0 {
		part := key[:min(len(key), segment)]
		key = key[len(part):]
		for at := 0; at < len(part); at += 16 {
			var carry uint64
			h, l := bits.Mul64(word(part, at)+g.pad[at/8], word(part, at+8)+g.pad[at/8+1])
			low, carry = bits.Add64(low, l, 0)
			high += h + carry
		}
		binary.LittleEndian.PutUint64(d[:], low)
		binary.LittleEndian.PutUint64(d[8:], high)
		g.block.Encrypt(d[:], d[:])
		low ^= binary.LittleEndian.Uint64(d[:])
		high ^= binary.LittleEndian.Uint64(d[8:])
	}
	binary.LittleEndian.PutUint64(d[:], low)
	binary.LittleEndian.PutUint64(d[8:], high)
}

// word returns the eight bytes of b from at, with zeros past its end.
func word(b []byte, at int) (w uint64) {
	switch past := at + 8 - len(b); {
	case past <= 0:
		return binary.LittleEndian.Uint64(b[at:])
	case len(b) >= 8:
		return binary.LittleEndian.Uint64(b[len(b)-8:]) >> (8 * past)
	}
	for i := len(b) - 1; i >= at; i-- {
		w = w<<8 | uint64(b[i])
	}
	return w
}
