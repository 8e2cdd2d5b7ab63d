package filestore

import (
	"encoding/binary"

	"github.com/dchest/siphash"
)

// digester returns the function that makes a file's digests, which are SipHash-2-4 with 128 bits.
// They hold in every process with the same seed, and nobody without the seed can choose keys that collide.
func digester(seed [16]byte) func(d *[16]byte, key []byte) {
	k0, k1 := binary.LittleEndian.Uint64(seed[:]), binary.LittleEndian.Uint64(seed[8:])
	return func(d *[16]byte, key []byte) {
		low, high := siphash.Hash128(k0, k1, key)
		binary.LittleEndian.PutUint64(d[:], low)
		binary.LittleEndian.PutUint64(d[8:], high)
	}
}
