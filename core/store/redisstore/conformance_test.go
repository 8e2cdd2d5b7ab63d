package redisstore_test

import (
	"crypto/rand"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/redistest"
)

// A connector returns a new client, closed when t ends.
type connector func(t *testing.T) redis.UniversalClient

var topologies = map[string]func(*testing.T) connector{
	"one server": func(t *testing.T) connector {
		server := redistest.Start(t)
		return func(t *testing.T) redis.UniversalClient { return server.Client(t) }
	},
	"cluster": func(t *testing.T) connector {
		cluster := redistest.StartCluster(t)
		return func(t *testing.T) redis.UniversalClient {
			options := cluster.Options()
			options.ClusterStateReloadInterval = math.MaxInt64 // to a bubble, its slots are decades old
			return closing(t, redis.NewClusterClient(options))
		}
	},
	"sentinel": func(t *testing.T) connector {
		sentinel := redistest.StartSentinel(t)
		return func(t *testing.T) redis.UniversalClient {
			return closing(t, redis.NewFailoverClient(sentinel.Options()))
		}
	},
	"ring": func(t *testing.T) connector {
		ring := redistest.StartRing(t)
		return func(t *testing.T) redis.UniversalClient { return closing(t, redis.NewRing(ring.Options())) }
	},
}

func TestTopologies(t *testing.T) {
	t.Parallel()
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect := start(t)
			t.Run("conformance", func(t *testing.T) { testConformance(t, connect(t)) })
			t.Run("racing replicas get the limit and no more", func(t *testing.T) { testExact(t, connect) })
			t.Run("a refused request spends nothing", func(t *testing.T) { testUndo(t, connect(t)) })
			t.Run("behind a wrapper", func(t *testing.T) { testUndo(t, struct{ redis.UniversalClient }{connect(t)}) })
		})
	}
}

func testConformance(t *testing.T, client redis.UniversalClient) {
	if err := client.Exists(t.Context(), "connect outside the bubble").Err(); err != nil {
		t.Fatal(err)
	}
	client.AddHook(redistest.Clock(time.Now))
	storetest.RunDriver(t, func(*testing.T) func() driver.Driver {
		config := redisstore.Config{Prefix: rand.Text(), Secret: []byte("secret")}
		return func() driver.Driver { return redisstore.NewDriver(client, config) }
	})
}

func testExact(t *testing.T, connect connector) {
	const replicas, goroutines, each, n = 4, 64, 8, 1000
	for _, limit := range []core.Limit{core.TokenBucket(n, year), core.SlidingWindow(n, year), core.FixedWindow(n, year)} {
		var all []*replica
		for range replicas {
			all = append(all, newReplica(t, connect(t), redisstore.Config{}, perUser("exact", limit)))
		}
		var admitted atomic.Int64
		together(replicas*goroutines, func(i int) { admitted.Add(int64(all[i%replicas].admitted("u", each))) })
		want(t, fmt.Sprint(limit, " admitted"), admitted.Load(), n)
	}
}

// testUndo has users whose keys lie on other servers than the service's key.
func testUndo(t *testing.T, client redis.UniversalClient) {
	const users, each, total = 12, 3, 30
	local := perUser("local", core.FixedWindow(100, time.Hour))
	local.Local = true
	r := newReplica(t, client, redisstore.Config{Prefix: rand.Text()}, local,
		perUser("user", core.SlidingWindow(each, time.Hour)),
		core.Rule{Name: "service", Limit: core.TokenBucket(total, 24*time.Hour), Key: core.Global()})

	// The users' own rule refuses, and the service's gives back.
	for i := range users / 2 {
		want(t, "admitted", r.admitted(fmt.Sprint(i), each+2), each)
	}
	want(t, "used of the service's", r.used("service", ""), users/2*each)

	// The service's rule refuses, and the users' own gives back.
	var admitted [users]atomic.Int64
	together(users/2*each, func(i int) {
		i = users/2 + i/each
		admitted[i].Add(int64(r.admitted(fmt.Sprint(i), 1)))
	})
	want(t, "used of the service's", r.used("service", ""), total)
	sum := int64(users / 2 * each)
	for i := users / 2; i < users; i++ {
		sum += admitted[i].Load()
		want(t, "used of the user's", r.used("user", fmt.Sprint(i)), admitted[i].Load())
		want(t, "used of the local", r.used("local", fmt.Sprint(i)), admitted[i].Load())
	}
	want(t, "admitted in all", sum, total)
	want(t, "errors", r.store.Stats().Errors, 0)
}

func TestLocalRuleJoinsTheVerdict(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		local := perUser("local", core.FixedWindow(2, time.Minute))
		local.Local = true
		r := newReplica(t, w.Client, redisstore.Config{}, local, perUser("shared", core.FixedWindow(4, time.Hour)))
		want(t, "admitted", r.admitted("u", 5), 2)
		want(t, "used in Redis", r.used("shared", "u"), 2)
		want(t, "keys in Redis", len(w.keys()), 1)

		time.Sleep(time.Minute)
		want(t, "admitted a minute later", r.admitted("u", 2), 2)
		want(t, "the wait when both refuse", r.enter("u").RetryAfter, 59*time.Minute)

		time.Sleep(time.Minute)
		want(t, "the rule that refuses", r.enter("u").Rule, "shared")
		want(t, "used locally", r.used("local", "u"), 0)
	})
}
