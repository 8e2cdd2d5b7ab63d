package memory

import "math/bits"

// A table is a hash table with linear probing. It holds no pointers, so the
// garbage collector never scans it, and it can have any size, so it grows in
// small steps.
type table struct {
	cells []cell
	count int
	most  int // keys; more would make probes too long
}

const minCells = 8

// newTable returns a table with at least n cells: as many as the allocator
// would set aside for n.
func newTable(n int) table {
	cells := append([]cell(nil), make([]cell, n)...)
	return table{cells: cells[:cap(cells)], most: cap(cells) * 4 / 5}
}

func (t *table) full() bool { return t.count >= t.most }

func (t *table) home(key uint64) int { return home(key, len(t.cells)) }

func home(key uint64, cells int) int {
	i, _ := bits.Mul64(key, uint64(cells))
	return int(i)
}

func (t *table) next(i int) int {
	if i++; i < len(t.cells) {
		return i
	}
	return 0
}

// find returns the cell that holds key, or the empty one where it belongs.
func (t *table) find(key uint64) int {
	i := t.home(key)
	for t.cells[i].key != key && t.cells[i].key != 0 {
		i = t.next(i)
	}
	return i
}

// remove empties cell i, and moves back the keys that probed past it.
func (t *table) remove(i int) {
	for j := t.next(i); t.cells[j].key != 0; j = t.next(j) {
		if t.distance(t.home(t.cells[j].key), j) >= t.distance(i, j) {
			t.cells[i], i = t.cells[j], j
		}
	}
	t.cells[i] = cell{}
	t.count--
}

func (t *table) distance(from, to int) int {
	if to < from {
		to += len(t.cells)
	}
	return to - from
}
