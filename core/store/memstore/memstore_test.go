package memstore_test

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/bulk"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memstore.New(memstore.Config{}) })
}

// A rig is a store on a clock that the test moves.
type rig struct {
	*memstore.Store
	t       *testing.T
	now     time.Time
	ops     [1]store.Op
	results [1]strategy.Decision
}

func newRig(t *testing.T, maxBytes int64) *rig {
	r := &rig{t: t, now: storetest.Start}
	r.Store = memstore.New(memstore.Config{MaxBytes: maxBytes, Now: func() time.Time { return r.now }})
	return r
}

func (r *rig) do(c *store.Counter, key int, op strategy.Op) strategy.Decision {
	sum := sha256.Sum256(binary.AppendVarint(nil, int64(key)))
	r.ops[0] = store.Op{Op: op, Counter: c, Key: store.Digest(sum[:])}
	if err := r.Apply(r.t.Context(), r.ops[:], r.results[:]); err != nil {
		r.t.Fatal(err)
	}
	return r.results[0]
}

func counter(kind strategy.Kind, n int64, window time.Duration) *store.Counter {
	return store.NewCounter("rule", "", strategy.Limit{Kind: kind, N: n, Capacity: n, Window: window.Microseconds()})
}

func heap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

var one = strategy.Op{Cost: 1}

func TestFloodStaysBoundedAndFreesNobody(t *testing.T) {
	scale := bulk.Size(4, 1)
	maxBytes := int64(scale) << 21
	for name, flood := range map[string]struct{ keys, requests int }{
		"one request each": {250_000 * scale, 1},
		"six each":         {25_000 * scale, 6}, // too many for a cell
	} {
		t.Run(name, func(t *testing.T) {
			before := heap()
			r := newRig(t, maxBytes)
			hourly, slots := counter(strategy.SlidingWindow, 3, time.Hour), counter(strategy.Concurrency, 100, time.Hour)
			for key := -100; key < 0; key++ {
				for range 3 {
					r.now = r.now.Add(time.Millisecond)
					r.do(hourly, key, one)
				}
				r.do(hourly, key-100, strategy.Op{Verb: strategy.Ban, Span: time.Hour.Microseconds()})
				r.do(slots, key, strategy.Op{Cost: 1, Receipt: 7})
			}
			wide := counter(strategy.SlidingWindow, 1_000_000, time.Minute)
			for range flood.requests {
				r.now = r.now.Add(time.Second)
				for key := range flood.keys {
					r.do(wide, key, one)
				}
			}
			if grown := heap() - before; grown > maxBytes {
				t.Errorf("the heap grew by %d bytes", grown)
			}
			if stats := r.Stats(); stats.Bytes > maxBytes || stats.Evictions == 0 {
				t.Errorf("stats: %+v", stats)
			}
			for key := -100; key < 0; key++ {
				blocked, banned := r.do(hourly, key, one), r.do(hourly, key-100, one)
				slot := r.do(slots, key, strategy.Op{Verb: strategy.Check, Cost: 1})
				if blocked.Verdict != strategy.Refused || banned.Verdict != strategy.Banned || slot.Used != 1 {
					t.Fatalf("key %d: blocked %+v, banned %+v, slot %+v", key, blocked, banned, slot)
				}
			}
			for i := range 4 { // a newcomer is limited too
				r.now = r.now.Add(time.Millisecond)
				if d := r.do(hourly, -1000, one); d.Spent != (i < 3) {
					t.Errorf("a newcomer's request %d: %+v", i+1, d)
				}
			}
		})
	}
}

func TestHeldSlotsOutlastTheCap(t *testing.T) {
	r := newRig(t, 1)
	slots := counter(strategy.Concurrency, 1, time.Hour)
	for _, want := range []strategy.Verdict{strategy.Allowed, strategy.Refused} {
		for key := range 1500 {
			if d := r.do(slots, key, strategy.Op{Cost: 1, Receipt: 1}); d.Verdict != want {
				t.Fatalf("key %d: %+v", key, d)
			}
		}
	}
}

func TestExpiredKeysGiveTheirMemoryBack(t *testing.T) {
	r := newRig(t, 4<<20)
	c := counter(strategy.SlidingWindow, 5, time.Second)
	for range 5 {
		r.now = r.now.Add(time.Millisecond)
		for key := range 10_000 {
			r.do(c, key, one)
		}
	}
	full := r.Stats()
	r.now = r.now.Add(2 * time.Minute)
	for key := range 500 {
		r.do(c, key, strategy.Op{Verb: strategy.Check})
	}
	if after := r.Stats(); full.Keys != 10_000 || after.Keys != 0 || after.Bytes > full.Bytes/100 {
		t.Errorf("before %+v, after %+v", full, after)
	}
}

