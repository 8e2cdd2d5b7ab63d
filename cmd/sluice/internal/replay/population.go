package replay

import (
	"cmp"
	"math"
	"slices"
)

// A population is the clients of a rule's own limit, the most demanding first.
type population []*need

func (p population) sort() {
	slices.SortFunc(p, func(a, b *need) int {
		if a.peak != b.peak {
			return cmp.Compare(b.peak, a.peak)
		}
		return cmp.Compare(a.name, b.name)
	})
}

func (p population) count() (total int64) {
	for _, c := range p {
		total += c.weight
	}
	return total
}

// over returns those that need more than count.
func (p population) over(count int64) population {
	i, _ := slices.BinarySearchFunc(p, count, func(n *need, count int64) int { return cmp.Compare(count, n.peak) })
	return p[:i]
}

// enough returns the least count that touches at most one in so many clients.
func (p population) enough(oneIn int64) int64 {
	spare := p.count() / oneIn
	for _, c := range p {
		if spare -= c.weight; spare < 0 {
			return c.peak
		}
	}
	return 0
}

// isGuessing reports whether nearly all of the client's many requests have failed, as an attacker's do.
func (n *need) isGuessing() bool { return n.uses >= 10 && 10*n.failed >= 9*n.uses }

// ordinary returns the highest count that an ordinary client needs, which is at least pageView.
// It leaves out the clients that are guessing, those beyond a threefold gap in the top quarter,
// and any that need five times what nine in ten do. The constant terms keep small counts, which
// are mostly chance, from making outliers.
//
// If there is such a gap further down, nothing says which side is ordinary. Then lower is the need below it.
func (p population) ordinary(pageView int64) (most, lower int64) {
	p = slices.DeleteFunc(slices.Clone(p), (*need).isGuessing)
	if len(p) == 0 {
		return 0, 0
	}
	first, all := len(p.over(5*max(p.enough(10), pageView)+5)), p.count()
	var above int64
	for i := range len(p) - 1 {
		above += p[i].weight
		switch next := max(p[i+1].peak, pageView); {
		case p[i].peak <= 3*next+3:
		case above <= max(all/4, 1):
			first = max(first, i+1)
		case above <= all*9/10 && all >= fewClients:
			lower = next
		}
	}
	return max(p[first].peak, pageView), lower
}

// withSpare returns a round count that leaves a fifth to spare above most, as far as that still refuses all who need more.
func (p population) withSpare(most int64) int64 {
	outliers := p.over(most)
	if count := roundCount(most + (most+4)/5); len(outliers) == 0 || count < outliers[len(outliers)-1].peak {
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
