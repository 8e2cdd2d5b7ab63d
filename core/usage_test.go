package core_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

func perMonth(n int64) core.Limit { return core.Calendar(n, core.Month, time.UTC) }

// setUsed sets the client's usage under the rule "api".
func (d door) setUsed(used int64) {
	d.t.Helper()
	d.must(d.Limiter().SetUsed(d.t.Context(), "api", client, used))
}

// hasUsed expects the client's usage under the rule "api".
func (d door) hasUsed(want int64) {
	d.t.Helper()
	equal(d.t, "used", d.peek("api", client).Used, want)
}

// A key whose usage is set behaves as a fresh key that has spent as much, whatever came before.
func TestSetUsedEqualsSpendingOnAFreshKey(t *testing.T) {
	for _, limit := range []core.Limit{
		core.TokenBucket(100, time.Minute), core.SlidingWindow(100, time.Minute), core.SlidingWindow(1000, time.Minute),
		core.FixedWindow(100, time.Minute), perMonth(100), core.Cooldown(time.Minute),
	} {
		t.Run(limit.String(), func(t *testing.T) {
			withBooks(t, func(t *testing.T, b *books, one, other door) {
				random := rand.New(rand.NewPCG(1, 2))
				spend := func(r *core.Request, cost int64) {
					one.do(t.Context(), r, func(ctx context.Context) error { return core.Settle(ctx, "api", cost) })
				}
				for round := range 20 {
					spend(client, random.Int64N(50))
					time.Sleep(time.Duration(random.IntN(40_000)) * time.Millisecond)
					used, fresh := random.Int64N(2*limit.Count()+1), &core.Request{User: fmt.Sprint(round)}
					spend(fresh, used)
					b.charges = nil
					other.setUsed(used)
					b.charged("")
					one.hasUsed(used)

					time.Sleep(time.Duration(random.IntN(70_000)) * time.Millisecond)
					got, want := one.peek("api", client), one.peek("api", fresh)
					got.Client = want.Client
					equal(t, "usage", got, want)
				}
			}, core.Rule{Name: "api", Key: core.ByUser(), Limit: limit, Settle: true})
		})
	}
}

func TestSetUsedFromManyReplicasDoesNotAddUp(t *testing.T) {
	for _, limit := range []core.Limit{
		perMonth(100), core.TokenBucket(7, time.Hour), core.LeakyBucket(7, time.Hour).Queue(20),
		core.TokenBucket(7, time.Hour).WarmUp(day), core.Bandwidth(100, time.Hour),
	} {
		t.Run(limit.String(), func(t *testing.T) {
			withBooks(t, func(_ *testing.T, _ *books, one, other door) {
				for _, used := range []int64{5, 1000, 1, 0} {
					var all sync.WaitGroup
					for _, d := range []door{one, other, one, other} {
						all.Go(func() {
							d.setUsed(used)
							d.hasUsed(used)
						})
					}
					all.Wait()
				}
			}, core.Rule{Name: "api", Limit: limit})
		})
	}
}

func TestSetUsedSaysWhatIsWrong(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		for _, c := range []struct {
			rule string
			r    *core.Request
			used int64
			is   error
			says string
		}{
			{"api", client, -1, core.ErrInvalidUsage, "is -1"},
			{"api", client, math.MaxInt64, core.ErrInvalidUsage, "from 0 to"},
			{"slots", client, 1, core.ErrInvalidUsage, "holds slots"},
			{"adaptive", client, 1, core.ErrInvalidUsage, "holds slots"},
			{"other", client, 1, core.ErrUnknownRule, `"other"`},
			{"api", nil, 1, core.ErrNoKey, "Request.IP"},
		} {
			if err := d.Limiter().SetUsed(t.Context(), c.rule, c.r, c.used); !errors.Is(err, c.is) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("%s at %d: got %v, want %v with %q", c.rule, c.used, err, c.is, c.says)
			}
		}
		d.hasUsed(0)
	}, core.Rule{Name: "api", Limit: perMonth(5)}, core.Rule{Name: "slots", Limit: core.Concurrency(5)}, core.Rule{Name: "adaptive", Limit: core.Adaptive()})
}

