package redisstore_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
)

// settled returns the stored form of a state without the entries that have ended, which Go and Lua drop at different times.
func settled(value string, l *strategy.Limit, now int64) string {
	var s strategy.State
	if s.Decode(value, l.Kind); s.Expires() <= now {
		return ""
	}
	strategy.Apply(&s, l, &strategy.Op{Verb: strategy.Check}, now, false, new(strategy.Decision))
	return string(s.Encode(nil, l.Kind))
}

// Unlike storetest's random operations, these calls have many batches, which come back to the same keys.
func TestScriptLeavesTheStatesThatGoWorksOut(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		d := redisstore.NewDriver(w.Client, redisstore.Config{})
		defer d.(interface{ Close() error }).Close()
		kinds := slices.Collect(strategy.Kinds())
		for seed := range uint64(40) {
			r := rand.New(rand.NewPCG(seed, 1))
			call := new(driver.Call)
			for k := range 3 {
				n := []int64{2, 10, 200, 5000}[r.IntN(4)]
				l := strategy.Limit{Kind: kinds[r.IntN(len(kinds))], N: n, Capacity: n, Window: time.Minute.Microseconds(), Zone: time.UTC}
				l.Slack, l.WarmUp = r.Int64N(3), l.Window
				if r.IntN(3) == 0 {
					l.Ban, l.BanMax, l.BanOnRefusal = 1e6, 4e6, true
				}
				call.Keys, call.Limits = append(call.Keys, d.Key(fmt.Sprint(seed, "-", k), store.Digest{})), append(call.Limits, l)
			}
			receipts := []int64{1}
			for round := range 20 {
				call.Steps = randomSteps(r, call.Limits, receipts)
				if d.Exec(t.Context(), "", []*driver.Call{call}); call.Err != nil {
					t.Fatal(call.Err)
				}
				for k, key := range call.Keys {
					l := &call.Limits[k]
					got, want := w.Get(t.Context(), key).Val(), string(call.States[k].Encode(nil, l.Kind))
					if got, want = settled(got, l, call.Now), settled(want, l, call.Now); got != want {
						t.Fatalf("seed %d, round %d, key %d, a %v, after %+v:\n got %x\nwant %x", seed, round, k, l.Kind, call.Steps, got, want)
					}
				}
				for _, result := range call.Results {
					if result.Spent {
						receipts = append(receipts, result.Receipt)
					}
				}
				time.Sleep(time.Duration(r.Int64N(1<<r.IntN(27))) * time.Microsecond)
			}
		}
	})
}

// randomSteps returns batches in which every key has a step. Key k has limit k.
func randomSteps(r *rand.Rand, limits []strategy.Limit, receipts []int64) (steps []driver.Step) {
	for _, first := range slices.Concat(r.Perm(len(limits)), r.Perm(len(limits))) {
		size := 1 + r.IntN(2)*r.IntN(len(limits))
		for i := range size {
			k := (first + i) % len(limits)
			step := driver.Step{Key: k, Limit: k, Soft: r.IntN(6) == 0, Times: 1}
			step.Cost, step.Span = 1+r.Int64N(limits[k].N/4+1)*r.Int64N(2), r.Int64N(2*limits[k].Window)*r.Int64N(2)
			step.Receipt = receipts[max(len(receipts)-1-r.IntN(8), 0)]
			if r.IntN(3) == 0 {
				step.Verb = strategy.Verb(r.IntN(int(strategy.Shorten) + 1))
			}
			if step.Verb == strategy.Ban || step.Verb == strategy.Pause || step.Verb == strategy.Strike {
				step.Span /= 100
			}
			if i == 0 {
				step.Batch = size
			}
			if size == 1 && step.Verb == strategy.Spend && limits[k].Kind.Adds() {
				step.Times += r.IntN(2) * r.IntN(8)
			}
			steps = append(steps, step)
		}
	}
	return steps
}