// Many keys come, grow and go, so that the table moves cells in every way, and
// logs pass through every form. The longer window has gaps that no cell can hold.
func TestManyKeysAgreeWithAMap(t *testing.T) {
	for _, window := range []time.Duration{time.Minute, 5 * time.Hour} {
		r, random := newRig(t, 4<<20), rand.New(rand.NewPCG(1, 2))
		c := counter(strategy.SlidingWindow, 7, window)
		model := make([]strategy.State, 2000)
		for step := range bulk.Size(100_000, 10_000) {
			r.now = r.now.Add(time.Duration(random.Int64N(int64(window / 5000))))
			key, op := random.IntN(len(model)), one
			switch random.IntN(12) {
			case 0:
				op.Verb = strategy.Reset
			case 1:
				op.Cost = 2
			case 2:
				if log := model[key].Log; len(log) > 0 {
					op.Verb, op.Receipt = strategy.Refund, log[random.IntN(len(log))].End
				}
			}
			var want strategy.Decision
			strategy.Apply(&model[key], &c.Limit, &op, r.now.UnixMicro(), true, &want)
			if got := r.do(c, key, op); got != want {
				t.Fatalf("%v, step %d: got %+v, want %+v", window, step, got, want)
			}
		}
	}
}

// Each request is remembered to the microsecond, on either side of the longest gap that a cell holds.
func TestLongGapsAreExact(t *testing.T) {
	r, c := newRig(t, 0), counter(strategy.SlidingWindow, 2, 2*time.Hour)
	for key := range 3000 {
		gap := (1<<32 - 2000 + time.Duration(key)) * time.Microsecond
		r.do(c, key, one)
		r.now = r.now.Add(gap)
		r.do(c, key, one)
		if d := r.do(c, key, one); d.Wait != (2*time.Hour - gap).Microseconds() {
			t.Fatalf("after a gap of %v: %+v", gap, d)
		}
	}
}

// A key outlasts a flood of keys that have used only a little less.
func TestFloodEvictsItsOwnKeys(t *testing.T) {
	for _, kind := range []strategy.Kind{strategy.TokenBucket, strategy.SlidingWindow} {
		r, c := newRig(t, 1<<20), counter(kind, 100, 24*time.Hour)
		const regulars = 1000
		for key := range regulars {
			r.do(c, -1-key, strategy.Op{Cost: 21})
		}
		for key := range 100_000 {
			r.now = r.now.Add(time.Microsecond)
			r.do(c, key, strategy.Op{Cost: 20})
			if d := r.do(c, key, strategy.Op{Verb: strategy.Check}); d.Used != 20 {
				t.Fatalf("%v: newcomer %d is lost: %+v", kind, key, d)
			}
		}
		for key := range regulars {
			if d := r.do(c, -1-key, strategy.Op{Verb: strategy.Check}); d.Used != 21 {
				t.Fatalf("%v: regular %d is lost: %+v", kind, key, d)
			}
		}
		if stats := r.Stats(); stats.Keys+int64(stats.Evictions) != regulars+100_000 || stats.Evictions < 80_000 {
			t.Errorf("%v: %+v", kind, stats)
		}
	}
}

// Of buckets that have each had one request, the most refilled go, and so a
// steady client's lasts until its second.
func TestFloodSparesNewBuckets(t *testing.T) {
	r, c := newRig(t, 1<<20), counter(strategy.TokenBucket, 10, time.Hour)
	var admitted [300]int
	for round := range 30 {
		for key := range 2000 {
			r.now = r.now.Add(200 * time.Microsecond)
			r.do(c, round*2000+key, one)
		}
		for key := 0; key < len(admitted) && round >= 15; key++ {
			if r.do(c, -1-key, one).Spent {
				admitted[key]++
			}
		}
	}
	over := len(slices.DeleteFunc(admitted[:], func(n int) bool { return n <= 10 }))
	if over > 3 { // a sample can be unlucky
		t.Errorf("%d of %d clients got more than their limit", over, len(admitted))
	}
}

func TestBansTakeMemoryFromLesserKeys(t *testing.T) {
	r := newRig(t, 1<<20)
	light := counter(strategy.SlidingWindow, 100, time.Hour)
	for key := range 30_000 {
		for range 1 + key%2*4 {
			r.now = r.now.Add(time.Millisecond)
			r.do(light, key, one)
		}
	}
	const bans = 3000
	for key := range bans {
		r.do(light, -key, strategy.Op{Verb: strategy.Ban, Span: time.Hour.Microseconds()})
	}
	for key := range bans {
		if d := r.do(light, -key, one); d.Verdict != strategy.Banned {
			t.Fatalf("ban %d is lost: %+v", key, r.Stats())
		}
	}
	if stats := r.Stats(); stats.Bytes > 1<<20 {
		t.Errorf("stats: %+v", stats)
	}
}
