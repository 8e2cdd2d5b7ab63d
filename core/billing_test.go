package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

// Books keep what OnCharge and OnWarn are told, by any number of replicas.
type books struct {
	t        *testing.T
	mu       sync.Mutex
	charges  []core.Charge
	warnings []core.Warning
}

// hook returns config with its hooks writing to the books.
func (b *books) hook(config core.Config) core.Config {
	config.OnCharge = func(ctx context.Context, c core.Charge) { enter(ctx, b, &b.charges, c) }
	config.OnWarn = func(ctx context.Context, w core.Warning) { enter(ctx, b, &b.warnings, w) }
	return config
}

func enter[T any](ctx context.Context, b *books, list *[]T, entry T) {
	if err := ctx.Err(); err != nil {
		b.t.Errorf("a hook's context has ended: %v", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, entry)
}

// charged expects these charges since the last call, as "api=1 tokens=5".
func (b *books) charged(want string) {
	b.t.Helper()
	var got []string
	for _, c := range b.charges {
		got = append(got, fmt.Sprint(c.Rule, "=", c.Cost))
	}
	b.charges = nil
	equal(b.t, "charges", strings.Join(got, " "), want)
}

// warned expects these warnings since the last call, each as "threshold@used".
func (b *books) warned(want string) {
	b.t.Helper()
	var got []string
	for _, w := range b.warnings {
		got = append(got, fmt.Sprint(w.Threshold, "@", w.Used))
	}
	b.warnings = nil
	equal(b.t, "warnings", strings.Join(got, " "), want)
}

// withBooks runs test with two replicas of the rules, in memory and on Redis.
func withBooks(t *testing.T, test func(t *testing.T, b *books, one, other door), rules ...core.Rule) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		b := &books{t: t}
		replica := func() door {
			return newDoor(t, b.hook(core.Config{Store: open(), Allow: []string{"user:staff"}}), rules...)
		}
		test(t, b, replica(), replica())
	})
}

func failed(status int) bool { return status >= 500 }

// do runs f through the gate, and survives its panic.
func (d door) do(ctx context.Context, r *core.Request, f func(context.Context) error) {
	defer func() { _ = recover() }()
	_ = d.Do(ctx, r, f) // the tests look at the charges
}

// settle sends a request that settles the rule "api".
func (d door) settle(actual int64) {
	d.do(context.Background(), client, func(ctx context.Context) error {
		d.must(core.Settle(ctx, "api", actual))
		return nil
	})
}

func TestOnChargeGetsTheFinalCost(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		var leave context.CancelFunc
		var sum int64
		for _, c := range []struct {
			work func(context.Context) error
			cost int64
		}{
			{func(context.Context) error { return nil }, 10},
			{func(context.Context) error { return errors.New("refunded") }, 0},
			{func(ctx context.Context) error { return core.Settle(ctx, "tokens", 3) }, 3},
			{func(ctx context.Context) error { return core.Settle(ctx, "tokens", 25) }, 25},
			{func(context.Context) error { panic("refunded") }, 0},
			{func(ctx context.Context) error { panic(core.Settle(ctx, "tokens", 4) == nil) }, 4},
			{func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, 10},
			{func(ctx context.Context) error { <-ctx.Done(); return core.Settle(ctx, "tokens", 7) }, 7},
			{func(ctx context.Context) error { leave(); return ctx.Err() }, 10},
		} {
			var ctx context.Context
			ctx, leave = context.WithCancel(t.Context())
			d.do(ctx, client, c.work)
			leave()
			sum += c.cost
			b.charged(fmt.Sprint("calls=1 tokens=", c.cost))
			equal(t, "used", d.peek("tokens", client).Used, sum)
		}
	},
		core.Rule{Name: "calls", Limit: core.SlidingWindow(100, day)},
		core.Rule{Name: "slots", Limit: core.Concurrency(5)},
		core.Rule{Name: "tokens", Limit: core.FixedWindow(1000, day), Cost: costOf(10), Settle: true, Refund: failed, Timeout: time.Second},
	)
}

