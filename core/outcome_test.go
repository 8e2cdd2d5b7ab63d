package core_test

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

// together runs n requests at once, each taking a second, and returns how many ran.
func (d door) together(n int, f func(context.Context) error) int {
	var ran atomic.Int64
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			_ = d.Do(context.Background(), client, func(ctx context.Context) error {
				ran.Add(1)
				time.Sleep(time.Second)
				return f(ctx)
			})
		})
	}
	wg.Wait()
	return int(ran.Load())
}

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errors.New("failed") }

var tokens = core.Rule{Name: "tokens", Limit: core.SlidingWindow(100, time.Minute), Cost: costOf(60), Settle: true, Refund: core.Succeeded}

func TestSettle(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		equal(t, "admitted", d.together(5, func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			if core.Settle(ctx, "other", 1) == nil || core.Settle(ctx, "tokens", -1) == nil {
				t.Error("a bad settlement gave no error")
			}
			d.must(core.Settle(ctx, "tokens", 25))
			if core.Settle(ctx, "tokens", 0) == nil {
				t.Error("settled twice")
			}
			return nil // Settle wins over Refund
		}), 1)
		equal(t, "remaining", d.peek("tokens", client).Remaining, 75)

		d.together(1, func(ctx context.Context) error { return core.Settle(ctx, "tokens", 500) })
		equal(t, "used, with the debt", d.peek("tokens", client).Used, 525)
		d.refuses(client, core.ReasonLimit, time.Minute)
	}, tokens)
}

func TestSettleWhereNothingWasCharged(t *testing.T) {
	rule := tokens
	rule.Plans = map[string]core.Limit{"internal": core.Unlimited()}
	d := newDoor(t, core.Config{Allow: []string{"user:friend"}}, rule)
	for _, r := range []*core.Request{{User: "friend"}, {Plan: "internal"}} {
		d.must(d.Do(t.Context(), r, func(ctx context.Context) error { return core.Settle(ctx, "tokens", 500) }))
	}
	if core.Settle(t.Context(), "tokens", 1) == nil {
		t.Error("settled outside a gate")
	}
}

func TestRefund(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		kept := d.allows(client, 4)
		kept.Done(401)
		kept.Done(200)
		refunded := d.allows(client, 3)
		refunded.Done(200)
		refunded.Done(200)
		d.together(1, func(ctx context.Context) error {
			core.Outcome(ctx, 401)
			return nil
		})
		func() {
			defer func() { equal(t, "the panic goes on", recover() != nil, true) }()
			_ = d.Do(t.Context(), client, func(ctx context.Context) error {
				core.Outcome(ctx, 200)
				panic("boom")
			})
		}()
		ctx, cancel := context.WithCancel(t.Context())
		d.must(d.Do(ctx, client, func(context.Context) error {
			cancel()
			return nil
		}))
		slow := d.allows(client, 0)

		time.Sleep(time.Minute)
		d.allows(client, 4)
		slow.Done(200) // its window has closed
		d.allows(client, 3)
	}, core.Rule{Name: "r", Limit: core.FixedWindow(5, time.Minute), Refund: core.Succeeded})
}

func TestResetOn(t *testing.T) {
	ada := &core.Request{IP: client.IP, User: "ada"}
	onEachStore(t, func(t *testing.T, d door) {
		d.admitted(ada, 3, 401)
		d.admitted(ada, 1, 200)
		equal(t, "by account", d.peek("account", ada).Used, 0)
		equal(t, "by IP", d.peek("ip", ada).Used, 4)
		d.admitted(client, 2, 200)
		equal(t, "with no account", d.peek("account", client).Used, 2)
	},
		core.Rule{Name: "account", Limit: core.SlidingWindow(10, day), Key: core.Join(core.ByIP(), core.ByUser()), ResetOn: core.Succeeded},
		core.Rule{Name: "ip", Limit: core.SlidingWindow(100, day)},
	)
}

var login = core.Rule{Name: "login", Limit: core.SlidingWindow(10, time.Minute), Refund: core.Succeeded, Ban: time.Hour, BanMax: day}

func TestKeptChargesStartOneBan(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		for _, ban := range []time.Duration{time.Hour, 2 * time.Hour} {
			equal(t, "handlers", d.together(50, fail), 10)
			d.refuses(client, core.ReasonBanned, ban)
			time.Sleep(ban)
		}
		time.Sleep(day)
		d.together(10, fail)
		d.refuses(client, core.ReasonBanned, time.Hour)
	}, login)
}

func TestChargesInFlightStartNoBan(t *testing.T) {
	onEachStore(t, func(t *testing.T, d door) {
		equal(t, "handlers", d.together(11, succeed), 10)
		var passes []core.Pass
		for left := range int64(10) {
			passes = append(passes, d.allows(client, 9-left))
		}
		passes[0].Done(401)
		for _, pass := range passes[1:] {
			pass.Done(200)
		}
		d.allows(client, 8)
	}, login)
}

func TestBanHoldsAcrossReplicasAndPlans(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.FixedWindow(1, time.Minute), Ban: time.Hour, Plans: map[string]core.Limit{"pro": core.TokenBucket(9, time.Second)}}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := newDoor(t, core.Config{Store: open()}, rule), newDoor(t, core.Config{Store: open()}, rule)
		for range 2 { // with no BanMax, a repeat is no longer
			a.allows(client, 0)
			a.refuses(client, core.ReasonBanned, time.Hour)
			time.Sleep(10 * time.Minute)
			b.refuses(client, core.ReasonBanned, 50*time.Minute)
			b.refuses(&core.Request{IP: client.IP, Plan: "pro"}, core.ReasonBanned, 50*time.Minute)
			time.Sleep(50 * time.Minute)
		}
	})
}

func TestManage(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.FixedWindow(2, time.Hour), Key: core.IgnoreCase(core.ByJSON("email"))}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		var digest core.KeyDigest
		d := newDoor(t, core.Config{Store: open(), Observe: func(d core.Decision) { digest = d.Key }}, rule)
		admin := newDoor(t, core.Config{Store: open()}, rule)
		l, ctx := admin.Limiter(), t.Context()
		traffic := request("/\nContent-Type: application/json\n\n" + `{"email":"a@example.com"}`)
		account := &core.Request{Parts: map[string]string{"json:email": "A@example.com"}}

		d.allows(traffic, 1)
		u := admin.peek("r", account)
		if u.Used != 1 || u.Remaining != 1 || u.Capacity != 2 || time.Until(u.Reset) != time.Hour || !u.BannedUntil.IsZero() {
			t.Errorf("usage: %+v", u)
		}
		d.must(l.Ban(ctx, "r", account, day))
		d.refuses(traffic, core.ReasonBanned, day)
		equal(t, "ban", time.Until(admin.peek("r", &core.Request{Digest: digest}).BannedUntil), day)
		d.must(l.Unban(ctx, "r", account))
		time.Sleep(100 * time.Millisecond) // another replica may repeat its refusal for this long
		d.allows(traffic, 0)
		d.must(l.Ban(ctx, "r", account, day))
		d.enter(traffic)
		d.must(d.Limiter().Reset(ctx, "r", account))
		d.allows(traffic, 1)

		for want, err := range map[error]error{
			core.ErrUnknownRule: l.Reset(ctx, "typo", account),
			core.ErrNoKey:       l.Unban(ctx, "r", nil),
			core.ErrInvalidBan:  l.Ban(ctx, "r", &core.Request{IP: netip.IPv6Loopback()}, 0),
		} {
			if !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
}
