package core_test

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/core"
)

func ExampleRule_advance() {
	limiter, _ := core.New(core.Config{}) // give it a Redis store: in memory, Advance does nothing
	service := core.Rule{Name: "service", Key: core.Global(), Limit: core.SlidingWindow(100_000, time.Minute), Advance: time.Second}
	_, err := limiter.Gate(service)
	fmt.Println(err)
	// Output: <nil>
}
