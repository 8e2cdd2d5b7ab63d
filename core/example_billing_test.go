package core_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice/core"
)

func ExampleCharge() {
	limiter, _ := core.New(core.Config{
		OnCharge: func(_ context.Context, c core.Charge) {
			if c.Rule == "tokens" { // every rule reports its charges, rates too
				fmt.Println("bill", c.Parts["org"], "for", c.Cost, c.Rule)
			}
		},
		OnWarn: func(_ context.Context, w core.Warning) {
			fmt.Println("warn", w.Parts["org"], "at", w.Used, "of", w.Capacity)
		},
	})
	gate, _ := limiter.Gate(core.Rule{
		Name:   "tokens",
		Key:    core.ShownAs("org", core.ByHeader("X-Org")),
		Limit:  core.Calendar(1000, core.Month, time.UTC).StartDay(17),
		Cost:   func(*core.Request) int64 { return 500 }, // reserved
		Settle: true,
		WarnAt: []float64{0.8},
	})

	acme := &core.Request{Parts: map[string]string{"org": "acme"}}
	for _, used := range []int64{400, 50, 370} {
		_ = gate.Do(context.Background(), acme, func(ctx context.Context) error {
			return core.Settle(ctx, "tokens", used)
		})
	}
	// Output:
	// bill acme for 400 tokens
	// bill acme for 50 tokens
	// bill acme for 370 tokens
	// warn acme at 820 of 1000
}

func ExampleLimiter_SetUsed() {
	limiter, _ := core.New(core.Config{})
	_, _ = limiter.Gate(core.Rule{Name: "monthly", Key: core.ByUser(), Limit: core.Calendar(1000, core.Month, time.UTC)})

	ctx, ann := context.Background(), &core.Request{User: "ann"}
	if err := limiter.SetUsed(ctx, "monthly", ann, 700); err != nil {
		log.Fatal(err)
	}
	usage, _ := limiter.Peek(ctx, "monthly", ann)
	fmt.Println(usage.Remaining)
	// Output: 300
}

func ExampleGate_Usage() {
	limiter, _ := core.New(core.Config{})
	gate, _ := limiter.Gate(
		core.Rule{Name: "monthly", Key: core.ByUser(), Limit: core.Calendar(1000, core.Month, time.UTC)},
		core.Rule{Name: "hourly", Key: core.ByUser(), Limit: core.FixedWindow(60, time.Hour)},
	)
	ctx, acme := context.Background(), &core.Request{User: "acme"}
	_ = gate.Do(ctx, acme, func(context.Context) error { return nil })

	usages, err := gate.Usage(ctx, acme)
	if err != nil {
		log.Fatal(err)
	}
	for _, u := range usages {
		fmt.Println(u.Rule, u.Used, "of", u.Capacity)
	}
	// Output:
	// monthly 1 of 1000
	// hourly 1 of 60
}

func ExampleShownAs() {
	limiter, _ := core.New(core.Config{})
	_, _ = limiter.Gate(core.Rule{
		Name:  "api",
		Limit: core.SlidingWindow(100, time.Minute),
		Key:   core.ShownAs("org", core.ByHeader("X-Org")),
	})
	usage, _ := limiter.Peek(context.Background(), "api", &core.Request{Parts: map[string]string{"org": "acme"}})
	fmt.Println(usage.Client)
	// Output: org=acme
}

func ExampleLimit_StartDay() {
	fmt.Println(core.Calendar(1000, core.Month, time.UTC).StartDay(17))
	// Output: 1000 per month in UTC (calendar, start day 17)
}
