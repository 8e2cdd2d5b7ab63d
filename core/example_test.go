package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

func mustGate(rules ...core.Rule) *core.Gate {
	limiter, err := core.New(core.Config{})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := limiter.Gate(rules...)
	if err != nil {
		log.Fatal(err)
	}
	return gate
}

// try prints the gate's verdict on each request, and finishes it with status.
func try(gate *core.Gate, status int, requests ...*core.Request) {
	for _, r := range requests {
		pass, _ := gate.Enter(context.Background(), r)
		if pass.Done(status); pass.Allowed {
			fmt.Println("allowed,", pass.Remaining, "left")
		} else {
			fmt.Println("refused:", pass.Reason)
		}
	}
}

var visitor = &core.Request{IP: netip.MustParseAddr("203.0.113.7")}

func ExampleGate_Do() {
	ctx, sendMail := context.Background(), func(context.Context) error { return nil }
	limiter, _ := core.New(core.Config{})
	gate, _ := limiter.Gate(core.Rule{Name: "mail", Limit: core.FixedWindow(3, time.Hour), Key: core.ByUser()})
	for range 4 {
		err := gate.Do(ctx, &core.Request{User: "u42"}, sendMail)
		if refused, ok := errors.AsType[*core.RefusedError](err); ok {
			fmt.Println("try again in", refused.RetryAfter.Round(time.Minute))
		}
	}
	// Output: try again in 1h0m0s
}

func ExampleLimiter_Gate() {
	limiter, _ := core.New(core.Config{})
	_, err := limiter.Gate(core.Rule{Name: "login", Limit: core.SlidingWindow(5, time.Minute).Burst(2)})
	fmt.Println(err)
	// Output: sluice: rule "login": Limit: Burst needs strategy token-bucket, but this limit is sliding-window
}

func ExampleGate_Update() {
	gate := mustGate(core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Hour)})
	try(gate, 200, visitor, visitor)
	err := gate.Update(core.Policy{
		Rules: []core.Rule{{Name: "api", Limit: core.SlidingWindow(10, time.Hour)}},
		Deny:  []string{"198.51.100.0/24", "user:mallory"},
	})
	if err != nil {
		log.Fatal(err)
	}
	try(gate, 200, visitor, &core.Request{User: "mallory"})
	// Output:
	// allowed, 0 left
	// refused: limit
	// allowed, 8 left
	// refused: denied
}

func ExampleConfig() {
	limiter, _ := core.New(core.Config{
		TrustedProxies: []string{"10.0.0.0/8"},
		User: func(r *core.Request) string {
			user, _ := r.Value("user").(string) // left by the authentication middleware
			return user
		},
	})
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.1:4000"
	r.Header.Set("X-Forwarded-For", "192.0.2.66, 203.0.113.7")
	fmt.Println(limiter.Identify(core.Request{HTTP: r}).IP)
	// Output: 203.0.113.7
}

func ExampleRule_plans() {
	api := core.Rule{
		Name:  "api",
		Key:   core.ByUser(),
		Limit: core.SlidingWindow(60, time.Hour),
		Plans: map[string]core.Limit{"pro": core.SlidingWindow(5000, time.Hour), "internal": core.Unlimited()},
	}
	try(mustGate(api), 200, &core.Request{User: "u42"}, &core.Request{User: "u42", Plan: "pro"})
	// Output:
	// allowed, 59 left
	// allowed, 4998 left
}

func ExampleRule_ban() {
	login := core.Rule{
		Name:   "login",
		Limit:  core.SlidingWindow(2, 15*time.Minute),
		Key:    core.Join(core.ByIP(), core.IgnoreCase(core.ByJSON("email"))),
		Refund: core.Succeeded, // a 2xx gives its charge back, so only failures count
		Ban:    time.Hour,
	}
	r := httptest.NewRequest(http.MethodPost, "/login", strings.NewReader(`{"email": "A@example.com"}`))
	r.Header.Set("Content-Type", "application/json")
	gate, attempt, ctx := mustGate(login), &core.Request{HTTP: r}, context.Background()
	try(gate, http.StatusUnauthorized, attempt, attempt, attempt)

	limiter, ip := gate.Limiter(), netip.MustParseAddr("192.0.2.1")
	account := &core.Request{IP: ip, Parts: map[string]string{"json:email": "a@example.com"}}
	if err := limiter.Reset(ctx, "login", account); err != nil {
		log.Fatal(err)
	}
	try(gate, http.StatusOK, attempt)
	// Output:
	// allowed, 1 left
	// allowed, 0 left
	// refused: banned
	// allowed, 1 left
}

