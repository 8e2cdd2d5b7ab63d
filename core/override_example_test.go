package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice/core"
)

func ExampleLimiter_SetLimit() {
	ctx := context.Background()
	limiter, _ := core.New(core.Config{})
	gate, _ := limiter.Gate(
		core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute), Key: core.ByUser()},
		core.Rule{Name: "search", Limit: core.SlidingWindow(10, time.Minute), Key: core.ByUser()},
	)

	acme := &core.Request{User: "acme"}
	err := errors.Join(
		limiter.SetLimit(ctx, "api", acme, core.SlidingWindow(1000, time.Minute), 0), // until it is cleared
		limiter.SetLimit(ctx, "search", nil, core.Unlimited(), time.Hour),            // switches a rule off
		limiter.Deny(ctx, "198.51.100.0/24", 15*time.Minute),
	)
	if err != nil {
		log.Fatal(err)
	}

	pass, _ := gate.Enter(ctx, acme)
	fmt.Println(pass.Remaining)
	// Output: 999
}
