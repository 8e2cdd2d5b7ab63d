package redisstore_test

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/metrics"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/redistest"
)

// These tests have a loss together with another event.

// alone returns a story that has a server to itself.
func alone(t *testing.T) (*redistest.Server, *story) {
	t.Parallel()
	server, m := onOneServer(t)
	return server, &story{T: t, mishap: m, prefix: "sluice"}
}

// awaitHeartbeat waits until a replica's next request carries a heartbeat and polls for overrides.
func awaitHeartbeat() { time.Sleep(450 * time.Millisecond) }

func TestTwoLossesInARow(t *testing.T) {
	server, s := alone(t)
	a, b, idle := s.start(api(20)), s.start(api(20)), s.start(api(20))
	s.must(a.limiter.Deny(t.Context(), "user:denied", 0))
	idle.admitted("ada", 1)
	idle.admitted("bob", 4)
	idle.admitted("reset", 4)
	a.admitted("ada", 2)
	b.admitted("ada", 2)

	server.Restart()
	want(t, "used after the first", b.used("api", "ada"), 5)
	s.must(b.limiter.Reset(t.Context(), "api", user("reset")))
	a.admitted("ada", 1)
	s.overridesOf(a)

	server.Restart()
	b.admitted("ada", 1)
	b.used("api", "reset")
	a.admitted("ada", 1)
	want(t, "used after the second", idle.used("api", "ada"), 8)
	want(t, "used by a key that has missed both", idle.used("api", "bob"), 4)
	want(t, "used by a key that was reset between them", idle.used("api", "reset"), 0)
	s.awaitOverrides(a, 1)
	a.wantWarnings(2, 0)
	b.wantWarnings(2, 0)
	idle.wantWarnings(1, 0)

	collector, registry := metrics.New(a.limiter, metrics.Config{}), prometheus.NewRegistry()
	defer collector.Close()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	s.must(err)
	var losses float64
	for _, family := range families {
		if family.GetName() == "sluice_store_data_losses_total" {
			losses = family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	want(t, "the metric", losses, 2)
}

// The standby has a heartbeat that is later than the override, and lacks its restoration.
func TestRestoredOverridesAreLostAgain(t *testing.T) {
	server, s := alone(t)
	a := s.start(api(20))
	s.must(a.limiter.Deny(t.Context(), "user:denied", 0))
	server.Restart()
	other := s.start(api(20))
	other.admitted("ada", 1)
	server.Do("save")
	s.awaitOverrides(a, 1)
	server.Restart()
	server.AwaitLoaded()
	s.awaitOverrides(a, 1)
}

// The replica that knows the earlier override is the first to restore it.
func TestOverridesOfOneMillisecondKeepTheirOrder(t *testing.T) {
	server, s := alone(t)
	var micros atomic.Int64
	base := time.Now().Truncate(time.Millisecond)
	s.connect = func(t testing.TB) redis.UniversalClient {
		client := closing(t, redis.NewClient(&redis.Options{Addr: server.Addr}))
		client.AddHook(redistest.Clock(func() time.Time { return base.Add(time.Duration(micros.Add(1)) * time.Microsecond) }))
		return client
	}
	a, b := s.start(api(1)), s.start(api(1))
	s.must(a.limiter.SetLimit(t.Context(), "api", user(s.user), core.SlidingWindow(3, year), 0))
	s.must(b.limiter.SetLimit(t.Context(), "api", user(s.user), core.SlidingWindow(5, year), 0))
	server.Restart()
	for _, r := range []*replica{a, b, a} {
		s.overridesOf(r)
	}
	want(t, "the limit", s.peek(a, "api").Limit, core.SlidingWindow(5, year))
}

func TestLookingUnderAnotherPlanDoesNotChangeWhatIsRestored(t *testing.T) {
	server, s := alone(t)
	rule := perUser("api", core.TokenBucket(2, year))
	rule.Plans = map[string]core.Limit{"pro": core.TokenBucket(1000, year)}
	a := s.start(rule)
	a.admitted(s.user, 1)
	server.Do("save")
	a.admitted(s.user, 1)
	full := s.peek(a, "api").Reset
	_, err := a.limiter.Peek(t.Context(), "api", &core.Request{User: s.user, Plan: "pro"})
	s.must(err)
	server.Restart()
	server.AwaitLoaded()
	if got := s.peek(a, "api").Reset; got.Sub(full).Abs() > time.Second {
		t.Errorf("the bucket is full at %v, and was to be at %v", got, full)
	}
}

func TestOutageAroundALoss(t *testing.T) {
	server, s := alone(t)
	rules := []core.Rule{api(10), perUser("fixed", core.FixedWindow(10, year)), perUser("bucket", core.TokenBucket(10, year))}
	a, b := s.start(rules...), s.start(rules...)
	a.admitted("ada", 2)
	b.admitted("ada", 2)
	server.Kill()
	want(t, "admitted in the outage", a.admitted("ada", 2)+b.admitted("ada", 3), 5)
	server.Restart()
	a.awaitWriteBack()
	b.awaitWriteBack()
	for _, rule := range rules {
		want(t, rule.Name, a.used(rule.Name, "ada"), 9)
	}
	want(t, "admitted after", b.admitted("ada", 3), 1)
	s.wantWarnings(a, b)
}

func TestFlushStartsAfresh(t *testing.T) {
	for _, command := range []string{"flushall", "flushdb"} {
		t.Run(command, func(t *testing.T) {
			server, s := alone(t)
			a, b := s.start(clearable()...), s.start(clearable()...)
			s.restrict(a)
			a.admitted("bob", 2)
			b.admitted("bob", 2)
			s.overridesOf(b)

			server.Do(command)
			awaitHeartbeat()
			for _, r := range []*replica{a, b} {
				want(t, "admitted", r.admitted("after", 1), 1)
				want(t, "overrides", len(s.overridesOf(r)), 0)
				r.wantWarnings(0, 1)
			}
			want(t, "the reason", a.enter("denied").Reason, "")

			server.Restart()
			for _, r := range []*replica{a, b} {
				want(t, "used", r.used("api", "bob"), 0)
				want(t, "banned", s.peek(r, "api").BannedUntil.IsZero(), true)
				want(t, "overrides", len(s.overridesOf(r)), 0)
				r.wantWarnings(1, 1)
			}
			want(t, "used since the flush", b.used("api", "after"), 2)
		})
	}
}

func TestFlushAfterALossEndsTheRestoring(t *testing.T) {
	server, s := alone(t)
	a := s.start(api(20))
	a.admitted("ada", 2)
	a.admitted("bob", 2)
	server.Restart()
	want(t, "used after the loss", a.used("api", "ada"), 2)
	server.Do("flushall")
	awaitHeartbeat()
	want(t, "used after the flush", a.used("api", "bob"), 0)
	a.wantWarnings(1, 1)
}

func TestOwnKeysExpire(t *testing.T) {
	server, s := alone(t)
	a := s.start(clearable()...)
	s.restrict(a)
	server.Restart()
	s.clear(a)
	keys, _ := server.Do("keys", "*").StringSlice()
	for _, end := range []string{":epochs", ":heartbeat", ":cleared", ":restored"} {
		want(t, "there is a key that ends in "+end, strings.Contains(strings.Join(keys, " ")+" ", end+" "), true)
	}
	for _, key := range keys {
		if life, _ := server.Do("pttl", key).Int64(); life == -1 {
			t.Errorf("%s never expires", key)
		}
	}
}

// The second replica learns the key's usage from one answer. If it took all of
// that to be recent, it would refuse in the outage, and ban the client.
func TestClientMovesToAnotherReplicaBeforeAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Shared(t)
	rule := perUser("api", core.SlidingWindow(100, time.Minute))
	rule.Ban = time.Hour
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		var away atomic.Bool
		prefix := rand.Text()
		start := func() *replica {
			client := closing(t, redis.NewClient(&redis.Options{Addr: server.Addr}))
			client.AddHook(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
				if !away.Load() {
					return send(ctx)
				}
				for _, cmd := range cmds {
					cmd.SetErr(syscall.ECONNREFUSED)
				}
				return syscall.ECONNREFUSED
			}))
			client.AddHook(redistest.Clock(time.Now))
			return newReplica(t, client, redisstore.Config{Prefix: prefix}, rule)
		}
		steady := func(r *replica, requests int, when string) {
			for i := range requests {
				time.Sleep(858 * time.Millisecond) // That makes 70 a minute.
				if pass := r.enter("ada"); !pass.Allowed {
					t.Fatalf("%s, request %d is refused: %s", when, i+1, pass.Reason)
				}
			}
		}
		first, second := start(), start()
		steady(first, 140, "on the first replica")
		steady(second, 1, "on the second")
		away.Store(true)
		steady(second, 42, "in the outage")
		want(t, "degraded", second.store.Stats().Degraded, true)
		away.Store(false)
		steady(second, 35, "after the outage")
		steady(first, 35, "back on the first")
		want(t, "used", first.used("api", "ada"), 70)
	})
}