func ExampleSettle() {
	gate := mustGate(core.Rule{
		Name: "tokens", Limit: core.SlidingWindow(8000, time.Minute),
		Cost: func(*core.Request) int64 { return 4000 }, Settle: true,
	})
	err := gate.Do(context.Background(), visitor, func(ctx context.Context) error {
		return core.Settle(ctx, "tokens", 250)
	})
	usage, _ := gate.Limiter().Peek(context.Background(), "tokens", visitor)
	fmt.Println(usage.Remaining, err)
	// Output: 7750 <nil>
}

func ExampleParseLimit() {
	limit, err := core.ParseLimit("100/1m (token-bucket, burst 20)")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(limit, "refills", limit.Count(), "in", limit.Window())
	// Output: 100 per 1m (token-bucket, burst 20) refills 100 in 1m0s
}

func ExampleLimiter_Observe() {
	gate := mustGate(core.Rule{Name: "trial", Limit: core.Cooldown(time.Minute), Shadow: true})
	gate.Limiter().Observe(func(d core.Decision) {
		if d.Shadow && !d.Allowed {
			fmt.Println(d.Rule, "would have refused", d.Client())
		}
	})
	for range 2 {
		_ = gate.Do(context.Background(), visitor, func(context.Context) error { return nil })
	}
	// Output: trial would have refused ip=203.0.113.7
}

func ExampleLeakyBucket() {
	gate := mustGate(core.Rule{Name: "upstream", Limit: core.LeakyBucket(100, time.Second), Key: core.Global()})
	start := time.Now()
	for range 4 {
		_ = gate.Do(context.Background(), nil, func(context.Context) error { return nil })
	}
	fmt.Println("spread over 30 ms or more:", time.Since(start) >= 29*time.Millisecond)
	// Output: spread over 30 ms or more: true
}

func ExampleConcurrency() {
	rules := []core.Rule{
		{Name: "rate", Limit: core.SlidingWindow(3, time.Minute)},
		{Name: "slots", Limit: core.Concurrency(2).Queue(2).DropOldest(), Timeout: 30 * time.Millisecond},
	}
	gate := mustGate(rules...)
	for range 4 {
		pass, _ := gate.Enter(context.Background(), visitor)
		defer pass.Done(http.StatusOK)
		fmt.Printf("%t %q\n", pass.Allowed, pass.Reason)
	}
	// Output:
	// true ""
	// true ""
	// false "timeout"
	// false "limit"
}

// plainAdapter is an adapter for a framework with no routes of its own.
type plainAdapter struct {
	next func(http.ResponseWriter, *http.Request) (status int)
}

func (plainAdapter) Route(*http.Request) (string, bool)             { return "", false }
func (plainAdapter) Param(*http.Request, string) (string, bool)     { return "", true }
func (plainAdapter) Value(any) any                                  { return nil }
func (plainAdapter) Base(w http.ResponseWriter) http.ResponseWriter { return w }

func (a plainAdapter) Next(w http.ResponseWriter, r *http.Request, done func(int)) {
	if status := a.next(w, r); done != nil {
		done(status)
	}
}

func ExampleGate_Serve() {
	gate := mustGate(core.Rule{Name: "api", Limit: core.Cooldown(time.Minute)})
	adapter := plainAdapter{func(http.ResponseWriter, *http.Request) int { return http.StatusOK }}
	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		if refused := gate.Serve(w, r, adapter); refused != nil {
			refused.ServeHTTP(w, r)
		}
		fmt.Println(w.Code)
	}
	// Output:
	// 200
	// 429
}