func TestSetUsedFollowsTheLimitInForce(t *testing.T) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		own := perMonth(10).StartDay(17)
		d := newDoor(t, core.Config{Store: open()}, core.Rule{Name: "api", Limit: perMonth(0), LimitFor: func(*core.Request) core.Limit { return own }})
		d.setUsed(7)
		d.allows(client, 2)

		for i, override := range []core.Limit{perMonth(50).StartDay(17), perMonth(0).StartDay(17), core.FixedWindow(50, day), core.Unlimited()} {
			used := int64(i + 1)
			d.must(d.Limiter().SetLimit(t.Context(), "api", client, override, 0))
			d.setUsed(used)
			if override.Count() == 50 {
				d.hasUsed(used)
			} else {
				d.hasUsed(0)
			}
			d.must(d.Limiter().ClearLimit(t.Context(), "api", client))
			d.hasUsed(used)
		}

		d.must(d.Limiter().SetUsed(core.WithRuleLimit(t.Context(), perMonth(10)), "api", client, 9))
		d.hasUsed(4)
		own = perMonth(10)
		d.hasUsed(9)
	})
}

func TestSetUsedKeepsABanAndCountsTowardsTheNext(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		d.setUsed(4)
		equal(t, "admitted", d.admitted(client, 1, http.StatusOK), 1)
		d.setUsed(0)
		d.refuses(client, core.ReasonBanned, time.Hour)
		time.Sleep(time.Hour)
		equal(t, "admitted after the ban", d.admitted(client, 6, http.StatusOK), 5)
	}, core.Rule{Name: "api", Limit: core.FixedWindow(5, day), Refund: failed, Ban: time.Hour})
}

func TestEarlierChargeIsNotRefundedFromWhatWasSet(t *testing.T) {
	for _, limit := range []core.Limit{perMonth(500), core.FixedWindow(500, day), core.SlidingWindow(500, day), core.SlidingWindow(50, day)} {
		t.Run(limit.String(), func(t *testing.T) {
			onEachStore(t, func(_ *testing.T, d door) {
				pass := d.enter(client)
				time.Sleep(time.Second)
				d.setUsed(30)
				pass.Done(http.StatusInternalServerError)
				d.hasUsed(30)
			}, core.Rule{Name: "api", Limit: limit, Cost: costOf(10), Refund: failed})
		})
	}
}

func TestSetUsedDecidesWhichWarningsAreDue(t *testing.T) {
	for _, limit := range []core.Limit{perMonth(10), core.FixedWindow(10, day)} {
		t.Run(limit.String(), func(t *testing.T) {
			withBooks(t, func(_ *testing.T, b *books, one, other door) {
				one.setUsed(6)
				other.admitted(client, 1, http.StatusOK)
				b.warned("")
				other.admitted(client, 1, http.StatusOK)
				b.warned("0.8@8")
				one.setUsed(8)
				other.admitted(client, 1, http.StatusOK)
				b.warned("")
				one.setUsed(4)
				other.admitted(client, 4, http.StatusOK)
				b.warned("0.5@5 0.8@8")

				one.setUsed(9)
				time.Sleep(time.Until(one.peek("api", client).Reset))
				other.admitted(client, 5, http.StatusOK)
				b.warned("0.5@5")
			}, core.Rule{Name: "api", Limit: limit, WarnAt: []float64{0.5, 0.8}})
		})
	}
}

func TestSetUsedAndChargeUsedWithAdvance(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, one, other door) {
		for range 100 {
			one.admitted(client, 1, http.StatusOK)
			other.admitted(client, 1, http.StatusOK)
			time.Sleep(time.Millisecond)
		}
		for i, c := range b.charges {
			if c.Used < int64(i/2+1) || c.Used > c.Capacity {
				t.Fatalf("charge %d has used %d of %d", i, c.Used, c.Capacity)
			}
		}
		one.setUsed(9995)
		equal(t, "admitted", one.admitted(client, 10, http.StatusOK), 5)
		equal(t, "used with the last charge", b.charges[len(b.charges)-1].Used, 10_000)
		time.Sleep(2 * time.Second) // The other replica gives its draw back.
		other.hasUsed(10_000)
	}, core.Rule{Name: "api", Limit: perMonth(10_000), Advance: time.Second})
}

// liveReplica returns a replica on a server that the test may stop.
func liveReplica(t *testing.T, server *redistest.Server, config core.Config, rules ...core.Rule) door {
	// A busy machine must not look like an outage.
	s := redisstore.New(server.Client(t), redisstore.Config{Timeout: 30 * time.Second})
	t.Cleanup(func() { _ = s.Close() }) // The server may be gone.
	config.Store = s
	return newDoor(t, config, rules...)
}