func TestChargeSaysWhoseItIs(t *testing.T) {
	limit, org := core.Calendar(5, core.Month, time.UTC), strings.Repeat("a b=", 40)
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		var key core.KeyDigest
		d.Limiter().Observe(func(d core.Decision) { key = d.Key })
		pass := d.enter(&core.Request{IP: client.IP, User: "u1", Plan: "pro", Parts: map[string]string{"org": org}})
		b.charged("")
		time.Sleep(time.Second)
		pass.Done(http.StatusCreated)
		pass.Done(http.StatusCreated)
		want := []core.Charge{{
			Rule: "api", Client: "org=" + org[:128] + "… ip=192.0.2.9", Parts: map[string]string{"org": org, "ip": "192.0.2.9"}, Key: key,
			User: "u1", Plan: "pro", Cost: 1, Used: 1, Capacity: 5, Limit: limit, Time: time.UnixMicro(storetest.Start.UnixMicro()), Status: http.StatusCreated,
		}}
		if !reflect.DeepEqual(b.charges, want) {
			t.Errorf("got  %+v\nwant %+v", b.charges, want)
		}
	}, core.Rule{Name: "api", Limit: limit, Key: core.Join(core.ShownAs("org", core.ByHeader("X-Org")), core.ByIP())})
}

func TestOnChargeSkipsWhatWasNotServedOrNotLimited(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		d.admitted(client, 2, 200)
		b.charged("api=1 trial=1 api=1 trial=0")
		equal(t, "the shadow rule's usage", d.peek("trial", client).Used, 1)
		equal(t, "admitted over the limit", d.admitted(client, 1, 200), 0)
		d.admitted(&core.Request{IP: client.IP, User: "staff"}, 1, 200)
		b.charged("")
	},
		core.Rule{Name: "api", Limit: core.FixedWindow(2, day), Settle: true},
		core.Rule{Name: "trial", Limit: core.FixedWindow(1, day), Shadow: true},
	)
}

func TestARuleThatIsSwitchedOffStillBills(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		d.must(d.Limiter().SetLimit(t.Context(), "api", nil, core.Unlimited(), 0))
		d.admitted(client, 1, 200)
		equal(t, "uncounted", b.charges[0].Uncounted, true)
		equal(t, "client", b.charges[0].Client, "ip=192.0.2.9")
		d.admitted(client, 1, 500)
		d.settle(70)
		b.charged("api=10 api=0 api=70")
		b.warned("")
	}, core.Rule{Name: "api", Limit: core.FixedWindow(20, day), Cost: costOf(10), Settle: true, Refund: failed, WarnAt: []float64{0.5}})
}

func TestNestedGatesChargeAndWarnOnce(t *testing.T) {
	withBooks(t, func(_ *testing.T, b *books, d, _ door) {
		d.answer(httptest.NewRequest(http.MethodGet, "/", nil), 3)
		b.charged("api=1")
		b.warned("0.5@1")
	}, core.Rule{Name: "api", Limit: core.FixedWindow(2, day), Refund: failed, WarnAt: []float64{0.5, 1}})
}

// A muteAdapter never learns the status, as when Echo's error handler writes nothing.
type muteAdapter struct{ plainAdapter }

func (muteAdapter) Next(http.ResponseWriter, *http.Request, func(int)) {}

func TestARequestThatGetsNoStatusIsBilled(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		ctx, end := context.WithCancel(t.Context())
		equal(t, "refusal", d.Serve(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), muteAdapter{}), nil)
		b.charged("")
		end()
		synctest.Wait()
		b.charged("api=1")
		b.warned("1@1")
	}, core.Rule{Name: "api", Limit: core.FixedWindow(1, day), Refund: failed, WarnAt: []float64{1}})
}

func TestAChargeCannotChangeOnceItIsReported(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		var ended context.Context
		d.do(t.Context(), client, func(ctx context.Context) error { ended = ctx; return nil })
		if err := core.Settle(ended, "api", 2); err == nil || !strings.Contains(err.Error(), "settle it before the work ends") {
			t.Errorf("a late Settle returned %v", err)
		}
		b.charged("api=10")
		equal(t, "used", d.peek("api", client).Used, 10)
	}, core.Rule{Name: "api", Limit: core.FixedWindow(20, day), Cost: costOf(10), Settle: true})
}

func TestChargesOfRequestsThatQueue(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		holder := d.enter(client)
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, leave)
		_, err := d.Enter(ctx, client)
		equal(t, "error", err, context.Canceled)
		b.charged("")

		d.refuses(client, core.ReasonTimeout, 0) // and keeps its charge
		b.charged("api=1")
		b.warned("")
		holder.Done(200)
		b.charged("api=1")
		b.warned("0.2@2")
		equal(t, "used", d.peek("api", client).Used, 2)
	},
		core.Rule{Name: "api", Limit: core.FixedWindow(10, day), WarnAt: []float64{0.2, 0.3}},
		core.Rule{Name: "slots", Limit: core.Concurrency(1).Queue(5), Timeout: 2 * time.Second},
	)
}

