package keypart

import (
	"encoding/binary"
	"testing"
)

func TestDigesterTellsKeysAndSeedsApart(t *testing.T) {
	seen := map[[8]byte]bool{} // The table keeps only so much of a digest.
	for _, seed := range [][16]byte{{1}, {2}} {
		g, again := NewDigester(seed), NewDigester(seed)
		add := func(key []byte) {
			var d, same [16]byte
			g.Digest(&d, key)
			again.Digest(&same, key)
			if seen[[8]byte(d[:])] || d != same {
				t.Fatalf("%x has another key's digest, or not always the same", key)
			}
			seen[[8]byte(d[:])] = true
		}
		for n := range 2*segment + 2 {
			key := make([]byte, n)
			add(key)
			if n > 40 && n%segment > 1 {
				continue
			}
			for i := range key {
				key[i] = 0x80
				add(key)
				key[i] = 0
			}
		}
	}
}

func TestWordPadsWithZeros(t *testing.T) {
	text := []byte("the quick brown fox jumps")
	for n := range text {
		padded := make([]byte, n+24)
		copy(padded, text[:n])
		for at := range n + 16 {
			if got, want := word(text[:n], at), binary.LittleEndian.Uint64(padded[at:]); got != want {
				t.Errorf("word(%q, %d) = %x, want %x", text[:n], at, got, want)
			}
		}
	}
}
