package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// testAgreement applies seeded random operations, of every verb to every
// strategy, and compares each field of each decision with the pure function's.
func testAgreement(t *testing.T, s store.Store) {
	const seedsEach, steps = 12, 60
	kinds := slices.Collect(strategy.Kinds())
	for seed := range uint64(seedsEach * len(kinds)) {
		r := rand.New(rand.NewPCG(seed, 1))
		l := randomLimit(r, kinds[seed%uint64(len(kinds))])
		counter := store.NewCounter(fmt.Sprint("seed", seed), "", l)
		var state strategy.State
		receipts := []int64{1}
		for step := range steps {
			if r.IntN(20) == 0 { // a change of plan
				l.N = max(r.Int64N(min(2*l.N+2, strategy.MaxCount)), 1)
				l.Capacity = l.N
				counter = store.NewCounter(fmt.Sprint("seed", seed), "", l)
			}
			op := store.Op{Op: randomOp(r, &l, receipts), Counter: counter, Key: digest("k")}
			var want strategy.Decision
			now := time.Now().UnixMicro()
			strategy.Apply(&state, &l, &op.Op, now, true, &want)
			if got := apply(t, s, op)[0]; got != want {
				t.Fatalf("seed %d, step %d: %+v on %+v\n got %+v\nwant %+v", seed, step, op.Op, l, got, want)
			}
			if state.Expires() <= now {
				state = strategy.State{}
			}
			if want.Spent {
				receipts = append(receipts, want.Receipt)
			}
			// Stay well short of the last time that a clock can hold.
			pause := pick(r, 0, 0, 1, want.Wait-1, want.Wait, r.Int64N(l.Window/8+1), r.Int64N(l.Window))
			time.Sleep(min(time.Duration(pause)*time.Microsecond, 100*time.Hour))
		}
	}
}

func pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func randomLimit(r *rand.Rand, kind strategy.Kind) strategy.Limit {
	n := pick[int64](r, 1, 3, 7, 10, 128, 129, 300, 65535, 3_000_000, strategy.MaxCount)
	l := limit(kind, n, pick(r, time.Millisecond, 1001*time.Microsecond, time.Second, 7*time.Second, time.Hour, 24*time.Hour))
	switch kind {
	case strategy.TokenBucket:
		l.Capacity = pick(r, n, 1, n/2+1)
	case strategy.LeakyBucket, strategy.WarmUp:
		l.Slack, l.WarmUp = r.Int64N(min(n, 5)+1), l.Window*(1+r.Int64N(3))
	case strategy.Calendar:
		l.Window = micros(pick(r, time.Second, time.Minute, time.Hour, 24*time.Hour, 31*24*time.Hour))
		l.Zone = time.FixedZone("east", 5*3600+45*60)
		if l.Window > micros(7*24*time.Hour) {
			l.StartDay = pick(r, 0, 2, 31)
		}
	case strategy.Concurrency:
		l = limit(kind, pick[int64](r, 1, 3, 10), time.Second)
	}
	l.Ban = 1000 + r.Int64N(l.Window)
	l.BanMax, l.BanOnRefusal = l.Ban*pick[int64](r, 1, 5), r.IntN(3) == 0
	return l
}

func randomOp(r *rand.Rand, l *strategy.Limit, receipts []int64) strategy.Op {
	op := strategy.Op{
		Cost:    min(pick(r, 0, 1, 1, 1, 2, r.Int64N(l.Capacity/3+2), r.Int64N(l.Capacity+2)), strategy.MaxCount),
		Span:    pick(r, 0, 0, r.Int64N(l.Window)),
		Receipt: receipts[max(len(receipts)-1-r.IntN(4), 0)],
	}
	if r.IntN(5) < 2 {
		op.Verb = pick(r, strategy.Check, strategy.Charge, strategy.Refund, strategy.Refund, strategy.Cancel, strategy.Restore, strategy.Draw,
			strategy.Shorten, strategy.Reset,
			strategy.Verb(r.IntN(int(strategy.Shorten)+1)), strategy.Verb(r.IntN(int(strategy.Shorten)+1)))
	}
	if l.Kind == strategy.Concurrency && op.Verb == strategy.Spend {
		op.Receipt = pick(r, 1+r.Int64N(1<<52), int64(len(receipts))<<8) // the second mimics its neighbours' bytes
	}
	return op
}
