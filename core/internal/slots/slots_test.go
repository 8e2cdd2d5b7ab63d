package slots

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/finish"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A dial is a capacity that the test turns.
type dial struct{ slots atomic.Int64 }

func (d *dial) Counter() *store.Counter {
	n := d.slots.Load()
	return store.NewCounter("r", "", strategy.Limit{Kind: strategy.Concurrency, N: n, Capacity: n, Window: strategy.MaxSpan})
}

// newestFirst is an order in which a newcomer overtakes the first.
type newestFirst struct{ places []*Place }

func (o *newestFirst) Add(p *Place)   { o.places = append(o.places, p) }
func (o *newestFirst) First() *Place  { return o.places[len(o.places)-1] }
func (o *newestFirst) Victim() *Place { return o.places[0] }
func (o *newestFirst) Remove(p *Place) {
	o.places = slices.DeleteFunc(o.places, func(other *Place) bool { return other == p })
}

// starts sends four requests of a minute each to a queue of one slot, calls
// meanwhile, and returns when each began.
func starts(t *testing.T, newOrder func() Order, meanwhile func(*dial)) (text string) {
	synctest.Test(t, func(t *testing.T) {
		set, capacity, start := counters.New(nil, diag.Log{}), new(dial), time.Now()
		capacity.slots.Store(1)
		pool, queue := NewPool(set), &Queue{Capacity: capacity, NewOrder: newOrder, Room: 9}
		var began [4]time.Duration
		var wg sync.WaitGroup
		for i := range began {
			wg.Go(func() {
				want := Want{Item: new(counters.Item), Queue: queue, Waiting: new(atomic.Int64)}
				want.Cost = 1
				pool.Plan(want.Item, queue)
				if _, failure := pool.Acquire(t.Context(), []Want{want}, Stay{OnJoin: func() {}}); failure != 0 || !want.Result.Spent {
					t.Errorf("request %d: failure %d, %+v", i, failure, want.Result)
				}
				began[i] = time.Since(start).Truncate(time.Second)
				lease := NewLease(set)
				lease.Add(want.Item, new(atomic.Int64))
				time.Sleep(time.Minute)
				lease.Finish(finish.Outcome{})
			})
			synctest.Wait()
		}
		meanwhile(capacity)
		wg.Wait()
		text = fmt.Sprint(began)
	})
	return text
}

func TestOrderAndCapacityCanBeReplaced(t *testing.T) {
	still := func(*dial) {}
	for want, got := range map[string]string{
		"[0s 1m0s 2m0s 3m0s]": starts(t, ByArrival, still),
		"[0s 3m0s 2m0s 1m0s]": starts(t, func() Order { return new(newestFirst) }, still),
		"[0s 10s 10s 1m0s]": starts(t, ByArrival, func(d *dial) {
			time.Sleep(10 * time.Second)
			d.slots.Store(3)
		}),
	} {
		if got != want {
			t.Errorf("the requests began at %s, want %s", got, want)
		}
	}
}
