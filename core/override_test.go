package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/internal/stores"
)

// A member is one replica of a fleet.
type member struct {
	*core.Limiter
	t    *testing.T
	gate *core.Gate
}

func joinFleet(t *testing.T, s store.Store, rules ...core.Rule) member {
	t.Helper()
	limiter, err := core.New(core.Config{Store: s, Logger: slog.New(slog.DiscardHandler), User: func(r *core.Request) string { return r.Event }})
	if err != nil {
		t.Fatal(err)
	}
	m := member{Limiter: limiter, t: t}
	if m.gate, err = limiter.Gate(rules...); err != nil {
		t.Fatal(err)
	}
	return m
}

func tenant(name string) *core.Request { return &core.Request{User: name} }

func (m member) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// admits checks how many of 50 requests are allowed.
func (m member) admits(r *core.Request, want int) {
	m.t.Helper()
	got := 0
	for range 50 {
		if pass, _ := m.gate.Enter(m.t.Context(), r); pass.Allowed {
			got++
		}
	}
	if got != want {
		m.t.Errorf("%q %v: admitted %d, want %d", r.User, r.IP, got, want)
	}
}

var tenantRule = core.Rule{Name: "api", Limit: core.FixedWindow(5, 24*time.Hour), Key: core.ByUser()}

func TestOverridesApplyOnEveryReplica(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		rule, ctx := tenantRule, t.Context()
		rule.LimitFor = func(*core.Request) core.Limit { return core.FixedWindow(6, 24*time.Hour) }
		a, b := joinFleet(t, open(), rule), joinFleet(t, open(), rule)
		b.admits(tenant("acme"), 6)
		a.must(a.SetLimit(ctx, "api", tenant("acme"), core.FixedWindow(10, 24*time.Hour), 0))
		time.Sleep(time.Second)
		b.admits(tenant("acme"), 4) // the count is kept
		b.admits(tenant("other"), 6)

		// One for every client comes first, and ends by itself.
		b.must(b.SetLimit(ctx, "api", nil, core.Unlimited(), time.Minute))
		b.admits(tenant("acme"), 50)
		time.Sleep(time.Minute - time.Millisecond)
		later := joinFleet(t, open(), rule)
		later.admits(tenant("other"), 50)
		time.Sleep(time.Millisecond)
		later.admits(tenant("other"), 0)

		time.Sleep(30 * 24 * time.Hour) // long enough for every replica to stop asking
		a.admits(tenant("acme"), 10)
		a.must(a.ClearLimit(ctx, "api", tenant("acme")))
		time.Sleep(24 * time.Hour)
		b.admits(tenant("acme"), 6)
	})
}

func TestDenials(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		rule := core.Rule{Name: "open", Limit: core.Unlimited()}
		a, b, ctx := joinFleet(t, open(), rule), joinFleet(t, open(), rule), t.Context()
		from := func(ip string) *core.Request { return &core.Request{IP: netip.MustParseAddr(ip)} }
		a.must(a.Deny(ctx, "198.51.100.9/24", 0))
		a.must(a.Deny(ctx, "198.51.0.0/16", time.Hour))
		a.must(a.Deny(ctx, " User: mallory", time.Hour))
		time.Sleep(time.Second)
		for _, ip := range []string{"198.51.100.1", "::ffff:198.51.7.1", "64:ff9b::198.51.100.1"} {
			b.admits(from(ip), 0)
		}
		b.admits(from("198.52.0.1"), 50)
		b.admits(&core.Request{Event: "mallory"}, 0) // only Config.User knows the name
		if usage, err := b.Peek(ctx, "open", from("198.51.100.1")); !usage.Denied {
			t.Errorf("Peek gives %+v, %v", usage, err)
		}

		time.Sleep(time.Hour)
		b.admits(from("198.51.7.1"), 50)
		b.admits(tenant("mallory"), 50)
		b.admits(from("198.51.100.1"), 0)
		b.must(b.Undeny(ctx, "198.51.100.0/24"))
		time.Sleep(time.Second)
		a.admits(from("198.51.100.1"), 50)
	})
}

func TestOverrideOfAnotherWindowKeepsABan(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		m, ctx := joinFleet(t, open(), tenantRule), t.Context()
		m.must(m.Ban(ctx, "api", tenant("acme"), time.Hour))
		m.must(m.SetLimit(ctx, "api", nil, core.TokenBucket(3, 1000*time.Hour), 0))
		m.admits(tenant("acme"), 0)
		if usage, err := m.Peek(ctx, "api", tenant("acme")); time.Until(usage.BannedUntil) != time.Hour || !usage.Overridden || usage.Used != 0 {
			t.Errorf("Peek gives %+v, %v", usage, err)
		}
		m.must(m.Unban(ctx, "api", tenant("acme")))
		m.admits(tenant("acme"), 3)
	})
}

func TestBanOutlastsAnOverrideOfLimitFor(t *testing.T) {
	rule := tenantRule
	rule.LimitFor = func(*core.Request) core.Limit { return core.FixedWindow(6, time.Hour) }
	m, ctx, acme := joinFleet(t, nil, rule), t.Context(), tenant("acme")
	for want, change := range []func() error{0: func() error { return m.Ban(ctx, "api", acme, time.Hour) }, 6: func() error { return m.Unban(ctx, "api", acme) }} {
		if change != nil {
			m.must(errors.Join(m.SetLimit(ctx, "api", acme, core.FixedWindow(9, time.Minute), 0), change(), m.ClearLimit(ctx, "api", acme)))
			m.admits(acme, want)
		}
	}
}

