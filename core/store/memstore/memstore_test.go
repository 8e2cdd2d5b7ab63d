package memstore_test

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/core/strategy"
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
	const maxBytes = 8 << 20
	for name, flood := range map[string]struct{ keys, requests int }{
		"one request each": {1_000_000, 1},
		"three each":       {150_000, 3},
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
	for range 2 {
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

// Many keys come, grow and go, so that the table moves cells in every way.
func TestManyKeysAgreeWithAMap(t *testing.T) {
	r, random := newRig(t, 1<<20), rand.New(rand.NewPCG(1, 2))
	c := counter(strategy.SlidingWindow, 3, 30*time.Second)
	model := make([]strategy.State, 2000)
	for step := range 100_000 {
		r.now = r.now.Add(time.Duration(random.IntN(10)) * time.Millisecond)
		key, op := random.IntN(len(model)), one
		if random.IntN(4) == 0 {
			op.Verb = strategy.Reset
		}
		var want strategy.Decision
		strategy.Apply(&model[key], &c.Limit, &op, r.now.UnixMicro(), true, &want)
		if got := r.do(c, key, op); got != want {
			t.Fatalf("step %d: got %+v, want %+v", step, got, want)
		}
	}
}

func TestBansTakeMemoryFromLesserKeys(t *testing.T) {
	r := newRig(t, 1<<20)
	light := counter(strategy.SlidingWindow, 100, time.Hour)
	for key := range 30_000 {
		for range 1 + key%2 {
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
