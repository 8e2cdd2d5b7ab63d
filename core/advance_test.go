package core_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/bulk"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

// A distant store is one in memory that a limiter takes for shared. It lets a simulation
// make millions of requests, and storetest holds Redis to the same answers.
type distant struct {
	memory *memstore.Store
	delay  func() time.Duration // of a draw, on each way
	spends atomic.Int64
}

func (s *distant) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	if ops[0].Verb == strategy.Spend {
		s.spends.Add(1)
	} else {
		time.Sleep(s.delay())
		defer time.Sleep(s.delay())
	}
	return s.memory.Apply(ctx, ops, results)
}

func fleet(t *testing.T, s store.Store, size int, rules ...core.Rule) (doors []door) {
	for range size {
		doors = append(doors, newDoor(t, core.Config{Store: s}, rules...))
	}
	t.Cleanup(func() { time.Sleep(time.Hour) }) // for the last draws to end
	return doors
}

// A use is an admitted cost, at a time since the start.
type use struct {
	at   time.Duration
	cost int64
}

// drawable has each strategy that can draw at n a second, with a test of the uses that it has admitted.
var drawable = map[string]struct {
	limit  func(n int64) core.Limit
	excess func(n int64, uses []use) float64
}{
	"sliding": {
		func(n int64) core.Limit { return core.SlidingWindow(n, time.Second) },
		func(n int64, uses []use) float64 {
			var most, held int64
			oldest := 0
			for _, u := range uses {
				for held += u.cost; uses[oldest].at <= u.at-time.Second; oldest++ {
					held -= uses[oldest].cost
				}
				most = max(most, held)
			}
			return float64(most - n)
		},
	},
	"calendar": {
		func(n int64) core.Limit { return core.Calendar(n, core.Second, time.UTC) },
		func(n int64, uses []use) float64 {
			held := make([]int64, uses[len(uses)-1].at/time.Second+1)
			for _, u := range uses {
				held[u.at/time.Second] += u.cost
			}
			return float64(slices.Max(held) - n)
		},
	},
	"bucket": {
		func(n int64) core.Limit { return core.TokenBucket(n, time.Second) },
		func(n int64, uses []use) float64 {
			var most, level float64
			var last time.Duration
			for _, u := range uses {
				level, last = max(level-(u.at-last).Seconds()*float64(n), 0)+float64(u.cost), u.at
				most = max(most, level)
			}
			return most - float64(n)
		},
	},
}

func TestAdvanceNeverPassesTheLimit(t *testing.T) {
	for name, c := range drawable {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range bulk.Size[uint64](12, 3) {
				synctest.Test(t, func(t *testing.T) {
					r := rand.New(rand.NewPCG(seed, 19))
					const n = 3000
					ahead := []time.Duration{50 * time.Millisecond, 200 * time.Millisecond, 5 * time.Second}[seed%3]
					s := &distant{memory: memstore.New(memstore.Config{}), delay: func() time.Duration { return time.Duration(seed) * 300 * time.Microsecond }}
					doors := fleet(t, s, 8, core.Rule{Name: "r", Limit: c.limit(n), Advance: ahead, Cost: func(r *core.Request) int64 { return r.Size }})
					var uses []use
					start, offered := time.Now(), int64(0)
					offer := func(d door, cost int64) {
						if offered++; d.enter(&core.Request{IP: client.IP, Size: cost}).Allowed {
							uses = append(uses, use{time.Since(start), cost})
						}
					}
					for time.Since(start) < 10*time.Second {
						// Some replicas get busy and draw. Then all rest, and then they may take all that they can.
						busy, pace := doors[:1+r.IntN(3)], time.Duration(500+r.IntN(4000))*time.Microsecond
						for range r.IntN(300) {
							offer(busy[r.IntN(len(busy))], 1+r.Int64N(2))
							time.Sleep(pace)
						}
						time.Sleep(time.Duration(r.Int64N(min(ahead, 200*time.Millisecond).Microseconds())) * time.Microsecond)
						for i := range n * r.IntN(2) / 2 {
							offer(doors[i%len(doors)], 3)
						}
					}
					if excess := c.excess(n, uses); excess > 1e-3 || s.spends.Load() > offered-100 {
						t.Errorf("seed %d: %v over the limit, and the store has decided %d of %d requests", seed, excess, s.spends.Load(), offered)
					}
				})
			}
		})
	}
}