// awaitUsed waits until the store answers that the client has used so much under the rule "api".
func (d door) awaitUsed(want int64) {
	d.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		u, err := d.Limiter().Peek(d.t.Context(), "api", client)
		if err == nil && u.Used == want {
			return
		}
		if time.Now().After(deadline) {
			d.t.Fatalf("got %d used and %v, want %d", u.Used, err, want)
		}
	}
}

func TestWhatWasSetIsRestoredAfterARestart(t *testing.T) {
	for _, used := range []int64{0, 3, 15} {
		for _, first := range []string{"setter", "other"} {
			t.Run(fmt.Sprint(used, " ", first, " first"), func(t *testing.T) {
				t.Parallel()
				server, rule := redistest.Start(t), core.Rule{Name: "api", Limit: core.FixedWindow(20, day)}
				setter, other := liveReplica(t, server, core.Config{}, rule), liveReplica(t, server, core.Config{}, rule)
				other.admitted(client, 9, http.StatusOK)
				setter.setUsed(used)
				server.Restart()
				if first == "setter" {
					setter.awaitUsed(used)
				} else { // The setter stays idle, and must notice the restart by itself.
					other.awaitUsed(used)
				}
				other.awaitUsed(used)
				other.allows(client, 19-used)
				setter.awaitUsed(used + 1)
			})
		}
	}
}

func TestWhatWasSetReplacesAHigherCountInASnapshot(t *testing.T) {
	t.Parallel()
	server, rule := redistest.Start(t), core.Rule{Name: "api", Limit: core.FixedWindow(20, day)}
	setter, other := liveReplica(t, server, core.Config{}, rule), liveReplica(t, server, core.Config{}, rule)
	other.admitted(client, 9, http.StatusOK)
	other.must(server.Client(t).Save(t.Context()).Err())
	setter.setUsed(3)
	other.allows(client, 16) // This replica has the latest state, but cannot tell that the snapshot's is outdated.
	server.Restart()
	other.awaitUsed(4)
	setter.awaitUsed(4)
}

func TestUsageInAnOutage(t *testing.T) {
	t.Parallel()
	server, b := redistest.Start(t), &books{t: t}
	d := liveReplica(t, server, b.hook(core.Config{}),
		core.Rule{Name: "api", Limit: core.FixedWindow(100, day), Cost: costOf(10), Settle: true, OnStoreError: core.FailLocal},
		core.Rule{Name: "open", Limit: core.FixedWindow(50, day), OnStoreError: core.FailOpen})
	d.setUsed(40)
	d.do(t.Context(), client, func(ctx context.Context) error {
		server.Kill()
		return core.Settle(ctx, "api", 4)
	})
	b.used("api=4:44/100 open=1:1/50")
	if err := d.Limiter().SetUsed(t.Context(), "api", client, 0); err == nil {
		t.Error("SetUsed returned no error")
	}
	if usages, err := d.Usage(t.Context(), client); err == nil {
		t.Errorf("Usage returned %v", usages)
	}
	d.settle(3)
	b.used("api=3:47/100 open=1:0/50")
	server.Restart()
	d.awaitUsed(47)
}

// used expects these charges since the last call, each as "rule=cost:used/capacity".
func (b *books) used(want string) {
	b.t.Helper()
	var got []string
	for _, c := range b.charges {
		got = append(got, fmt.Sprintf("%s=%d:%d/%d", c.Rule, c.Cost, c.Used, c.Capacity))
	}
	b.charges = nil
	equal(b.t, "charges", strings.Join(got, " "), want)
}

func TestChargeHasTheKeysUsage(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, one, other door) {
		one.admitted(client, 1, http.StatusOK)
		other.settle(3)
		one.settle(25)
		other.admitted(client, 1, http.StatusInternalServerError)
		b.used("api=10:10/100 api=3:13/100 api=25:38/100 api=0:38/100")

		one.must(one.Do(t.Context(), client, func(ctx context.Context) error {
			other.settle(1)
			return core.Settle(ctx, "api", 2)
		}))
		b.used("api=1:49/100 api=2:41/100")

		one.settle(70)
		one.setUsed(20)
		other.admitted(&core.Request{IP: client.IP, Plan: "top"}, 1, http.StatusOK)
		b.used(fmt.Sprint("api=70:111/100 api=10:0/", int64(math.MaxInt64)))

		time.Sleep(time.Second)
		one.must(one.Do(t.Context(), client, func(ctx context.Context) error {
			time.Sleep(40 * day)
			return core.Settle(ctx, "api", 4)
		}))
		b.used("api=4:24/100") // This is the usage of the month that was charged.

		one.settle(5)
		one.admitted(client, 1, http.StatusCreated)
		b.used("api=5:5/100 api=0:0/100")
	}, core.Rule{
		Name: "api", Limit: perMonth(100), Plans: map[string]core.Limit{"top": core.Unlimited()}, Cost: costOf(10), Settle: true,
		Refund: failed, ResetOn: func(status int) bool { return status == http.StatusCreated },
	})
}