func TestAPanicInAHookIsLogged(t *testing.T) {
	var log logtest.Buffer
	calls := 0
	d := newDoor(t, core.Config{
		Logger:   slog.New(slog.NewTextHandler(&log, nil)),
		OnCharge: func(context.Context, core.Charge) { calls++; panic("no database") },
		OnWarn:   func(context.Context, core.Warning) { panic("no mail") },
	}, core.Rule{Name: "a", Limit: core.FixedWindow(1, day), WarnAt: []float64{1}}, core.Rule{Name: "b", Limit: core.FixedWindow(1, day)})
	equal(t, "admitted", d.admitted(client, 1, 200), 1)
	equal(t, "calls", calls, 2)
	for _, want := range []string{`panic in OnWarn" rule=a panic="no mail"`, `panic in OnCharge" rule=b panic="no database"`} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
}

func TestWarnsOnceInEachWindow(t *testing.T) {
	for _, c := range []struct {
		limit core.Limit
		lasts time.Duration // after 10 requests, a second apart
	}{
		{core.FixedWindow(10, day), day - 10*time.Second},
		{core.Calendar(10, core.Month, time.UTC).StartDay(17), 16*day - 10*time.Second},
		{core.SlidingWindow(10, day), day},
		{core.TokenBucket(10, day), day},
	} {
		for kind, refund := range map[string]func(int) bool{"final": nil, "refundable": failed} {
			t.Run(c.limit.Strategy()+"/"+kind, func(t *testing.T) {
				withBooks(t, func(t *testing.T, b *books, one, other door) {
					for range 2 {
						for i, want := range []string{4: "0.5@5", 7: "0.8@8", 9: "1@10"} {
							[]door{one, other}[i%2].admitted(client, 1, 200)
							b.warned(want)
							time.Sleep(time.Second)
						}
						equal(t, "admitted", one.admitted(client, 2, 200)+other.admitted(client, 2, 200), 0)
						time.Sleep(c.lasts - time.Hour)
						if c.limit.Strategy() != "token-bucket" { // that has refilled
							one.admitted(client, 1, 200)
						}
						b.warned("")
						time.Sleep(time.Hour)
					}
				}, core.Rule{Name: "api", Limit: c.limit, Refund: refund, WarnAt: []float64{1, 0.5, 0.8}})
			})
		}
	}
}

func TestWarningsGoByWhatIsKept(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, one, other door) {
		var inFlight []core.Pass
		for range 9 {
			inFlight = append(inFlight, one.enter(client))
		}
		other.settle(1)
		other.refuses(client, core.ReasonLimit, day)
		for _, pass := range inFlight {
			pass.Done(500)
		}
		time.Sleep(time.Second) // for which the other replica may repeat its refusal
		other.settle(5)
		b.warned("")
		equal(t, "used", one.peek("api", client).Used, 6)
		one.settle(1)
		b.warned("0.07@7")
		other.settle(150)
		want := core.Warning{
			Rule: "api", Client: "ip=192.0.2.9", Parts: map[string]string{"ip": "192.0.2.9"}, Key: b.charges[0].Key, Threshold: 0.8,
			Used: 157, Capacity: 100, Limit: core.FixedWindow(100, day), Until: time.UnixMicro(storetest.Start.Add(day).UnixMicro()),
		}
		if got := b.warnings[0]; !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
		b.warned("0.8@157 1@157")
	}, core.Rule{Name: "api", Limit: core.FixedWindow(100, day), Cost: costOf(10), Settle: true, Refund: failed, WarnAt: []float64{0.07, 0.8, 1}})
}

func TestWarningsFollowChanges(t *testing.T) {
	rule := core.Rule{Name: "api", Limit: core.FixedWindow(10, day), Refund: failed}
	withBooks(t, func(t *testing.T, b *books, d, operator door) {
		d.admitted(client, 8, 200)
		warns := rule
		warns.WarnAt = []float64{0.8}
		for _, replica := range []door{d, operator} {
			d.must(replica.Update(core.Policy{Rules: []core.Rule{warns}}))
		}
		d.admitted(client, 1, 200)
		b.warned("0.8@9") // what was used before the rule had thresholds counts

		d.must(operator.Limiter().Reset(t.Context(), "api", client))
		d.admitted(client, 10, 200)
		b.warned("0.8@8")

		d.must(d.Limiter().SetLimit(t.Context(), "api", client, core.FixedWindow(20, day), 0))
		equal(t, "admitted", d.admitted(client, 11, 200), 10)
		b.warned("") // it is the same window
	}, rule)
}

