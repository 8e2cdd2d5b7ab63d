package replay

import "math/bits"

// A census keeps a value for each client, by the digest of its key. Past its
// size it keeps a random half of them, then a quarter and so on, so that memory
// does not grow with the length of a log.
type census[V any] struct {
	size     int
	values   map[uint64]V
	halvings int
}

func newCensus[V any](size int) census[V] { return census[V]{size: size, values: map[uint64]V{}} }

// samples reports whether the census has a place for the client.
func (c *census[V]) samples(client uint64) bool { return sampled(client, c.halvings) }

func sampled(client uint64, halvings int) bool { return bits.LeadingZeros64(client) >= halvings }

// add counts a client that the census samples.
func (c *census[V]) add(client uint64, value V) {
	c.values[client] = value
	for len(c.values) > c.size {
		c.halve()
	}
}

func (c *census[V]) halve() {
	c.halvings++
	c.values = filter(c.values, func(client uint64, _ V) bool { return c.samples(client) })
}

func (c *census[V]) count() int64 { return int64(len(c.values)) << c.halvings }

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
