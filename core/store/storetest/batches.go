package storetest

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

func testAllOrNothing(t *testing.T, s store.Store) {
	tight := store.NewCounter("tight", "", limit(strategy.FixedWindow, 1, time.Minute))
	for _, kind := range []strategy.Kind{strategy.TokenBucket, strategy.SlidingWindow, strategy.FixedWindow} {
		wide := store.NewCounter("wide", "", limit(kind, 10, time.Minute))
		for _, key := range []string{"a", "b", "c", "d"} { // enough to span shards
			key += kind.String()
			ops := []store.Op{spend(wide, "other"+key), spend(tight, key), spend(wide, key)}
			apply(t, s, ops...)
			got := apply(t, s, ops...)
			if got[1].Verdict != strategy.Refused {
				t.Fatalf("%v: the tight rule gave %+v", kind, got[1])
			}
			for _, i := range []int{0, 2} {
				if d := got[i]; d.Verdict != strategy.Allowed || d.Spent || d.Remaining != 9 {
					t.Errorf("%v: op %d of a refused batch gave %+v", kind, i, d)
				}
				if d := apply(t, s, ops[i])[0]; d.Remaining != 8 {
					t.Errorf("%v: op %d then left %d, want 8", kind, i, d.Remaining)
				}
			}
		}
	}
}

func testSoft(t *testing.T, s store.Store) {
	soft := spend(store.NewCounter("soft", "", limit(strategy.SlidingWindow, 1, time.Minute)), "a")
	soft.Soft = true
	hard := spend(store.NewCounter("hard", "", limit(strategy.SlidingWindow, 2, time.Minute)), "b")
	apply(t, s, soft, hard)
	if got := apply(t, s, soft, hard); got[0].Verdict != strategy.Refused || !got[1].Spent {
		t.Errorf("a soft refusal gave %+v", got)
	}
	soft.Key = digest("c")
	if got := apply(t, s, soft, hard); got[0].Spent || got[0].Remaining != 1 {
		t.Errorf("a soft operation in a refused batch gave %+v", got[0])
	}
}

func testOnlySpendsAndChecksDecide(t *testing.T, s store.Store) {
	counter := store.NewCounter("a", "", limit(strategy.FixedWindow, 1, time.Minute))
	apply(t, s, spend(counter, "full"))
	for key, verb := range map[string]strategy.Verb{"a": strategy.Charge, "b": strategy.Refund} {
		other := spend(counter, "full")
		other.Verb = verb
		if got := apply(t, s, other, spend(counter, key)); !got[1].Spent {
			t.Errorf("verb %d on a full key stopped its batch: %+v", verb, got)
		}
	}
}

func testSeparation(t *testing.T, s store.Store) {
	one := limit(strategy.SlidingWindow, 1, time.Hour)
	for _, op := range []store.Op{
		spend(store.NewCounter("a", "", one), "k"),
		spend(store.NewCounter("a", "", one), "other key"),
		spend(store.NewCounter("a", "role", one), "k"),
		spend(store.NewCounter("a:sw:1h0m0s", "", one), "k"),
		spend(store.NewCounter("{} *", "", one), "k"),
		spend(store.NewCounter("a", "", limit(strategy.SlidingWindow, 1, time.Minute)), "k"),
		spend(store.NewCounter("a", "", limit(strategy.FixedWindow, 1, time.Hour)), "k"),
	} {
		first, second := apply(t, s, op)[0], apply(t, s, op)[0]
		if first.Verdict != strategy.Allowed || second.Verdict != strategy.Refused {
			t.Errorf("%s: verdicts %d, %d", op.Counter.Name(), first.Verdict, second.Verdict)
		}
	}
}

// A store may decide a run of equal spends together. Each must still get its own decision.
func testEqualSpends(t *testing.T, s store.Store) {
	const callers, cost, n = 50, 2, 90
	for _, kind := range []strategy.Kind{strategy.TokenBucket, strategy.SlidingWindow, strategy.FixedWindow} {
		op := spend(store.NewCounter("equal", "", limit(kind, n, n*time.Second)), "k")
		op.Cost, op.Span = cost, micros(4*time.Second)
		got, want := make([]strategy.Decision, callers), map[strategy.Decision]int{}
		var state strategy.State
		var wg sync.WaitGroup
		for i := range got {
			wg.Go(func() { got[i] = apply(t, s, op)[0] })
			var d strategy.Decision
			strategy.Apply(&state, &op.Counter.Limit, &op.Op, time.Now().UnixMicro(), true, &d)
			want[d]++
		}
		wg.Wait()
		for _, d := range got {
			if want[d]--; want[d] < 0 {
				t.Errorf("%v: unexpected %+v", kind, d)
			}
		}
	}
}

func testRace(t *testing.T, s store.Store) {
	const callers, each, n = 32, 10, 100
	for _, kind := range []strategy.Kind{strategy.TokenBucket, strategy.SlidingWindow, strategy.FixedWindow, strategy.Concurrency} {
		counter := store.NewCounter("race", "", limit(kind, n, time.Hour))
		var ids atomic.Int64
		var seen [n]atomic.Int64 // by what was left
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				for range each {
					op := spend(counter, "k")
					op.Receipt = ids.Add(1)
					if d := apply(t, s, op)[0]; d.Spent {
						seen[d.Remaining].Add(1)
					}
				}
			})
		}
		wg.Wait()
		for left := range seen {
			if got := seen[left].Load(); got != 1 {
				t.Errorf("%v: %d admitted callers were told that %d were left", kind, got, left)
			}
		}
	}
}