// The law: one replica that draws ahead admits every request that it would have without.
func TestAdvanceRefusesNothingWithinTheLimit(t *testing.T) {
	const n = 1000
	for name, limit := range map[string]core.Limit{
		"sliding": core.SlidingWindow(n, time.Second), "fixed": core.FixedWindow(n, time.Second),
		"calendar": core.Calendar(n, core.Second, time.UTC), "bucket": core.TokenBucket(n, time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range bulk.Size[uint64](12, 3) {
				synctest.Test(t, func(t *testing.T) {
					r := rand.New(rand.NewPCG(seed, 24))
					plain := core.Rule{Name: "r", Limit: limit, Cost: func(r *core.Request) int64 { return r.Size }}
					ahead := plain
					ahead.Advance, ahead.Ban = []time.Duration{time.Second, 100 * time.Millisecond}[seed%2], time.Hour
					if name == "sliding" { // A window this large gives quota back up to 1/128 of its length late.
						plain.Limit = core.SlidingWindow(n, time.Second+time.Second/128+time.Microsecond/2)
					}
					s := &distant{memory: memstore.New(memstore.Config{}), delay: func() time.Duration { return 0 }}
					exact, drawing := newDoor(t, core.Config{}, plain), fleet(t, s, 1, ahead)[0]
					admitted := int64(0)
					for range 16 {
						pace := time.Duration([]int{0, 1250, 1250, 2500, 16_000}[r.IntN(5)]) * time.Microsecond
						for range r.IntN(600) {
							request := &core.Request{IP: client.IP, Size: 1 + int64(seed%3)*r.Int64N(2)}
							if exact.enter(request).Allowed {
								admitted++
								if pass := drawing.enter(request); !pass.Allowed {
									t.Fatalf("seed %d: request %d is within the limit, and got %+v", seed, admitted, pass)
								}
							}
							time.Sleep(pace)
						}
					}
					if s.spends.Load() >= admitted {
						t.Errorf("seed %d: nothing was drawn ahead", seed)
					}
				})
			}
		})
	}
}

func TestAdvanceAdmitsNearlyAllOfTheLimit(t *testing.T) {
	for name, c := range drawable {
		for _, ahead := range []time.Duration{50 * time.Millisecond, time.Second} {
			t.Run(fmt.Sprint(name, ahead), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					const n, seconds = 2000, 4
					r := rand.New(rand.NewPCG(1, 2))
					s := &distant{memory: memstore.New(memstore.Config{}), delay: func() time.Duration { return 250 * time.Microsecond }}
					doors := fleet(t, s, 8, core.Rule{Name: "r", Limit: c.limit(n), Advance: ahead})
					var uses []use
					for start := time.Now(); time.Since(start) < seconds*time.Second; time.Sleep(time.Second / (2 * n)) {
						if doors[r.IntN(len(doors))].enter(client).Allowed {
							uses = append(uses, use{time.Since(start), 1})
						}
					}
					most := n * seconds
					if name == "bucket" {
						most += n
					}
					share := float64(len(uses)) / float64(most)
					if t.Logf("%s: admitted %.2f%%; the store has decided %d", t.Name(), 100*share, s.spends.Load()); share < 0.98 || c.excess(n, uses) > 1e-3 {
						t.Errorf("%v over the limit", c.excess(n, uses))
					}
				})
			})
		}
	}
}

// onRedis runs a test with two replicas on a real Redis, on the bubble's clock.
func onRedis(t *testing.T, config core.Config, test func(t *testing.T, a, b door, aStore *redisstore.Store), rules ...core.Rule) {
	t.Parallel()
	stores.InBubble(t, redistest.Shared(t), func(t *testing.T, open stores.Opener) {
		config.Store = open()
		test(t, newDoor(t, config, rules...), newDoor(t, core.Config{Store: open()}, rules...), config.Store.(*redisstore.Store))
	})
}

// steadily offers n requests, ten in each millisecond, and returns how many are admitted.
func (d door) steadily(r *core.Request, n, status int) (allowed int) {
	for range n / 10 {
		allowed += d.admitted(r, 10, status)
		time.Sleep(time.Millisecond)
	}
	return allowed
}

func TestABusyKeySkipsRedis(t *testing.T) {
	for name, limit := range map[string]core.Limit{
		"sliding": core.SlidingWindow(1e6, time.Minute), "fixed": core.FixedWindow(1e6, time.Second),
		"calendar": core.Calendar(1e6, core.Day, time.UTC), "bucket": core.TokenBucket(1e5, time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			onRedis(t, core.Config{}, func(t *testing.T, a, _ door, s *redisstore.Store) {
				equal(t, "admitted", a.steadily(client, 30_000, http.StatusOK), 30_000)
				if calls := s.Stats().BatchSize.Sum; calls > 300 {
					t.Errorf("%v calls", calls)
				}
			}, core.Rule{Name: "r", Limit: limit, Advance: 100 * time.Millisecond})
		})
	}
}