func TestShadowAndLocalRulesWarn(t *testing.T) {
	withBooks(t, func(t *testing.T, b *books, d, _ door) {
		equal(t, "admitted", d.admitted(client, 4, 200), 4)
		equal(t, "shadow", b.warnings[0].Shadow, true)
		b.warned("1@2 0.3@3")
	},
		core.Rule{Name: "trial", Limit: core.FixedWindow(2, day), Shadow: true, Refund: failed, WarnAt: []float64{1}},
		core.Rule{Name: "local", Limit: core.FixedWindow(10, day), Local: true, WarnAt: []float64{0.3}},
	)
}

func TestWithoutOnWarnTheLogIsTold(t *testing.T) {
	var log logtest.Buffer
	d := newDoor(t, core.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, core.Rule{Name: "api", Limit: core.FixedWindow(4, day), WarnAt: []float64{0.5}})
	d.admitted(client, 4, 200)
	equal(t, "lines in "+log.String(), strings.Count(log.String(), `a key has reached a threshold" rule=api client="ip=192.0.2.9" threshold=0.5 used=2 capacity=4`), 1)
}

func TestBillingMistakes(t *testing.T) {
	daily, org := core.FixedWindow(1, day), core.ByHeader("X-Org")
	for want, rule := range map[string]core.Rule{
		"WarnAt: 80 is not a share":                    {Limit: daily, WarnAt: []float64{80}},
		"WarnAt: 0 is not a share":                     {Limit: daily, WarnAt: []float64{0}},
		"WarnAt: NaN is not a share":                   {Limit: daily, WarnAt: []float64{math.NaN()}},
		"WarnAt: 0.5 is given twice":                   {Limit: daily, WarnAt: []float64{0.5, 1, 0.5}},
		"WarnAt: it has 9 shares":                      {Limit: daily, WarnAt: make([]float64, 9)},
		"strategy concurrency cannot have WarnAt":      {Limit: core.Concurrency(1), WarnAt: []float64{1}},
		"StartDay needs strategy calendar":             {Limit: daily.StartDay(2)},
		"by the month, but this one is by the week":    {Limit: core.Calendar(1, core.Week, time.UTC).StartDay(2)},
		"the start day is 0; it must be from 1 to 31":  {Limit: core.Calendar(1, core.Month, time.UTC).StartDay(0)},
		"the start day is 32; it must be from 1 to 31": {Limit: core.Calendar(1, core.Month, time.UTC).StartDay(32)},
		`Key: "" cannot name a part`:                   {Limit: daily, Key: core.ShownAs("", org)},
		`Key: "a=b" cannot name a part`:                {Limit: daily, Key: core.ShownAs("a=b", org)},
		`"ip" is the name of another kind of key`:      {Limit: daily, Key: core.ShownAs("ip", org)},
		"ip is always shown under that name":           {Limit: daily, Key: core.ShownAs("org", core.ByIP())},
		"a global key has no value":                    {Limit: daily, Key: core.ShownAs("org", core.Global())},
		`"org" would stand for both`:                   {Limit: daily, Key: core.ShownAs("org", core.FirstOf(org, core.ByCookie("org")))},
		`"bearer" would stand for both`:                {Limit: daily, Key: core.Join(core.ShownAs("bearer", org), core.ByBearer())},
		`header:X-Org is shown as both`:                {Limit: daily, Key: core.Join(core.ShownAs("a", org), core.ShownAs("b", org))},
	} {
		rule.Name = "api"
		if _, err := newDoor(t, core.Config{}).Limiter().Gate(rule); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// These names belong to storage format 1: releases that differ in them would warn twice.
func TestWhatBillingKeepsInRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	d := newDoor(t, core.Config{Store: storeAt(t, server.Addr, 10*time.Second)}, core.Rule{
		Name: "api", Key: core.ShownAs("org", core.ByUser()), Limit: core.Calendar(2, core.Month, time.UTC).StartDay(17), Refund: failed, WarnAt: []float64{0.25},
	})
	acme := &core.Request{User: "acme"}
	d.admitted(acme, 1, 200)
	defer d.enter(acme).Done(200)
	rdb := server.Client(t)
	var names []string
	for _, key := range rdb.Keys(t.Context(), "*}:api:*").Val() {
		_, name, _ := strings.Cut(key, "}:")
		names = append(names, name)
		if ttl := rdb.PTTL(t.Context(), key).Val(); ttl <= 0 || ttl > 32*day {
			t.Errorf("%s expires in %v", key, ttl)
		}
	}
	slices.Sort(names)
	const main = "api:cal:744h0m0s:UTC:day17"
	equal(t, "keys", fmt.Sprint(names), fmt.Sprint([]string{main, main + ":inflight", main + ":warned0.25"}))
}
