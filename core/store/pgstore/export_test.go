package pgstore

import (
	"cmp"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	SweepRows = sweepRows
	PageRows  = pageRows
	LogLength = logLength
)

// NewDriver returns a driver that reads time.Now in place of the server's clock. The caller must close it.
// Its default Timeout is long, or the server would end the transaction of a test that a busy machine has held up.
func NewDriver(pool *pgxpool.Pool, config Config) *pgDriver {
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	return newDriver(pool.Config(), config, time.Now)
}

// NewOnProcessClock is New with the driver of NewDriver.
func NewOnProcessClock(pool *pgxpool.Pool, config Config) *Store {
	return newStore(NewDriver(pool, config), config)
}
