package replay

import (
	"cmp"
	"math"
	"slices"
)

// A population is the clients of a rule's own limit, the most demanding first.
type population []member

type member struct {
	client     uint64
	name       string
	peak, uses int64
	// weight is how many clients it stands for.
	weight int64
}

func (p population) sort() {
	slices.SortFunc(p, func(a, b member) int {
		if a.peak != b.peak {
			return cmp.Compare(b.peak, a.peak)
		}
		return cmp.Compare(a.name, b.name)
	})
}

func (p population) count() (n int64) {
	for _, m := range p {
		n += m.weight
	}
	return n
}

// over returns those that need more than count.
func (p population) over(count int64) population {
	i, _ := slices.BinarySearchFunc(p, count, func(m member, count int64) int { return cmp.Compare(count, m.peak) })
	return p[:i]
}

// enough returns the least count that touches at most one in so many clients.
func (p population) enough(oneIn int64) int64 {
	spare := p.count() / oneIn
	for _, m := range p {
		if spare -= m.weight; spare < 0 {
			return m.peak
		}
	}
	return 0
}

// outliers returns those that stand apart: the clients beyond a threefold gap in
// the top quarter, and any that need five times what nine in ten do. The
// constant terms keep small counts, which are mostly chance, from making outliers.
func (p population) outliers() population {
	outliers := p.over(5*p.enough(10) + 5)
	spare := max(p.count()/4, 1)
	for i := 0; i+1 < len(p); i++ {
		if spare -= p[i].weight; spare < 0 {
			break
		}
		if i >= len(outliers) && p[i].peak > 3*p[i+1].peak+3 {
			outliers = p[:i+1]
		}
	}
	return outliers
}

// ordinary returns a round count that leaves a fifth to spare for every client
// but the outliers, as far as that still refuses those.
func (p population) ordinary() int64 {
	n := len(p.outliers())
	most := p[n].peak
	if count := roundCount(most + (most+4)/5); n == 0 || count < p[n-1].peak {
		return count
	}
	return most
}

// roundCount returns the first of 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40… that reaches n.
func roundCount(n int64) int64 {
	for power := int64(1); power < math.MaxInt64/1000; power *= 10 {
		for _, tenths := range []int64{10, 12, 15, 20, 25, 30, 40, 50, 60, 80} {
			if count := tenths * power / 10; count >= n {
				return count
			}
		}
	}
	return n
}