var monthly = core.Rule{Name: "r", Limit: core.Calendar(100_000, core.Month, time.UTC), Advance: time.Second}

func TestWhatIsUnusedGoesBack(t *testing.T) {
	onRedis(t, core.Config{}, func(t *testing.T, a, b door, s *redisstore.Store) {
		for i := range int64(40) { // a quiet key
			a.allows(client, 99_999-i)
			equal(t, "used", b.peek("r", client).Used, i+1)
			time.Sleep(100 * time.Millisecond)
		}
		a.steadily(client, 960, http.StatusOK)
		if used := b.peek("r", client).Used; used <= 1000 || used > 2000 {
			t.Errorf("with its draws, it has used %d", used)
		}
		a.allows(client, 98_999)
		time.Sleep(time.Second)
		synctest.Wait()
		equal(t, "used after the draws' end", b.peek("r", client).Used, 1001)

		a.steadily(client, 1000, http.StatusOK)
		a.must(s.Close())
		equal(t, "used after Close", b.peek("r", client).Used, 2001)
	}, monthly)
}

func TestDrawsShrinkNearTheLimit(t *testing.T) {
	rule := monthly
	rule.Limit = core.FixedWindow(5000, day)
	onRedis(t, core.Config{}, func(t *testing.T, a, b door, _ *redisstore.Store) {
		equal(t, "admitted", a.steadily(client, 4950, http.StatusOK), 4950)
		equal(t, "used", b.peek("r", client).Used, 4950)
		equal(t, "admitted at the other", b.steadily(client, 100, http.StatusOK), 50)
	}, rule)
}

func TestAdvanceBesideOtherRules(t *testing.T) {
	var charged atomic.Int64
	config := core.Config{OnCharge: func(_ context.Context, c core.Charge) {
		if c.Rule == "r" {
			charged.Add(c.Cost)
		}
	}}
	rule := monthly
	rule.Key, rule.Refund = core.Global(), func(status int) bool { return status >= 500 }
	onRedis(t, config, func(t *testing.T, a, b door, _ *redisstore.Store) {
		late := a.allows(client, 499)
		equal(t, "admitted", a.steadily(client, 200, http.StatusInternalServerError), 200)
		equal(t, "admitted", a.steadily(client, 200, http.StatusOK), 200)
		later := a.enter(client)
		equal(t, "admitted", a.steadily(client, 1000, http.StatusOK), 98)
		time.Sleep(2 * time.Second)
		late.Done(http.StatusInternalServerError)
		later.Done(http.StatusInternalServerError) // its draw has ended
		equal(t, "used", b.peek("r", nil).Used, 298)
		equal(t, "charged", charged.Load(), 298)
	}, rule, core.Rule{Name: "each", Limit: core.FixedWindow(500, day)})
}

func TestChangesReachAnAdvance(t *testing.T) {
	ctx := context.Background()
	for name, change := range map[string]func(*core.Limiter) error{
		"ban":   func(l *core.Limiter) error { return l.Ban(ctx, "r", client, time.Hour) },
		"pause": func(l *core.Limiter) error { return l.Pause(ctx, "r", client, time.Hour) },
		"override": func(l *core.Limiter) error {
			return l.SetLimit(ctx, "r", client, core.Calendar(5, core.Month, time.UTC), 0)
		},
	} {
		for _, here := range []bool{true, false} {
			t.Run(fmt.Sprint(name, here), func(t *testing.T) {
				onRedis(t, core.Config{}, func(t *testing.T, a, b door, _ *redisstore.Store) {
					admitted := a.steadily(client, 1000, http.StatusOK)
					if here {
						a.must(change(a.Limiter()))
					} else {
						b.must(change(b.Limiter()))
						admitted += a.steadily(client, 10_000, http.StatusOK)
					}
					equal(t, "admitted", a.steadily(client, 100, http.StatusOK), 0)
					time.Sleep(2 * time.Second)
					equal(t, "used", b.peek("r", client).Used, int64(admitted))
				}, monthly)
			})
		}
	}
}

func TestResetDropsAnAdvance(t *testing.T) {
	onRedis(t, core.Config{}, func(t *testing.T, a, b door, _ *redisstore.Store) {
		a.steadily(client, 1000, http.StatusOK)
		a.must(a.Limiter().Reset(context.Background(), "r", client))
		a.steadily(client, 10, http.StatusOK)
		time.Sleep(2 * time.Second)
		equal(t, "used", b.peek("r", client).Used, 10)
	}, monthly)
}

func TestAdvanceThroughAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := redisstore.New(server.Client(t), redisstore.Config{})
	defer s.Close()
	const limit = 40_000
	d := newDoor(t, core.Config{Store: s}, core.Rule{Name: "r", Limit: core.FixedWindow(limit, day), Advance: 50 * time.Millisecond})
	var admitted atomic.Int64
	offer := func(n int) {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() { admitted.Add(int64(d.admitted(client, n/4, http.StatusOK))) })
		}
		wg.Wait()
	}
	offer(limit / 4)
	server.Freeze()
	offer(limit / 4)
	server.Thaw()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		u, err := d.Limiter().Peek(context.Background(), "r", client)
		if err == nil && u.Used == admitted.Load() {
			break
		} else if time.Since(start) > 30*time.Second {
			t.Fatalf("%d were admitted, and Redis has %d: %v", admitted.Load(), u.Used, err)
		}
	}
	offer(limit / 4)
	server.Freeze()
	offer(limit / 2)
	server.Thaw()
	if n := admitted.Load(); n > limit || n < limit*9/10 {
		t.Errorf("%d were admitted", n)
	}
}

func TestAGlobalAdvanceSparesItsNode(t *testing.T) {
	t.Parallel()
	cluster := redis.NewClusterClient(redistest.StartCluster(t).Options())
	defer cluster.Close()
	s := redisstore.New(cluster, redisstore.Config{Timeout: time.Minute})
	defer s.Close()
	d := newDoor(t, core.Config{Store: s},
		core.Rule{Name: "user", Limit: core.TokenBucket(10, day), Key: core.ByUser()},
		core.Rule{Name: "all", Limit: core.FixedWindow(1e6, day), Key: core.Global(), Advance: time.Minute})
	const requests = 2000
	for i := range requests {
		d.allows(&core.Request{User: fmt.Sprint(i)}, 9)
	}
	if calls := s.Stats().BatchSize.Sum; calls > requests*1.05 {
		t.Errorf("%v calls for %d requests", calls, requests)
	}
}

func TestAdvanceMistakes(t *testing.T) {
	window, bucket := core.SlidingWindow(1, time.Second), core.TokenBucket(1, time.Second)
	for want, rule := range map[string]core.Rule{
		"concurrency":  {Limit: core.Concurrency(1)},
		"adaptive":     {Limit: core.Adaptive()},
		"bandwidth":    {Limit: core.Bandwidth(1, time.Second)},
		"leaky-bucket": {Limit: window, Plans: map[string]core.Limit{"a": core.LeakyBucket(1, time.Second)}},
		"WarmUp":       {Limit: bucket.WarmUp(time.Second)},
		"Refund":       {Limit: bucket, Refund: core.Succeeded},
		"Settle":       {Limit: bucket, Settle: true},
		"Wait":         {Limit: window, Wait: time.Second},
		"WarnAt":       {Limit: window, WarnAt: []float64{1}},
		"ResetOn":      {Limit: window, ResetOn: core.Succeeded},
		"Local":        {Limit: window, Local: true},
	} {
		limiter, _ := core.New(core.Config{})
		rule.Name, rule.Advance = "r", time.Second
		_, err := limiter.Gate(rule)
		if _, ok := errors.AsType[*core.RuleError](err); !ok || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "Advance") {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestAShorterAdvanceReachesABusyKey(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.FixedWindow(1e9, day), Advance: time.Minute}
	onRedis(t, core.Config{}, func(t *testing.T, a, b door, _ *redisstore.Store) {
		a.steadily(client, 30_000, http.StatusOK)
		shorter := rule
		shorter.Advance = 10 * time.Millisecond
		a.must(a.Update(core.Policy{Rules: []core.Rule{shorter}}))
		a.steadily(client, 100, http.StatusOK)
		a.must(b.Limiter().Ban(context.Background(), "r", client, time.Hour))
		a.steadily(client, 100, http.StatusOK)
		equal(t, "admitted", a.steadily(client, 100, http.StatusOK), 0)
	}, rule)
}

// A doubtful store loses its first answer.
type doubtful struct {
	distant
	failed atomic.Bool
}

func (s *doubtful) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	if !s.failed.Swap(true) {
		return errors.New("connection reset")
	}
	return s.distant.Apply(ctx, ops, results)
}

func TestAKeyDrawsAfterACallInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &doubtful{distant: distant{memory: memstore.New(memstore.Config{}), delay: func() time.Duration { return 0 }}}
		rule := core.Rule{Name: "r", Limit: core.FixedWindow(50_000, day), Advance: 100 * time.Millisecond}
		equal(t, "admitted", fleet(t, s, 1, rule)[0].steadily(client, 50_100, http.StatusOK), 50_000)
		if calls := s.spends.Load(); calls > 1000 {
			t.Errorf("the store has decided %d requests", calls)
		}
	})
}
