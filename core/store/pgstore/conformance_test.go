package pgstore_test

import (
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/pgstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/modeltest"
)

// forBubbles returns a pool whose connections do not grow old, as hours pass at once in a bubble.
func forBubbles(db *database) *database {
	return db.with("&pool_max_conn_lifetime=2000000h&pool_max_conn_idle_time=2000000h")
}

func TestConformance(t *testing.T) {
	t.Parallel()
	db := forBubbles(fresh(t))
	storetest.RunDriver(t, func(*testing.T) func() driver.Driver {
		config := pgstore.Config{Prefix: rand.Text(), Secret: []byte("secret"), Timeout: patient}
		return func() driver.Driver { return pgstore.NewDriver(db.Pool, config) }
	})
}

func TestModel(t *testing.T) {
	t.Parallel()
	db := forBubbles(fresh(t))
	modeltest.Run(t, func(t *testing.T) func() store.Store {
		config := pgstore.Config{Prefix: rand.Text(), Timeout: patient}
		return func() store.Store { return closing(t, pgstore.NewOnProcessClock(db.Pool, config)) }
	})
}

func TestRacingReplicasGetTheLimitAndNoMore(t *testing.T) {
	t.Parallel()
	// The store must not depend on the database's default.
	testExact(t, fresh(t).with("&pool_max_conns=8&default_transaction_isolation=serializable&bytea_output=escape"))
}

func testExact(t *testing.T, db *database) {
	const replicas, goroutines, each, n, year = 3, 32, 6, 400, 365 * 24 * time.Hour
	for _, limit := range []core.Limit{core.TokenBucket(n, year), core.SlidingWindow(n, year), core.FixedWindow(n, year)} {
		var all []*replica
		for range replicas {
			all = append(all, db.replica(pgstore.Config{}, perUser("exact", limit)))
		}
		var admitted atomic.Int64
		together(replicas*goroutines, func(i int) { admitted.Add(int64(all[i%replicas].admitted("u", each))) })
		want(t, fmt.Sprint(limit, " admitted"), admitted.Load(), n)
		for _, r := range all {
			want(t, "errors", r.store.Stats().Errors, 0)
		}
	}
}

// Batches name the same keys in any order, while some are inserted, reset and swept. PostgreSQL
// would end a deadlock with an error.
func TestReplicasNeverDeadlock(t *testing.T) {
	t.Parallel()
	const replicas, goroutines, rounds, keys = 4, 4, 25, 12
	db := fresh(t).with("&pool_max_conns=8&deadlock_timeout=10ms")
	lasting := hourly("lasting", 1e6)
	brief := store.NewCounter("brief", "", strategy.Limit{Kind: strategy.FixedWindow, N: 1e6, Capacity: 1e6, Window: 1000})
	var stores []*pgstore.Store
	for range replicas {
		stores = append(stores, db.open(pgstore.Config{}))
	}
	var spent [keys]atomic.Int64
	together(replicas*goroutines, func(i int) {
		random := mathrand.New(mathrand.NewPCG(1, uint64(i)))
		for round := range rounds {
			var ops []store.Op
			for _, k := range random.Perm(keys)[:4] {
				other := spend(brief, fmt.Sprint(k, round/5))
				other.Verb = []strategy.Verb{strategy.Spend, strategy.Check, strategy.Reset}[random.IntN(3)]
				ops = append(ops, spend(lasting, fmt.Sprint(k)), other)
				spent[k].Add(1)
			}
			if _, err := apply(stores[i%replicas], ops...); err != nil {
				t.Error(err)
			}
		}
	})
	for k := range keys {
		results, err := apply(stores[0], spend(lasting, fmt.Sprint(k)))
		must(t, err)
		want(t, "used", results[0].Used, spent[k].Load()+1)
	}
}

func TestTimeIsTheServersOwn(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	want(t, "admitted on time", db.replica(pgstore.Config{}, api).admitted("u", 8), 8)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		r := newReplica(t, closing(t, pgstore.New(db.Pool, pgstore.Config{Timeout: patient})), api)
		want(t, "admitted with a clock that is decades ahead", r.admitted("u", 4), 2)
		if wait := r.enter("u").RetryAfter; wait > time.Hour || wait < 58*time.Minute {
			t.Errorf("the wait is %v", wait)
		}
	})
}

func TestTimeIsReadAfterTheWaitForALock(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	s, op := db.open(pgstore.Config{}), spend(hourly("api", 10), "u")
	_, err := apply(s, op)
	must(t, err)
	release := db.hold("SELECT FROM sluice_counters FOR UPDATE")
	decided := make(chan int64)
	go func() {
		results, _ := apply(s, op)
		decided <- results[0].Now
	}()
	db.awaitLockWait()
	released := value[time.Time](db, "SELECT clock_timestamp()").UnixMicro()
	release()
	if now := <-decided; now < released {
		t.Errorf("the decision is dated %d µs before it had its row", released-now)
	}
}

func (db *database) awaitLockWait() {
	db.t.Helper()
	eventually(db.t, "a connection waits for a lock", func() bool {
		return value[bool](db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = current_schema() AND wait_event_type = 'Lock')")
	})
}

func TestCountsBansAndOverridesOutliveADeploy(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	old := db.replica(pgstore.Config{}, api)
	want(t, "admitted", old.admitted("u", 4), 4)
	must(t, old.Ban(t.Context(), api.Name, user("banned"), time.Hour))
	must(t, old.SetLimit(t.Context(), api.Name, user("raised"), core.SlidingWindow(12, time.Hour), 0))
	must(t, old.store.Close())

	r := db.replica(pgstore.Config{}, api)
	want(t, "admitted of the rest", r.admitted("u", 10), 6)
	want(t, "admitted of the banned", r.admitted("banned", 1), 0)
	want(t, "admitted of the raised", r.admitted("raised", 20), 12)
}

func TestAdvanceSavesTransactionsAndGivesTheRestBack(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	rule := perUser("busy", core.FixedWindow(1e6, time.Hour))
	rule.Advance = time.Minute
	r := db.replica(pgstore.Config{}, rule)
	want(t, "admitted", r.admitted("u", 5000), 5000)
	if calls := r.store.Stats().Latency.Count; calls > 250 {
		t.Errorf("5000 requests made %d transactions", calls)
	}
	must(t, r.store.Close())
	want(t, "used", db.replica(pgstore.Config{}, rule).usage("busy", "u").Used, 5000)
}

func TestLeaseIsTheConfigs(t *testing.T) {
	t.Parallel()
	db := fresh(t)
	slots := store.NewCounter("slots", "", strategy.Limit{Kind: strategy.Concurrency, N: 1, Capacity: 1, Window: time.Hour.Microseconds()})
	take := func(s store.Store, id int64) strategy.Decision {
		op := spend(slots, "u")
		op.Receipt = id
		results, err := apply(s, op)
		must(t, err)
		return results[0]
	}
	config := pgstore.Config{Lease: 300 * time.Millisecond}
	a, b := db.open(config), db.open(config)
	first, second := take(a, 1), strategy.Decision{}
	eventually(t, "the slot is free", func() bool {
		second = take(b, 2)
		return second.Spent
	})
	if held := time.Duration(second.Now-first.Now) * time.Microsecond; held < config.Lease || first.Reset > 301_000 {
		t.Errorf("the slot was leased for %d µs, and taken after %v", first.Reset, held)
	}
}
