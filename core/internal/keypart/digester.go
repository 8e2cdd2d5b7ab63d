package keypart

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
)

// A Digester makes digests that hold in every process with the same seed, in a fraction
// of the time that [Digest] takes. They belong to file format 1.
//
// A digest is the CBC-MAC of the key's length and the key, over the function AES(x) XOR x.
// So nobody without the seed can choose keys that collide, and somebody with the seed
// can test a guess at a key, but cannot decrypt its digest.
type Digester struct{ block cipher.Block }

// NewDigester returns the Digester of a random seed.
func NewDigester(seed [16]byte) *Digester {
	block, _ := aes.NewCipher(seed[:]) // It fails only on a key of another size.
	return &Digester{block}
}

// Digest sets d to the digest of key.
func (g *Digester) Digest(d *[16]byte, key []byte) {
	// The first block has the length in four bytes, and up to twelve of the key.
	low, high := uint64(len(key))|word(key, 0)<<32, word(key, 4)
	for at := 12; ; at += 16 {
		binary.LittleEndian.PutUint64(d[:], low)
		binary.LittleEndian.PutUint64(d[8:], high)
		g.block.Encrypt(d[:], d[:])
		low ^= binary.LittleEndian.Uint64(d[:])
		high ^= binary.LittleEndian.Uint64(d[8:])
		if at >= len(key) {
			break
		}
		low ^= word(key, at)
		high ^= word(key, at+8)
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
