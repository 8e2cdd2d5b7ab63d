package pgstore

import (
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	SweepRows = sweepRows
	PageRows  = pageRows
	LogLength = logLength
)

// NewDriver returns a driver that reads time.Now in place of the server's clock. The caller must close it.
func NewDriver(pool *pgxpool.Pool, config Config) *pgDriver {
	d := newDriver(pool.Config(), config)
	d.clock = time.Now
	return d
}

// NewOnProcessClock is New with the driver of NewDriver.
func NewOnProcessClock(pool *pgxpool.Pool, config Config) *Store {
	return newStore(NewDriver(pool, config), config)
}
