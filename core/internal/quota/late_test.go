package quota

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core/internal/limits"
)

func TestLateQuotasAreBoundedAndNewOnesAreKept(t *testing.T) {
	terms := func(n int64) limits.Terms {
		return limits.Terms{Strategy: limits.TokenBucket, Count: n, Window: time.Second}
	}
	s, made := NewTable(Options{}, terms(1), nil), 0
	ask := func(from, to int64) {
		for n := from; n < to; n++ {
			if q, _ := s.Late(terms(n), func(limits.Terms) error { made++; return nil }); q.Terms != terms(n) {
				t.Fatalf("got %v for %v", q.Terms, terms(n))
			}
		}
	}
	ask(0, maxLate)
	made = 0
	for range 10 {
		ask(maxLate, maxLate+1000)
	}
	remembered := 0
	for range s.late.quotas.Range {
		remembered++
	}
	if remembered != maxLate || made > 1100 {
		t.Errorf("%d are remembered, and 1,000 new limits were made %d times", remembered, made)
	}
}