func TestOverrideMayWaitWhereItsRuleDoesNot(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		m, start := joinFleet(t, open(), tenantRule), time.Now()
		m.must(m.SetLimit(t.Context(), "api", nil, core.LeakyBucket(1, time.Second), 0))
		if m.admits(tenant("acme"), 50); time.Since(start) != 49*time.Second {
			t.Errorf("50 requests took %v", time.Since(start))
		}
	})
}

func TestOverridesThatAreNotPossible(t *testing.T) {
	m, ctx := joinFleet(t, nil, tenantRule), t.Context()
	for want, errs := range map[error][]error{
		core.ErrInvalidOverride: {
			m.SetLimit(ctx, "api", nil, core.Concurrency(5), 0), m.SetLimit(ctx, "api", nil, core.Bandwidth(5, time.Second), 0),
			m.SetLimit(ctx, "api", nil, core.Limit{}, 0), m.SetLimit(ctx, "api", nil, core.FixedWindow(-1, time.Hour), 0),
			m.SetLimit(ctx, "api", nil, core.Unlimited(), -time.Second),
			m.Deny(ctx, "nobody", 0), m.Deny(ctx, "user:\xff", 0), m.Deny(ctx, "192.0.2.1", -1), m.Undeny(ctx, ""),
		},
		core.ErrUnknownRule: {m.SetLimit(ctx, "none", nil, core.Unlimited(), 0), m.ClearLimit(ctx, "none", nil)},
		core.ErrNoKey:       {m.SetLimit(ctx, "api", &core.Request{}, core.Unlimited(), 0)},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d of %q gives %v", i, want, err)
			}
		}
	}
	if all, err := m.Changes(ctx); len(all) > 0 || err != nil {
		t.Errorf("the changes are %v, %v", all, err)
	}
	plain := joinFleet(t, struct{ store.Store }{memstore.New(memstore.Config{})}, tenantRule)
	if plain.Deny(ctx, "192.0.2.1", 0) == nil {
		t.Error("a store without a board has taken a denial")
	}
}

func TestOverrideThatNoLongerSuitsIsIgnoredAndCanBeCleared(t *testing.T) {
	m, ctx := joinFleet(t, nil, tenantRule), t.Context()
	m.must(m.SetLimit(ctx, "api", nil, core.FixedWindow(1, time.Hour), 0))
	m.must(m.gate.Update(core.Policy{Rules: []core.Rule{{Name: "api", Limit: core.Concurrency(3), Key: core.ByUser()}}}))
	m.admits(tenant("acme"), 3)
	m.must(m.gate.Update(core.Policy{Rules: []core.Rule{}}))
	m.must(m.ClearLimit(ctx, "api", nil))
	if all, err := m.Overrides(ctx); len(all) > 0 || err != nil {
		t.Errorf("the overrides are %v, %v", all, err)
	}
}

func TestOverridesAndChangesAreListed(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := joinFleet(t, open(), tenantRule), joinFleet(t, open(), tenantRule)
		ctx := core.WithOperator(t.Context(), "kim", "web-1")
		for _, change := range []func() error{
			func() error { return a.SetLimit(ctx, "api", tenant("acme"), core.FixedWindow(9, 24*time.Hour), 0) },
			func() error { return a.Ban(t.Context(), "api", tenant("unlisted"), time.Hour) },
			func() error { return a.Ban(ctx, "api", tenant("acme"), time.Hour) },
			func() error { return a.Ban(ctx, "api", tenant("acme"), time.Minute) },
			func() error { return a.Deny(t.Context(), "192.0.2.1/32", time.Minute) },
			func() error { return a.Undeny(ctx, "192.0.2.1") },
		} {
			a.must(change())
			time.Sleep(time.Second)
		}
		expect := func(list func(context.Context) ([]core.Override, error), want string) {
			t.Helper()
			all, err := list(ctx)
			got := ""
			for _, o := range all {
				got += fmt.Sprintf("%s %s %.1s %s %v; ", o.Action, o.Rule, o.Client, o.Operator, max(o.Until.Sub(o.At), 0))
			}
			if got != want || err != nil {
				t.Errorf("got  %s (%v)\nwant %s", got, err, want)
			}
		}
		expect(a.Changes, "undeny  1 kim 0s; deny  1  1m0s; ban api u kim 59m59s; ban api u kim 1h0m0s; limit api u kim 0s; ")
		b.admits(tenant("acme"), 0) // from which it learns whose the limit is
		all, err := b.Overrides(ctx)
		if err != nil || len(all) != 2 || all[1].Client != "user=acme" || all[1].Limit != core.FixedWindow(9, 24*time.Hour) || all[1].Replica != "web-1" {
			t.Fatalf("got %+v, %v", all, err)
		}
		b.must(b.Unban(ctx, "api", &core.Request{Digest: all[0].Digest}))
		b.must(b.ClearLimit(ctx, "api", &core.Request{Digest: all[1].Digest}))
		expect(a.Overrides, "")
		a.admits(tenant("acme"), 5)
	})
}

func BenchmarkOverrides(b *testing.B) {
	for _, n := range []int{0, 1, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			limiter, _ := core.New(core.Config{})
			gate, _ := limiter.Gate(core.Rule{Name: "api", Limit: core.TokenBucket(1e9, time.Second), Key: core.ByUser()})
			for i := range n {
				_ = limiter.SetLimit(b.Context(), "api", tenant(fmt.Sprint(i)), core.TokenBucket(2e9, time.Second), 0)
				_ = limiter.Deny(b.Context(), netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}).String(), 0)
			}
			r := &core.Request{User: "0", IP: netip.MustParseAddr("192.0.2.1")}
			for b.Loop() {
				if pass, _ := gate.Enter(b.Context(), r); !pass.Allowed {
					b.Fatal(pass.Reason)
				}
			}
		})
	}
}
