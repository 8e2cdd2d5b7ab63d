package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/pgstore"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	store := pgstore.New(pool, pgstore.Config{Secret: []byte(os.Getenv("LIMITS_SECRET"))})
	defer store.Close()

	limiter, err := core.New(core.Config{Store: store})
	if err != nil {
		log.Print(err)
		return
	}
	_, _ = limiter.Gate(core.Rule{Name: "monthly", Limit: core.Calendar(10_000, core.Month, time.UTC), Key: core.ByUser()})
}

func ExampleSQL() {
	migration := pgstore.SQL(pgstore.Config{Schema: "limits"})
	for line := range strings.Lines(migration) {
		if strings.HasPrefix(line, "CREATE") {
			fmt.Print(line)
		}
	}
	// Output:
	// CREATE TABLE IF NOT EXISTS "limits"."sluice_format" (
	// CREATE TABLE IF NOT EXISTS "limits"."sluice_counters" (
	// CREATE TABLE IF NOT EXISTS "limits"."sluice_overrides" (
	// CREATE TABLE IF NOT EXISTS "limits"."sluice_override_log" (
	// CREATE UNLOGGED TABLE IF NOT EXISTS "limits"."sluice_summaries" (
}
