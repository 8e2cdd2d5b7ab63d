// This program checks that an installed pgstore keeps a count from one limiter to the next, at $DATABASE_URL.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/pgstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if os.Getenv("DATABASE_URL") == "" {
		log.Fatal("DATABASE_URL is not set")
	}
	ctx := context.Background()
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	defer pool.Close()
	rule := core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Hour), Key: core.ByUser(), OnStoreError: core.FailClosed}
	for _, want := range []bool{true, false} {
		counters := pgstore.New(pool, pgstore.Config{Timeout: 20 * time.Second})
		gate := must(must(core.New(core.Config{Store: counters})).Gate(rule))
		if pass := must(gate.Enter(ctx, &core.Request{User: "u"})); pass.Allowed != want || counters.Stats().Errors > 0 {
			log.Fatalf("got %+v, want Allowed to be %v", pass, want)
		}
		if err := counters.Close(); err != nil {
			log.Fatal(err)
		}
	}
}
