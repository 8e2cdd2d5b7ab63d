package replay

import (
	"maps"
	"math/bits"
	"slices"
)

// A census keeps a number for each client, by the digest of its key. Past its
// size it keeps a random half of them, then a quarter and so on, so that memory
// does not grow with the length of a log.
type census struct {
	size     int
	values   map[uint64]int64
	halvings int
}

func newCensus(size int) census { return census{size: size, values: map[uint64]int64{}} }

// samples reports whether the census has a place for the client.
func (c *census) samples(client uint64) bool { return bits.LeadingZeros64(client) >= c.halvings }

// raise counts the client, with a number of at least n.
func (c *census) raise(client uint64, n int64) {
	if !c.samples(client) {
		return
	}
	if old, ok := c.values[client]; !ok || old < n {
		c.values[client] = n
	}
	for len(c.values) > c.size {
		c.halvings++
		c.values = filter(c.values, func(client uint64, _ int64) bool { return c.samples(client) })
	}
}

func (c *census) count() int64 { return int64(len(c.values)) << c.halvings }

// numbers returns the numbers above 0, in order.
func (c *census) numbers() []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Values(c.values)), func(n int64) bool { return n == 0 })
}

// filter copies, where maps.DeleteFunc would keep the memory.
func filter[V any](m map[uint64]V, keep func(uint64, V) bool) map[uint64]V {
	kept := map[uint64]V{}
	for k, v := range m {
		if keep(k, v) {
			kept[k] = v
		}
	}
	return kept
}