func TestChargeAfterAWaitLacksWhatHasLapsed(t *testing.T) {
	withBooks(t, func(_ *testing.T, b *books, d, _ door) {
		d.admitted(client, 4, http.StatusOK)
		b.used("api=1:1/2 api=1:2/2 api=1:1/2 api=1:2/2")
	}, core.Rule{Name: "api", Limit: core.FixedWindow(2, time.Second), Wait: time.Minute})
}

// A tallyStore counts the calls to a store.
type tallyStore struct {
	store.Store
	calls int
}

func (s *tallyStore) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	s.calls++
	return s.Store.Apply(ctx, ops, results)
}

func TestGateUsageHasEachRuleThatApplies(t *testing.T) {
	rules := []core.Rule{
		{Name: "writes", Limit: core.TokenBucket(9, day), Routes: []string{"POST /a"}},
		{Name: "api", Limit: perMonth(2), Cost: costOf(2), Ban: time.Hour, IgnoreAllow: true},
		{Name: "never", Limit: perMonth(5), When: func(*core.Request) bool { return false }},
		{Name: "slots", Limit: core.Concurrency(3), Except: []string{"GET /a"}},
		{Name: "local", Limit: core.SlidingWindow(4, day), Local: true},
		{Name: "trial", Limit: perMonth(1), Shadow: true},
		{Name: "free", Limit: core.Unlimited()},
	}
	post := &core.Request{IP: client.IP, HTTP: httptest.NewRequest(http.MethodPost, "/a", nil)}
	expect := func(d door, r *core.Request, want string) {
		d.t.Helper()
		usages, err := d.Usage(d.t.Context(), r)
		d.must(err)
		var got []string
		for _, u := range usages {
			got = append(got, fmt.Sprint(u.Rule, "=", u.Used))
			equal(d.t, "usage", u, d.peek(u.Rule, r))
		}
		equal(d.t, "usages", strings.Join(got, " "), want)
	}
	t.Run("one call", func(t *testing.T) {
		s := &tallyStore{Store: memstore.New(memstore.Config{})}
		usages, err := newDoor(t, core.Config{Store: s}, rules...).Usage(t.Context(), post)
		if err != nil || len(usages) != 6 || s.calls != 1 {
			t.Errorf("got %d usages and %v in %d calls, want 6 in 1", len(usages), err, s.calls)
		}
	})
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		pass := d.enter(post)
		expect(d, post, "writes=1 api=2 slots=1 local=1 trial=1 free=0")
		b.charged("")
		pass.Done(http.StatusOK)
		equal(t, "banned", d.peek("api", client).BannedUntil, time.Time{})
		expect(d, &core.Request{IP: client.IP, HTTP: httptest.NewRequest(http.MethodGet, "/a", nil)}, "api=2 local=1 trial=1 free=0")

		d.must(d.Limiter().Ban(t.Context(), "api", client, time.Hour))
		d.must(d.Limiter().SetLimit(t.Context(), "api", client, core.FixedWindow(7, day), 0))
		expect(d, &core.Request{IP: client.IP, User: "staff"}, "api=0 slots=0 local=1 trial=1 free=0")
		d.must(d.Limiter().Deny(t.Context(), client.IP.String(), 0))
		expect(d, client, "api=0 slots=0 local=1 trial=1 free=0")

		if _, err := d.Usage(t.Context(), nil); !errors.Is(err, core.ErrNoKey) {
			t.Errorf("got %v, want ErrNoKey", err)
		}
	}, rules...)
}

func TestGateUsageNeedsOnlyTheKeysThatTheGateNeeds(t *testing.T) {
	d := newDoor(t, core.Config{}, core.Rule{Name: "trial", Limit: perMonth(1), Shadow: true}, core.Rule{Name: "free", Limit: core.Unlimited()})
	if usages, err := d.Usage(t.Context(), nil); err != nil || len(usages) != 1 || usages[0].Rule != "free" {
		t.Errorf("got %+v and %v, want only the rule free", usages, err)
	}
}
