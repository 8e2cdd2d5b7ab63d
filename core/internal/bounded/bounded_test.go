package bounded

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestVictimIsTheLeastOfItsSample(t *testing.T) {
	for _, size := range []int{0, 1, 2, 10, 1000} {
		m := map[int]int{}
		for i := range size {
			m[i] = i
		}
		var sample []int
		victim, ok := Victim(m, func(n int) (int, bool) {
			evictable := n%2 == 1
			if evictable {
				sample = append(sample, n)
			}
			return n, evictable
		})
		if want := min(size/2, sampleSize); len(sample) != want || ok != (want > 0) {
			t.Fatalf("%d entries: compared %d and found one: %t; want %d compared", size, len(sample), ok, want)
		}
		if ok && victim != slices.Min(sample) {
			t.Errorf("%d entries: the victim among %v is %d", size, sample, victim)
		}
	}
}

// An ID's votes fall short of its occurrences by at most 1/(n+1) of all occurrences.
func TestVoteKeepsHeavyHitters(t *testing.T) {
	const heavy, total = 1, 10_000
	for _, n := range []int{1, 8} {
		rng := rand.New(rand.NewPCG(uint64(n), 1))
		summary := make([]Candidate, n)
		var occurrences uint64
		for range total {
			id := rng.Uint64()
			if rng.Float64() < 1.2/float64(n+1) {
				id = heavy
				occurrences++
			}
			known := slices.ContainsFunc(summary, func(c Candidate) bool { return c.ID == id })
			if i, fresh := Vote(summary, id); i >= 0 && (summary[i].ID != id || fresh == known) {
				t.Fatalf("%d candidates: Vote(%d) = %d, %t in %v", n, id, i, fresh, summary)
			}
		}
		i := slices.IndexFunc(summary, func(c Candidate) bool { return c.ID == heavy })
		if i < 0 || summary[i].Votes > occurrences || summary[i].Votes < occurrences-uint64(total/(n+1)) {
			t.Errorf("%d candidates: %d occurrences have left %v", n, occurrences, summary)
		}
	}
}
